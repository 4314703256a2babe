"""Lay out a topology's constraints for SETTLE and SHAKE, and apply them to a step."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mdflow.backends.protocol import Backend
from mdflow.model.arrays import Array, Bools, Ints, Reals
from mdflow.model.system import Constraints
from mdflow.model.terms import SettleWaters, ShakeConstraints
from mdflow.physics.algebra import dot, ordered_sum, outer
from mdflow.physics.geometry.molecules import spanning_forest

WATER_SIDES = np.array([[0, 1], [0, 2], [1, 2]])
_GROUP = 128
"""Constraints that are worth solving together, if they are not coupled."""
# Redundant constraints, as all-angles makes them, have lengths that contradict each other by their rounding. They
# are held to what that allows, once it is clear that they get no closer.
_TOLERANCES = np.repeat([1e-12, 1e-6], [5_000, 15_000])


def all_pairs(constraints: Constraints) -> Ints:
    return np.concatenate([constraints.pairs, constraints.waters[:, WATER_SIDES].reshape(-1, 2)])


def all_lengths(constraints: Constraints) -> Reals:
    """Of `all_pairs`."""
    return np.concatenate([constraints.lengths, constraints.water_lengths[:, [0, 0, 1]].ravel()])


def water_bonds(constraints: Constraints) -> Ints:
    """From each oxygen to its hydrogens."""
    return constraints.waters[:, WATER_SIDES[:2]].reshape(-1, 2)


def kinds_of_water(waters: Ints, lengths: Reals, masses: Reals) -> tuple[SettleWaters, ...]:
    """Like GROMACS, give both hydrogens the mass of the first."""
    table, kinds = np.column_stack([lengths, masses[waters[:, :2]]]), []
    while len(waters):
        same = (table == table[0]).all(axis=1)
        kinds.append(SettleWaters(waters[same], *table[0].tolist()))
        waters, table = waters[~same], table[~same]
    return tuple(kinds)


class Solvers(NamedTuple):
    waters: tuple[SettleWaters, ...]
    network: ShakeConstraints | None


def plan_solvers(constraints: Constraints, masses: Reals, mobilities: Reals) -> Solvers:
    """A water that shares an atom with another constraint goes to SHAKE. Atoms that cannot move need no constraint."""
    waters, sides = constraints.waters, constraints.water_lengths
    uses = np.bincount(np.concatenate([constraints.pairs.ravel(), waters.ravel()]), minlength=len(masses))
    alone = (uses[waters] == 1).all(axis=1)
    coupled = replace(constraints, waters=waters[~alone], water_lengths=sides[~alone])
    pairs, lengths = all_pairs(coupled), all_lengths(coupled)
    moving = mobilities[pairs].any(axis=1)
    network = _network(pairs[moving], lengths[moving], mobilities) if moving.any() else None
    return Solvers(kinds_of_water(waters[alone], sides[alone], masses), network)


def _network(pairs: Ints, lengths: Reals, mobilities: Reals) -> ShakeConstraints:
    coupled = spanning_forest(pairs, len(mobilities)).trees[pairs[:, 0]]
    sizes = np.bincount(coupled)
    groups = np.unique(((np.cumsum(sizes) - sizes) // _GROUP)[coupled], return_inverse=True)[1]
    colours = _colour(pairs, len(mobilities))
    count = int(colours.max()) + 1
    keys = groups * count + colours
    order = np.argsort(keys, kind="stable")
    starts = np.searchsorted(keys[order], np.arange((groups.max() + 1) * count + 1))
    return ShakeConstraints(pairs[order], lengths[order], mobilities[pairs[order]], count, starts, _TOLERANCES)


def _colour(pairs: Ints, atoms: int) -> Ints:
    """Greedily, and for many constraints at once: one takes a colour if it ranks first at both its atoms."""
    # Ranks in the constraints' own order would colour a chain one link at a time.
    ranks = np.arange(len(pairs), dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    colours, colour = np.full(len(pairs), -1), 0
    while len(waiting := np.flatnonzero(colours < 0)):
        taken: Bools = np.zeros(atoms, bool)
        while len(waiting):
            best = np.zeros(atoms, np.uint64)
            np.maximum.at(best, pairs[waiting].ravel(), ranks[waiting].repeat(2))
            chosen = waiting[(best[pairs[waiting]] == ranks[waiting, None]).all(axis=1)]
            colours[chosen], taken[pairs[chosen]] = colour, True
            waiting = waiting[~taken[pairs[waiting]].any(axis=1)]
        colour += 1
    return colours


class Constrained(NamedTuple):
    moves: Array
    virial: Array
    """The sum of `position (x) mass * correction`. NaN in a frame whose constraints cannot be met."""
    atom_virial: Array
    """If wanted: each constraint's part in halves."""


class Constrainer:
    """Corrects the atoms' free moves along the old bonds, so that they end where the constraints hold."""

    def __init__(self, backend: Backend, solvers: Solvers, atoms: int, *, per_atom: bool) -> None:
        xp = backend.xp
        self._backend, self._atoms, self._per_atom = backend, atoms, per_atom
        self._waters = [(backend.settler(kind, atoms), _columns(xp, kind.atoms), kind.m_h) for kind in solvers.waters]
        self._network = solvers.network and (backend.shaker(solvers.network), _columns(xp, solvers.network.pairs))

    def __call__(self, positions: Array, moves: Array, box: Array) -> Constrained:
        """All in float64."""
        xp, frames = self._backend.xp, positions.shape[0]
        virial, pulls = xp.zeros((frames, 3, 3)), []
        for settle, atoms, mass in self._waters:
            free = positions + moves
            settled = settle(positions, free, box, None, 1.0)
            corrections = settled.positions - free
            moves, virial = moves + corrections, virial + settled.virial
            if self._per_atom:
                pulls += self._sides(positions, box, atoms, corrections, mass)
        if self._network:
            shake, (starts, ends) = self._network
            bonds = self._bonds(positions, box, starts, ends)
            moves, multipliers = shake(bonds, moves)
            pulls.append((starts, ends, outer(bonds, multipliers[..., None] * bonds)))
            virial = virial + ordered_sum(pulls[-1][2])
        if not self._per_atom:
            return Constrained(moves, virial, None)
        if not pulls:
            return Constrained(moves, virial, xp.zeros((frames, self._atoms, 3, 3)))
        starts, ends, parts = zip(*pulls, strict=True)
        halves = self._backend.sum_by(xp.concat(parts * 2, axis=1), xp.concat(starts + ends), self._atoms) / 2
        return Constrained(moves, virial, halves)

    def _bonds(self, positions: Array, box: Array, starts: Array, ends: Array) -> Array:
        take = self._backend.xp.take
        return self._backend.nearest_image(take(positions, ends, axis=1) - take(positions, starts, axis=1), box)

    def _sides(
        self, positions: Array, box: Array, atoms: list[Array], corrections: Array, mass: float
    ) -> list[tuple[Array, Array, Array]]:
        """Resolve the pull on each hydrogen along the two sides that meet there, which gives each side's virial."""
        xp, (oxygen, first, second) = self._backend.xp, atoms
        a, b = self._bonds(positions, box, oxygen, first), self._bonds(positions, box, oxygen, second)
        on_first, on_second = (xp.take(corrections, hydrogen, axis=1) for hydrogen in (first, second))
        c, normal = b - a, xp.linalg.cross(a, b)
        dual = normal * (mass / dot(normal, normal))
        sides = (oxygen, first, a, on_first, c), (oxygen, second, b, on_second, c), (first, second, c, b, on_second)
        return [(i, j, outer(side, dot(xp.linalg.cross(u, v), dual) * side)) for i, j, side, u, v in sides]


def _columns(xp: Array, atoms: Ints) -> list[Array]:
    return [xp.asarray(column, dtype=xp.int32) for column in atoms.T]
