"""SHAKE (Ryckaert, Ciccotti and Berendsen, J. Comput. Phys. 23, 327, 1977), a group at a time, in float64."""

import numpy as np

from mdflow.backends.cpu.jit import inner, kernel
from mdflow.backends.cpu.space import dot, plus, row
from mdflow.backends.protocol import Shaker
from mdflow.model.arrays import Ints, Reals
from mdflow.model.terms import ShakeConstraints


def shaker(network: ShakeConstraints) -> Shaker:
    pairs, starts = (np.array(array, np.int32, order="C") for array in (network.pairs, network.starts))
    table = np.column_stack([network.lengths**2, network.mobilities]).copy()
    groups, tolerances = starts[:: network.colours].copy(), np.array(network.tolerances)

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
            own = slice(groups[group], groups[group + 1])
            if not _converge(
                pairs[own], table[own], tolerances, bonds[frame, own], moves[frame], multipliers[frame, own]
            ):
                multipliers[frame, own] = np.nan


@inner
def _converge(pairs: Ints, table: Reals, tolerances: Reals, bonds: Reals, moves: Reals, multipliers: Reals) -> bool:
    for tolerance in tolerances:
        unmet = False
        for index in range(len(pairs)):
            start, end, bond = pairs[index, 0], pairs[index, 1], row(bonds, index)
            target, w_start, w_end = row(table, index)
            now = plus(bond, 1.0, plus(row(moves, end), -1.0, row(moves, start)))
            if not dot(now, bond) > 0:
                return False
            miss = target - dot(now, now)
            step = miss / (2 * (w_start + w_end) * dot(now, bond))
            unmet |= abs(miss) > 2 * tolerance * target
            for axis in range(3):
                moves[start, axis] -= step * w_start * bond[axis]
                moves[end, axis] += step * w_end * bond[axis]
            multipliers[index] += step
        if not unmet:
            return True
    return False
