"""Present any positions and boxes as a back end takes them: a batch, with a lower triangular box for each frame."""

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
from mdflow.physics.geometry.cell import faces, upright

_MAX_SKEW = 8
"""The product of a box's lengths over its volume. A lattice's shortest vectors give at most 1.5."""
_MAX_FRAMES = 65535
"""Of one CUDA launch."""

_backend = cache(open_backend)


class View:
    """Boxes of another shape are turned upright, with the atoms, in float64."""

    def __init__(self, xp: Any, box: Array, positions: Array, *others: Array) -> None:
        self._xp, self._batched = xp, positions.ndim == 3
        home = arguments.home(xp, box)
        box = arguments.boxes(home, np.zeros((3, 3)) if box is None else box, positions, instead_of_zeros=NO_BOX[0, 0])
        self.rotation = None
        if (home.triu(box) != home.abs(box) * home.eye(3)).any():
            lengths, volume = home.sqrt((box * box).sum(axis=-1)), abs(faces(home, box)[1][..., 0, 0])
            if (lengths.prod(axis=-1) > _MAX_SKEW * volume).any():
                raise InputError("box is too skewed to find nearest images in; give its lattice by shorter vectors")
            self.rotation, box = upright(xp, xp.asarray(box))
        self._box = xp.asarray(home.broadcast_to(box, (len(positions) if self._batched else 1, 3, 3)).copy())
        single = self.rotation is None and all(array.itemsize == 4 for array in (positions, *others))
        self._real = np.float32 if single else np.float64
        self.backend: Backend = _backend("cpu" if xp is np else "gpu", "mixed" if single else "double")

    def map(self, function: Callable[..., Sequence[Array]], *arrays: Array, frames: int = _MAX_FRAMES) -> list[Array]:
        """Call `function(box, *arrays)` on batches of at most so many frames. Its results are in the upright axes."""
        xp, turned = self._xp, (array if self.rotation is None else matmul(array, self.rotation) for array in arrays)
        batch = [xp.ascontiguousarray(array if self._batched else array[None], self._real) for array in turned]
        size = min(frames, _MAX_FRAMES)
        parts = [
            function(*(array[first : first + size] for array in (self._box, *batch)))
            for first in range(0, len(self._box), size)
        ]
        results = parts[0] if len(parts) == 1 else map(xp.concat, zip(*parts, strict=True))
        return [result if self._batched else result[0] for result in results]

    def vectors(self, upright: Array, like: Array) -> Array:
        """In the caller's axes and precision."""
        return (upright if self.rotation is None else matmul(upright, self.rotation.mT)).astype(like.dtype, copy=False)

    def corrected(self, upright: Array, before: Array) -> Array:
        """Like `vectors`, but those that have not changed keep their bits."""
        if self.rotation is None:
            return self.vectors(upright, before)
        return (before + matmul(upright - matmul(before, self.rotation), self.rotation.mT)).astype(before.dtype)

    def tensors(self, upright: Array, dtype: Any) -> Array:
        if self.rotation is not None:
            back = self.rotation.mT[..., None, :, :] if upright.ndim == 4 else self.rotation.mT
            upright = matmul(matmul(upright, back).mT, back).mT
        return upright.astype(dtype, copy=False)
