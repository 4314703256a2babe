"""The division of the cell into equal slabs along one cell vector, for profiles."""

import math
from typing import Any, NamedTuple

from mdflow.backends.protocol import Backend
from mdflow.model.arrays import Array, Ints, Reals
from mdflow.model.lines import SlabPlaces
from mdflow.physics.algebra import dot, ordered_sum


class CentringGroup(NamedTuple):
    """A group of atoms whose centre of mass is held in the middle of the cell.

    The circular mean of the group's whole molecules locates the group. The circular mean of the group alone would not:
    that of a bilayer's two layers of phosphates is in the water when they are more than half a cell apart.
    """

    molecule_atoms: Ints
    """All atoms of the molecules that hold any of the group."""
    molecule_masses: Reals
    atoms: Ints | None = None
    """The group's atoms, or None if it is the whole molecules. Each counts in the image nearest to the circular mean.
    """
    shares: Reals | None = None
    """The fraction of the group's mass that each of `atoms` has."""


def slabs_of(xp: Any, coordinates: Array, count: int) -> Array:
    """Return the slab that holds each of `SlabPlaces.coordinates`."""
    # The last slab also takes a virtual site at NaN, whose values are NaN too.
    return xp.astype(xp.where(coordinates < count, coordinates, count - 1.0), xp.int32)


class Slabs:
    """The assignment of atoms to `count` equal slabs along the cell vector `axis`, on a device.

    If `atoms` is given, only those are assigned. The centring group need not be among them.
    """

    def __init__(
        self, backend: Backend, axis: int, count: int, centre: CentringGroup | None, atoms: Ints | None = None
    ) -> None:
        xp = backend.xp
        self._backend, self._axis, self._count = backend, axis, count
        self._atoms = None if atoms is None else xp.asarray(atoms)
        self._centre = centre and CentringGroup._make(None if array is None else xp.asarray(array) for array in centre)

    def of_atoms(self, positions: Array, box: Array) -> Array:
        """Return the slab that each atom lies in, as (frame, atom)."""
        return slabs_of(self._backend.xp, self.coordinates(positions, box), self._count)

    def places(self, positions: Array, box: Array) -> SlabPlaces:
        """Return where each atom lies among the slabs."""
        xp = self._backend.xp
        along, *across = (box[:, (self._axis + step) % 3, :] for step in range(3))
        normal = xp.linalg.cross(*across)
        return SlabPlaces(self.coordinates(positions, box), normal * (self._count / dot(along, normal)), self._count)

    def coordinates(self, positions: Array, box: Array) -> Array:
        """Return `SlabPlaces.coordinates` alone."""
        xp = self._backend.xp
        origins = xp.zeros(box.shape[0])
        if self._centre:
            origins = self._fractional_centre(self._centre, positions, box, origins) - 0.5
        if self._atoms is not None:
            positions = xp.take(positions, self._atoms, axis=1)
        return self._backend.slab_coordinates(positions, box, self._axis, origins, self._count)

    def _fractional_centre(self, centre: CentringGroup, positions: Array, box: Array, zeros: Array) -> Array:
        """Return the fractional coordinate of the group's centre of mass in each frame."""
        xp = self._backend.xp

        def fractions(atoms: Array) -> Array:
            return self._backend.slab_coordinates(xp.take(positions, atoms, axis=1), box, self._axis, zeros, 1)

        angles = math.tau * fractions(centre.molecule_atoms)
        moment = ordered_sum(xp.stack([xp.sin(angles), xp.cos(angles)], axis=-1) * centre.molecule_masses[:, None])
        mean = xp.atan2(moment[:, 0], moment[:, 1]) / math.tau
        if centre.atoms is None:
            return mean
        offsets = fractions(centre.atoms) - mean[:, None]
        return mean + ordered_sum((offsets - xp.round(offsets)) * centre.shares)
