"""The launch of the GPU's XTC decoder."""

import cupy
import numpy as np

from mdflow.backends.cuda.batch import WARP
from mdflow.backends.cuda.launch import Kernels, struct
from mdflow.backends.xtc import MIN_STEP_BITS, Packed
from mdflow.model.arrays import Array

_GROUP_START_WORDS = 2
"""The size of a `GroupStart` of xtc.cu, in 64-bit words."""
_ATOMS_PER_THREAD = 12
"""The atoms that one thread unpacks on average. They are four groups in water."""


def unpack(data: Array, packed: Packed, radix: Array, out: Array) -> Array:
    """Decode the frames into `out`, and return their indices into `FAULTS`. `data` is `packed.data` on the GPU."""
    frames, atoms, _ = out.shape
    headers = cupy.asarray(packed.fields), cupy.asarray(packed.units)
    groups = cupy.empty((frames, atoms, _GROUP_START_WORDS), np.int64)
    counts, faults = cupy.empty((2, frames), np.int32)
    arguments = struct(data, *headers, radix, MIN_STEP_BITS, len(radix), atoms), groups, counts, faults
    kernels = Kernels("xtc.cu", REAL="float")
    kernels.launch("find_groups", WARP, frames, *arguments)
    kernels.launch("unpack_groups", -(-atoms // _ATOMS_PER_THREAD), frames, *arguments, out)
    return faults
