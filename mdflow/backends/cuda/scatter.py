"""Launch the sums of rows by their targets."""

import math

import cupy
import numpy as np

from mdflow.backends.cuda.launch import Kernels
from mdflow.model.arrays import Array


def wide_sums(*shape: int) -> Array:
    """Zeros of `WideSum`."""
    return cupy.zeros((*shape, 3), np.int64)


def sum_by(values: Array, targets: Array, count: int) -> Array:
    frames, rows, *shape = values.shape
    values, targets = cupy.ascontiguousarray(values), cupy.ascontiguousarray(targets, np.int32)
    width, limit = math.prod(shape), np.float64(2 ** (62 - rows.bit_length()))
    sums, out = wide_sums(frames, count, width), cupy.empty((frames, count, *shape))
    kernels, stride = Kernels("scatter.cu", REAL="double"), rows if targets.ndim == 2 else 0
    kernels.launch("scatter", rows * width, frames, values, targets, stride, rows, width, count, limit, sums)
    kernels.launch("to_reals", count * width, frames, sums, count * width, limit, out)
    return out
