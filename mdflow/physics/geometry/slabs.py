"""Equal slabs along one cell vector."""

import math
from typing import NamedTuple

from mdflow.backends.protocol import Backend
from mdflow.model.arrays import Array, Ints, Reals
from mdflow.physics.algebra import dot, ordered_sum
from mdflow.physics.geometry.cell import faces


class Centre(NamedTuple):
    """A group whose centre of mass is held in the middle of the cell.

    The circular mean of the group's molecules says where the group lies. The group's own would not do: a bilayer's two
    layers of phosphates have theirs in the water when they are more than half a cell apart.
    """

    molecule_atoms: Ints
    """All atoms of the molecules that hold any of the group."""
    molecule_masses: Reals
    atoms: Ints | None = None
    """The group, unless it is those whole molecules. Each of its atoms counts in the image nearest to their mean."""
    shares: Reals | None = None
    """Each of those atoms' share of the group's mass."""


class Slabs:
    """Equal slabs on a device."""

    def __init__(self, backend: Backend, axis: int, count: int, centre: Centre | None) -> None:
        xp = self._xp = backend.xp
        self._axis, self._count = axis, count
        self._centre = centre and Centre._make(None if array is None else xp.asarray(array) for array in centre)

    def of_atoms(self, positions: Array, box: Array) -> Array:
        """Return the slab that each atom lies in, as (frame, atom)."""
        xp = self._xp
        normals, volume = faces(xp, box)
        places = (dot(positions, normals[:, None, :, self._axis]) / volume)[..., 0]
        if self._centre:
            places = places - self._place_of_centre(self._centre, places) + 0.5
        # Just below a whole number, the difference rounds to 1. A site that lies nowhere has NaN for its values too.
        slabs = xp.floor((places - xp.floor(places)) * self._count)
        return xp.astype(xp.where(slabs < self._count, slabs, self._count - 1.0), xp.int32)

    def _place_of_centre(self, centre: Centre, places: Array) -> Array:
        xp = self._xp
        angles = math.tau * xp.take(places, centre.molecule_atoms, axis=1)
        moment = ordered_sum(xp.stack([xp.sin(angles), xp.cos(angles)], axis=-1) * centre.molecule_masses[:, None])
        mean = xp.atan2(moment[:, 0:1], moment[:, 1:2]) / math.tau
        if centre.atoms is None:
            return mean
        offsets = xp.take(places, centre.atoms, axis=1) - mean
        return mean + ordered_sum((offsets - xp.round(offsets)) * centre.shares)[:, None]
