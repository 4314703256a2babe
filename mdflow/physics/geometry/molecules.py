"""Sets of linked atoms that the box has broken: mend them, and find their centres of mass."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mdflow.backends.protocol import Backend
from mdflow.model.arrays import Array, Ints, Reals
from mdflow.model.system import System
from mdflow.physics.algebra import matmul
from mdflow.physics.geometry.cell import fractional


@dataclass(frozen=True)
class SpanningForest:
    """A tree that spans each set of linked atoms. Its root is its first atom."""

    parents: Ints
    """A root is its own."""
    trees: Ints


def _graph(links: Ints, nodes: int) -> Array:
    from scipy.sparse import coo_array  # Slow to import, and most jobs do without it.

    return coo_array((np.ones(len(links), bool), tuple(links.T.astype(np.int32))), (nodes, nodes)).tocsr()


def spanning_forest(links: Ints, atoms: int) -> SpanningForest:
    from scipy.sparse import csgraph

    _, labels = csgraph.connected_components(_graph(links, atoms), directed=False)
    roots = np.unique(labels, return_index=True)[1]
    # One search from an extra node, above all the roots, reaches every tree.
    crown = np.column_stack([np.full(len(roots), atoms), roots])
    _, parents = csgraph.breadth_first_order(_graph(np.concatenate([links, crown]), atoms + 1), atoms, directed=False)
    parents[roots] = roots
    return SpanningForest(parents[:atoms], labels)


def mass_shares(masses: Reals, groups: Ints) -> Reals:
    """Each atom's share of its group's mass. A group without mass is shared equally."""
    weights = np.where(np.bincount(groups, masses)[groups] > 0, masses, 1.0)
    return weights / np.bincount(groups, weights)[groups]


class CentresOfMass:
    """Mass-weighted means over groups of atoms, on a device. Masses are (atom,), or (atom, xyz) to differ by axis."""

    def __init__(self, backend: Backend, masses: Reals, groups: Ints) -> None:
        self._backend, self._count = backend, int(groups.max()) + 1
        shares = np.column_stack([mass_shares(column, groups) for column in np.atleast_2d(masses.T)])
        self._groups, self._shares = map(backend.xp.asarray, (groups, shares))

    def of_groups(self, vectors: Array) -> Array:
        """Return each group's mean, as (frame, group, xyz)."""
        return self._backend.sum_by(vectors * self._shares, self._groups, self._count)

    def __call__(self, vectors: Array) -> Array:
        """Return for each atom the mean of its group."""
        return self._backend.xp.take(self.of_groups(vectors), self._groups, axis=1)


class Unwrapper:
    """A forest on a device."""

    def __init__(self, backend: Backend, forest: SpanningForest) -> None:
        self._backend = backend
        # An atom's path to its root is summed in leaps that double, so a long chain takes few.
        leaps = [forest.parents]
        while not np.array_equal(further := leaps[-1][leaps[-1]], leaps[-1]):
            leaps.append(further)
        resident = [backend.xp.asarray(leap) for leap in leaps]
        self._parents, self._leaps, self.roots = resident[0], resident[:-1], resident[-1]

    def offsets(self, positions: Array, box: Array) -> Array:
        """From each atom's root to the atom, in the whole tree, in float64."""
        xp = self._backend.xp
        links = xp.astype(positions, xp.float64) - xp.take(positions, self._parents, axis=1)
        offsets = self._backend.nearest_image(links, box)
        for leap in self._leaps:
            offsets = offsets + xp.take(offsets, leap, axis=1)
        return offsets

    def torn(self, links: Ints, positions: Array, box: Array) -> Array:
        """(frame, link): whether mending leaves it across the box, as it must in a ring that goes round the box."""
        xp, offsets = self._backend.xp, self.offsets(positions, box)
        starts, ends = (xp.take(offsets, xp.asarray(column), axis=1) for column in links.T)
        return xp.any(self._backend.nearest_image(ends - starts, box) != ends - starts, axis=-1)


class Molecules(NamedTuple):
    """A molecule may be several pieces with no link between them, as merged chains are."""

    pieces: SpanningForest
    molecules: Ints
    masses: Reals
    longest_link: int = 1
    """In bonds."""


def molecules_among(system: System, atoms: Ints) -> Molecules:
    """Of some atoms, which ascend. Where the way between two leads through other atoms, they are linked directly."""
    from scipy.sparse import csgraph

    labels, anchored = system.atoms.molecules, (sites.atoms[:, :2] for sites in system.sites)
    links = np.concatenate([system.links, *anchored])
    links = links[(labels[links[:, 0]] == labels[links[:, 1]]) & np.isin(labels[links[:, 0]], labels[atoms])]
    steps, _, nearest = csgraph.dijkstra(
        _graph(links, len(labels)), False, atoms, return_predecessors=True, unweighted=True, min_only=True
    )
    # Each other atom stands for the nearest of them, if it is linked to any.
    links = links[np.isfinite(steps[links[:, 0]]) & (nearest[links[:, 0]] != nearest[links[:, 1]])]
    pieces, longest = (
        spanning_forest(np.searchsorted(atoms, nearest[links]), len(atoms)),
        steps[links].sum(axis=1).max(initial=0),
    )
    molecules = np.unique(labels[atoms], return_inverse=True)[1]
    return Molecules(pieces, molecules, system.atoms.masses[atoms], int(longest) + 1)


class MakeWhole:
    """Mends each molecule. Its pieces lie as near as they can to its first."""

    def __init__(self, backend: Backend, plan: Molecules) -> None:
        self._backend, self._mender = backend, Unwrapper(backend, plan.pieces)
        self._of_pieces = CentresOfMass(backend, plan.masses, plan.pieces.trees)
        self._of_molecules = CentresOfMass(backend, plan.masses, plan.molecules)
        self._firsts = backend.xp.asarray(np.unique(plan.molecules, return_index=True)[1][plan.molecules])

    def _about_first_atoms(self, positions: Array, box: Array) -> Array:
        xp = self._backend.xp
        mended = xp.take(positions, self._mender.roots, axis=1) + self._mender.offsets(positions, box)
        centres = self._of_pieces(mended)
        apart = centres - xp.take(centres, self._firsts, axis=1)
        return mended + (self._backend.nearest_image(apart, box) - apart)

    def __call__(self, positions: Array, box: Array) -> Array:
        """With each centre of mass in the cell."""
        xp, mended = self._backend.xp, self._about_first_atoms(positions, box)
        return mended - matmul(xp.floor(fractional(xp, self._of_molecules(mended), box)), box)
