"""Molecules that the periodic boundary has broken: making them whole, and finding their centres of mass."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mdflow.backends.protocol import Backend
from mdflow.model.arrays import Array, Bools, Ints, Reals
from mdflow.model.system import System
from mdflow.physics.algebra import matmul
from mdflow.physics.geometry.cell import fractional


@dataclass(frozen=True)
class SpanningForest:
    """A spanning tree for each connected set of linked atoms. The root of a tree is its first atom."""

    parents: Ints
    """The parent of each atom in its tree. A root is its own parent."""
    trees: Ints
    """The index of the tree that each atom is in."""

    def only(self, atoms: Ints) -> "SpanningForest":
        """Return the forest of only these atoms, which must be whole trees and in ascending order."""
        trees = np.unique(self.trees[atoms], return_inverse=True)[1]
        return SpanningForest(np.searchsorted(atoms, self.parents[atoms]), trees)


def _graph(links: Ints, nodes: int) -> Array:
    """Return the sparse adjacency matrix of the links."""
    from scipy.sparse import coo_array  # Slow to import, and most jobs do without it.

    return coo_array((np.ones(len(links), bool), tuple(links.T.astype(np.int32))), (nodes, nodes)).tocsr()


def spanning_forest(links: Ints, atoms: int) -> SpanningForest:
    """Return the spanning forest of `atoms` atoms that are joined by `links`, which has the shape (link, 2)."""
    from scipy.sparse import csgraph

    _, labels = csgraph.connected_components(_graph(links, atoms), directed=False)
    roots = np.unique(labels, return_index=True)[1]
    # One search from an extra node, above all the roots, reaches every tree.
    root_links = np.column_stack([np.full(len(roots), atoms), roots])
    _, parents = csgraph.breadth_first_order(
        _graph(np.concatenate([links, root_links]), atoms + 1), atoms, directed=False
    )
    parents[roots] = roots
    return SpanningForest(parents[:atoms], labels)


def disjoint_links(links: Ints, numbers: Ints, atoms: int) -> Bools:
    """Choose some links that share no atom: those that rank first at both their ends. At least one does.

    A link's rank is a hash of its distinct number. In their own order, the links of a chain would win one at a time.
    """
    ranks = numbers.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    best = np.zeros(atoms, np.uint64)
    np.maximum.at(best, links.ravel(), ranks.repeat(2))
    return np.asarray((best[links] == ranks[:, None]).all(axis=1))


def mass_shares(masses: Reals, groups: Ints) -> Reals:
    """Return each atom's share of its group's mass, as a fraction. A group without mass is shared equally."""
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
    """A spanning forest on a device, which unwraps each tree by following its links across the periodic boundary.

    `roots` holds the root of each atom's tree.
    """

    def __init__(self, backend: Backend, forest: SpanningForest) -> None:
        self._backend = backend
        # An atom's path to its root is summed in jumps that double in length, so a long chain takes few of them.
        jumps = [forest.parents]
        while not np.array_equal(further := jumps[-1][jumps[-1]], jumps[-1]):
            jumps.append(further)
        on_device = [backend.xp.asarray(jump) for jump in jumps]
        self._parents = on_device[0]
        self._jumps = on_device[:-1]
        self.roots = on_device[-1]

    def offsets(self, positions: Array, box: Array) -> Array:
        """Return the vector from each atom's root to the atom in the unwrapped tree, as float64 (frame, atom, xyz)."""
        xp = self._backend.xp
        links = xp.astype(positions, xp.float64) - xp.take(positions, self._parents, axis=1)
        offsets = self._backend.nearest_image(links, box)
        for jump in self._jumps:
            offsets = offsets + xp.take(offsets, jump, axis=1)
        return offsets

    def crossing_links(self, links: Ints, positions: Array, box: Array) -> Array:
        """Return whether each link still crosses the box after unwrapping, with shape (frame, link).

        One link must do so in a ring that goes round the box, as in a periodic molecule.
        """
        xp = self._backend.xp
        offsets = self.offsets(positions, box)
        starts, ends = (xp.take(offsets, xp.asarray(column), axis=1) for column in links.T)
        return xp.any(self._backend.nearest_image(ends - starts, box) != ends - starts, axis=-1)


class Molecules(NamedTuple):
    """The connectivity and masses that are needed to make the molecules of some atoms whole.

    A molecule may consist of several *pieces* with no link between them, as merged chains do.
    """

    pieces: SpanningForest
    molecules: Ints
    """The index of the molecule that each atom is in, counted from 0 among these atoms."""
    masses: Reals
    longest_link: int = 1
    """The largest number of bonds that one link spans. It exceeds 1 where atoms in between were left out."""


def molecules_among(system: System, atoms: Ints) -> Molecules:
    """Return the `Molecules` of some atoms of a system, given in ascending order.

    Two of them are linked directly where the path between them leads only through other atoms.
    """
    from scipy.sparse import csgraph

    labels = system.atoms.molecules
    site_links = (sites.atoms[:, :2] for sites in system.sites)
    links = np.concatenate([system.links, *site_links])
    links = links[(labels[links[:, 0]] == labels[links[:, 1]]) & np.isin(labels[links[:, 0]], labels[atoms])]
    steps, _, nearest = csgraph.dijkstra(
        _graph(links, len(labels)), False, atoms, return_predecessors=True, unweighted=True, min_only=True
    )
    # Each atom that is left out stands for the nearest chosen atom, if it is linked to any.
    links = links[np.isfinite(steps[links[:, 0]]) & (nearest[links[:, 0]] != nearest[links[:, 1]])]
    pieces = spanning_forest(np.searchsorted(atoms, nearest[links]), len(atoms))
    longest = steps[links].sum(axis=1).max(initial=0)
    molecules = np.unique(labels[atoms], return_inverse=True)[1]
    return Molecules(pieces, molecules, system.atoms.masses[atoms], int(longest) + 1)


class MakeWhole:
    """A callable that makes each molecule whole on a device.

    Each piece of a molecule takes the image whose centre of mass is nearest to that of the molecule's first piece.
    """

    def __init__(self, backend: Backend, plan: Molecules) -> None:
        self._backend = backend
        self._unwrapper = Unwrapper(backend, plan.pieces)
        self._piece_centres = CentresOfMass(backend, plan.masses, plan.pieces.trees)
        self._molecule_centres = CentresOfMass(backend, plan.masses, plan.molecules)
        self._first_atoms = backend.xp.asarray(np.unique(plan.molecules, return_index=True)[1][plan.molecules])

    def _whole_around_first_atoms(self, positions: Array, box: Array) -> Array:
        """Return the positions with each molecule made whole around its first atom, which stays in place."""
        xp = self._backend.xp
        unwrapped = xp.take(positions, self._unwrapper.roots, axis=1) + self._unwrapper.offsets(positions, box)
        centres = self._piece_centres(unwrapped)
        apart = centres - xp.take(centres, self._first_atoms, axis=1)
        return unwrapped + (self._backend.nearest_image(apart, box) - apart)

    def __call__(self, positions: Array, box: Array) -> Array:
        """Return float64 positions in which each molecule is whole, and has its centre of mass in the cell."""
        xp = self._backend.xp
        unwrapped = self._whole_around_first_atoms(positions, box)
        return unwrapped - matmul(xp.floor(fractional(xp, self._molecule_centres(unwrapped), box)), box)
