"""The adapter between a caller's positions and boxes and those that a back end takes.

A back end needs a batch of frames, with a lower triangular box for each frame.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from mdflow.backends.protocol import Backend, open_backend
from mdflow.kernels import arguments
from mdflow.model.arrays import Array
from mdflow.model.errors import InputError
from mdflow.physics.algebra import matmul
from mdflow.physics.geometry.box import NO_BOX
from mdflow.physics.geometry.cell import rotate_to_triangular

_MAX_SKEW = 8
"""The limit on the product of a box's lengths over its volume. A lattice's shortest vectors give at most 1.5."""
_MAX_FRAMES = 65535
"""The largest number of frames in one CUDA launch."""

_backend = cache(open_backend)


class BackendFrames:
    """A caller's frames as a back end takes them, with methods that convert the results back.

    A box that is not lower triangular is rotated until it is, along with the atoms, and the work is then done in
    float64. `rotation` holds that rotation, applied from the right, or None. `backend` is the back end for the device
    and the precision of the arrays.
    """

    def __init__(self, xp: Any, box: Array, positions: Array, *others: Array) -> None:
        self._xp, self._batched = xp, positions.ndim == 3
        box_xp = arguments.namespace_of(xp, box)
        box = arguments.boxes(
            box_xp, np.zeros((3, 3)) if box is None else box, positions, instead_of_zeros=NO_BOX[0, 0]
        )
        self.rotation = None
        if (box_xp.triu(box) != box_xp.abs(box) * box_xp.eye(3)).any():
            lengths = box_xp.sqrt((box * box).sum(axis=-1))
            volume = abs(arguments.signed_volume(box))
            if (lengths.prod(axis=-1) > _MAX_SKEW * volume).any():
                raise InputError("box is too skewed to find nearest images in; give its lattice by shorter vectors")
            self.rotation, box = rotate_to_triangular(xp, xp.asarray(box))
        self._box = xp.asarray(box_xp.broadcast_to(box, (len(positions) if self._batched else 1, 3, 3)).copy())
        single = self.rotation is None and all(array.itemsize == 4 for array in (positions, *others))
        self._real = np.float32 if single else np.float64
        self.backend: Backend = _backend("cpu" if xp is np else "gpu", "mixed" if single else "double")

    def map(self, function: Callable[..., Sequence[Array]], *arrays: Array, frames: int = _MAX_FRAMES) -> list[Array]:
        """Call `function(box, *arrays)` on batches of at most `frames` frames, and join its results.

        The results are still in the rotated axes. They have no frame axis if the caller's positions had none.
        """
        xp = self._xp
        rotated = (array if self.rotation is None else matmul(array, self.rotation) for array in arrays)
        batch = [xp.ascontiguousarray(array if self._batched else array[None], self._real) for array in rotated]
        size = min(frames, _MAX_FRAMES)
        parts = [
            function(*(array[first : first + size] for array in (self._box, *batch)))
            for first in range(0, len(self._box), size)
        ]
        results = parts[0] if len(parts) == 1 else map(xp.concat, zip(*parts, strict=True))
        return [result if self._batched else result[0] for result in results]

    def restore_vectors(self, rotated: Array, like: Array) -> Array:
        """Return vectors in the caller's axes, and in the precision of `like`."""
        return (rotated if self.rotation is None else matmul(rotated, self.rotation.mT)).astype(like.dtype, copy=False)

    def restore_corrected(self, rotated: Array, before: Array) -> Array:
        """Return corrected vectors in the caller's axes and precision, rotating only their change from `before`.

        Vectors that have not changed thus keep their bits.
        """
        if self.rotation is None:
            return self.restore_vectors(rotated, before)
        return (before + matmul(rotated - matmul(before, self.rotation), self.rotation.mT)).astype(before.dtype)

    def restore_tensors(self, rotated: Array, dtype: Any) -> Array:
        """Return 3 x 3 tensors, for each frame or for each atom, in the caller's axes."""
        if self.rotation is not None:
            inverse = self.rotation.mT[..., None, :, :] if rotated.ndim == 4 else self.rotation.mT
            rotated = matmul(matmul(rotated, inverse).mT, inverse).mT
        return rotated.astype(dtype, copy=False)
