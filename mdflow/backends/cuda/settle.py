"""The launch of SETTLE, which constrains rigid waters."""

import cupy
import numpy as np

from mdflow.backends.cuda.batch import Batch
from mdflow.backends.cuda.launch import struct
from mdflow.backends.protocol import DeviceFrames, SettleResult, SettleSolver
from mdflow.model.arrays import Array
from mdflow.model.sums import ComputeFlags, Sums
from mdflow.model.terms import SettleWaters

_WATERS_PER_THREAD = 4
"""The waters that one thread solves, over which the cost of a warp's final sum is spread."""


def load_settle(waters: SettleWaters, atoms: int) -> SettleSolver:
    """Load a SETTLE solver for these waters, in a system of `atoms` atoms."""
    members = cupy.asarray(waters.atoms, np.int32, "C")
    is_other = cupy.ones(atoms, bool)
    is_other[members] = False
    others = cupy.flatnonzero(is_other)
    threads = -(-len(members) // _WATERS_PER_THREAD)

    def copy_other_atoms(array: Array) -> Array:
        """Return a new array in which only the atoms outside the waters are filled in. The kernel writes the rest."""
        out = cupy.empty(array.shape, array.dtype)
        if len(others):
            out[:, others] = array[:, others]
        return out

    def settle(old: Array, new: Array, box: Array, velocities: Array | None, dt: float) -> SettleResult:
        virial = cupy.zeros((len(old), 3, 3))
        settled = SettleResult(
            copy_other_atoms(new), None if velocities is None else copy_other_atoms(velocities), virial
        )
        batch = Batch(DeviceFrames(old, box, None), Sums(None, virial, None), ComputeFlags(virial=True))
        with batch.partials(None, threads) as partials:
            shape = struct(members, len(members), *map(np.float64, waters.shape))
            arguments = batch.argument, partials, shape, np.float64(1 / dt), new, velocities, *settled[:2]
            batch.kernels("settle.cu").launch("settle", threads, batch.frames, *arguments)
        return settled

    return settle
