"""Launch SETTLE and SHAKE."""

import cupy
import numpy as np

from mdflow.backends.cuda.batch import Batch
from mdflow.backends.cuda.launch import Kernels, struct
from mdflow.backends.cuda.source import THREADS
from mdflow.backends.protocol import DeviceFrames, Settled, Settler, Shaker
from mdflow.model.arrays import Array
from mdflow.model.sums import ComputeFlags, Sums
from mdflow.model.terms import SettleWaters, ShakeConstraints

_FOR_A_THREAD = 4
"""Waters, over which a warp's final sum is spread."""


def settler(waters: SettleWaters, atoms: int) -> Settler:
    members, free = cupy.asarray(waters.atoms, np.int32, "C"), cupy.ones(atoms, bool)
    free[members] = False
    others, threads = cupy.flatnonzero(free), -(-len(members) // _FOR_A_THREAD)

    def with_others(array: Array) -> Array:
        out = cupy.empty(array.shape, array.dtype)
        out[:, others] = array[:, others]
        return out

    def settle(old: Array, new: Array, box: Array, velocities: Array | None, dt: float) -> Settled:
        virial = cupy.zeros((len(old), 3, 3))
        settled = Settled(with_others(new), None if velocities is None else with_others(velocities), virial)
        batch = Batch(DeviceFrames(old, box, None), Sums(None, virial, None), ComputeFlags(virial=True))
        with batch.partials(None, threads) as partials:
            shape = struct(members, len(members), *map(np.float64, waters.shape))
            arguments = batch.argument, partials, shape, np.float64(1 / dt), new, velocities, *settled[:2]
            batch.kernels("settle.cu").launch("settle", threads, batch.frames, *arguments)
        return settled

    return settle


def shaker(network: ShakeConstraints) -> Shaker:
    pairs, starts = (cupy.asarray(array, np.int32, "C") for array in (network.pairs, network.starts))
    lengths, mobilities, tolerances = (
        cupy.asarray(array, np.float64, "C") for array in (network.lengths, network.mobilities, network.tolerances)
    )

    def shake(bonds: Array, moves: Array) -> tuple[Array, Array]:
        (frames, atoms, _), moves, multipliers = moves.shape, moves.copy(), cupy.zeros(bonds.shape[:2])
        tables = struct(pairs, lengths, mobilities, starts, tolerances, len(pairs), network.colours, len(tolerances))
        threads = (len(starts) - 1) // network.colours * THREADS
        Kernels("shake.cu", REAL="double").launch("shake", threads, frames, tables, bonds, atoms, moves, multipliers)
        return moves, multipliers

    return shake
