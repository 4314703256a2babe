"""Launch the XTC decoder."""

import cupy
import numpy as np

from mdflow.backends.cuda.batch import WARP
from mdflow.backends.cuda.launch import Kernels, struct
from mdflow.backends.xtc import FEWEST_BITS, Packed
from mdflow.model.arrays import Array

_MARK_WORDS = 2


def unpack(data: Array, packed: Packed, radix: Array, out: Array) -> Array:
    """`data` is that of `packed`, on the GPU. Returns the frames' faults."""
    frames, atoms, _ = out.shape
    headers = cupy.asarray(packed.fields), cupy.asarray(packed.units)
    marks, (counts, faults) = cupy.empty((frames, atoms, _MARK_WORDS), np.int64), cupy.empty((2, frames), np.int32)
    arguments = struct(data, *headers, radix, FEWEST_BITS, len(radix), atoms), marks, counts, faults
    kernels = Kernels("xtc.cu", REAL="float")
    kernels.launch("mark_groups", WARP, frames, *arguments)
    kernels.launch("unpack_groups", atoms, frames, *arguments, out)
    return faults
