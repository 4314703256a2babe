"""SHAKE (Ryckaert, Ciccotti and Berendsen, J. Comput. Phys. 23, 327, 1977), a group at a time, in float64."""

import numpy as np

from mdflow.backends.cpu.jit import inner, kernel
from mdflow.backends.cpu.space import dot, plus, row
from mdflow.backends.protocol import ShakeSolver
from mdflow.model.arrays import Ints, Reals
from mdflow.model.terms import ShakeConstraints


def load_shake(constraints: ShakeConstraints) -> ShakeSolver:
    """Load a SHAKE solver for these constraints."""
    pairs, starts = (np.array(array, np.int32, order="C") for array in (constraints.pairs, constraints.starts))
    table = np.column_stack([constraints.lengths**2, constraints.mobilities]).copy()
    groups, tolerances = starts[:: constraints.colours].copy(), np.array(constraints.tolerances)

    def shake(bonds: Reals, moves: Reals) -> tuple[Reals, Reals]:
        moves, multipliers = moves.copy(), np.zeros(bonds.shape[:2])
        _shake(pairs, table, groups, tolerances, bonds, moves, multipliers)
        return moves, multipliers

    return shake


@kernel
def _shake(
    pairs: Ints, table: Reals, groups: Ints, tolerances: Reals, bonds: Reals, moves: Reals, multipliers: Reals
) -> None:
    for frame in range(len(moves)):
        for group in range(len(groups) - 1):
            span = slice(groups[group], groups[group + 1])
            if not _converge(
                pairs[span], table[span], tolerances, bonds[frame, span], moves[frame], multipliers[frame, span]
            ):
                multipliers[frame, span] = np.nan


@inner
def _converge(pairs: Ints, table: Reals, tolerances: Reals, bonds: Reals, moves: Reals, multipliers: Reals) -> bool:
    """Sweep over one group's constraints, updating `moves` and `multipliers`, and return whether they converged.

    A row of `table` is a constraint's squared length and its two atoms' inverse masses.
    """
    for tolerance in tolerances:
        unconverged = False
        for index in range(len(pairs)):
            start, end, bond = pairs[index, 0], pairs[index, 1], row(bonds, index)
            target, w_start, w_end = row(table, index)
            current = plus(bond, 1.0, plus(row(moves, end), -1.0, row(moves, start)))
            if not dot(current, bond) > 0:
                return False
            residual = target - dot(current, current)
            step = residual / (2 * (w_start + w_end) * dot(current, bond))
            unconverged |= abs(residual) > 2 * tolerance * target
            for axis in range(3):
                moves[start, axis] -= step * w_start * bond[axis]
                moves[end, axis] += step * w_end * bond[axis]
            multipliers[index] += step
        if not unconverged:
            return True
    return False
