"""Equal slabs along one cell vector."""

import math
from typing import NamedTuple

from mdflow.backends.protocol import Backend
from mdflow.model.arrays import Array, Ints, Reals
from mdflow.physics.algebra import dot, total
from mdflow.physics.cell import faces


class Centre(NamedTuple):
    """A group whose periodic centre of mass is held in the middle of the cell."""

    atoms: Ints
    masses: Reals


class Slabs:
    def __init__(self, backend: Backend, axis: int, count: int, centre: Centre | None) -> None:
        self._backend, self._axis, self._count = backend, axis, count
        self._centre = centre and Centre(*map(backend.xp.asarray, centre))

    def sum(self, values: Array, positions: Array, box: Array) -> Array:
        """From (frame, atom, ...) to (frame, slab, ...)."""
        xp = self._backend.xp
        normals, volume = faces(xp, box)
        places = (dot(positions, normals[:, None, :, self._axis]) / volume)[..., 0]
        if self._centre:
            angles = math.tau * xp.take(places, self._centre.atoms, axis=1)
            moment = total(xp.stack([xp.sin(angles), xp.cos(angles)], axis=-1) * self._centre.masses[:, None])
            places = places - xp.atan2(moment[:, 0:1], moment[:, 1:2]) / math.tau + 0.5
        # Just below a whole number, the difference rounds to 1. A site that lies nowhere has NaN for its values too.
        slabs = xp.floor((places - xp.floor(places)) * self._count)
        slabs = xp.where(slabs < self._count, slabs, self._count - 1.0)
        return self._backend.sum_by(values, xp.astype(slabs, xp.int32), self._count)
