"""The two contours, which say where a line's virial counts. Each is made for one batch, on its device.

Their results are sums of the symmetric parts of tensors in kJ/mol, with shape (frame, bin, i, j).
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

from mdflow.backends.protocol import Backend
from mdflow.model.arrays import Array
from mdflow.model.lines import Lines, SlabPlaces
from mdflow.physics.algebra import dot, ordered_sum, outer
from mdflow.physics.geometry.slabs import slabs_of


@dataclass(frozen=True)
class Harasima:
    """The contour on which a virial counts at its atoms. The bins may be slabs, or any other sets of atoms."""

    backend: Backend
    coordinates: Array
    """A float64 number for each atom whose whole part is the atom's bin, with shape (frame, atom)."""
    bins: int

    def among(self, atoms: Array) -> "Harasima":
        """Return the contour for only these atoms, numbered from 0."""
        return replace(self, coordinates=self.backend.xp.take(self.coordinates, atoms, axis=1))

    def of_atoms(self, tensors: Array) -> Array:
        """Sum one tensor for each atom. They have the shape (frame, atom, i, j), or (atom, i, j) for all frames."""
        return self.backend.sum_points(self._places, tensors)

    def of_lines(self, lines: Lines) -> Array:
        """Sum the lines' tensors at their starts, or in halves at their two atoms."""
        at_starts = self.backend.sum_lines(self._places, lines)
        if lines.ends is None:
            return at_starts
        return (at_starts + self.backend.sum_lines(self._places, lines._replace(starts=lines.ends))) / 2

    @cached_property
    def _places(self) -> SlabPlaces:
        """The atoms' places with a gradient of zero, so that a whole line counts in the bin in which it starts."""
        return SlabPlaces(self.coordinates, self.backend.xp.zeros((self.coordinates.shape[0], 3)), self.bins)


@dataclass(frozen=True)
class IrvingKirkwood:
    """The contour on which a virial is spread evenly along its line. The bins are slabs."""

    backend: Backend
    places: SlabPlaces

    def among(self, atoms: Array) -> "IrvingKirkwood":
        """Return the contour for only these atoms, numbered from 0."""
        coordinates = self.backend.xp.take(self.places.coordinates, atoms, axis=1)
        return replace(self, places=self.places._replace(coordinates=coordinates))

    def of_atoms(self, tensors: Array) -> Array:
        """Sum one tensor for each atom. They have the shape (frame, atom, i, j), or (atom, i, j) for all frames."""
        return self.backend.sum_points(self.places, tensors)

    def of_lines(self, lines: Lines) -> Array:
        """Sum what each slab receives of the lines' tensors."""
        return self.backend.sum_lines(self.places, lines)

    def balanced(self, sums: Array, forces: Array) -> Array:
        """Return the sums of a mesh with another normal component, whose slope is minus the density of its forces.

        That component keeps its mean. The small net force of PME is spread evenly over the cell.
        """
        xp, (coordinates, gradients, slabs) = self.backend.xp, self.places
        width = 1 / xp.sqrt(dot(gradients, gradients))
        normal = (gradients * width)[:, None, :]
        slab_of_atom = slabs_of(xp, coordinates, slabs)
        pushes = dot(forces, normal)[..., 0]
        # An atom pushes on the slabs below it, and on as much of its own slab as lies below it.
        below = coordinates - xp.astype(slab_of_atom, xp.float64)
        by_slab = self.backend.sum_by(xp.stack([pushes, pushes * below], axis=-1), slab_of_atom, slabs)
        up_to = _running_sum(self.backend, by_slab[..., 0])
        middles = (xp.arange(slabs, dtype=xp.float64) + 0.5) / slabs
        wanted = width * (by_slab[..., 1] - up_to + up_to[:, -1:] * middles)
        present = dot(dot(sums, normal[:, :, None, :])[..., 0], normal)[..., 0]
        return sums + with_total(wanted - present, 0.0)[..., None, None] * outer(normal, normal)


Contour: TypeAlias = Harasima | IrvingKirkwood


def with_total(sums: Array, total: Array) -> Array:
    """Add the same amount to every bin, so that the bins of each frame add up to `total`."""
    return sums + ((total - ordered_sum(sums)) / sums.shape[1])[:, None, ...]


def _running_sum(backend: Backend, values: Array) -> Array:
    """Return the sums up to and including each entry of axis 1, added in an order that no batch changes."""
    distance = 1
    while distance < values.shape[1]:
        values = backend.xp.concat([values[:, :distance], values[:, distance:] + values[:, :-distance]], axis=1)
        distance *= 2
    return values
