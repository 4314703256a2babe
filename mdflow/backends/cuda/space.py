"""The launches of the kernels that take periodic images of whole arrays."""

import cupy
import numpy as np

from mdflow.backends.cuda.launch import Kernels
from mdflow.backends.cuda.source import C_TYPES
from mdflow.model.arrays import Array


def wrap_and_cast(positions: Array, box: Array, real: type[np.floating]) -> Array:
    """Implement `Backend.wrap_and_cast` for the working precision `real`."""
    frames, atoms, _ = positions.shape
    out = cupy.empty(positions.shape, real)
    _kernels(real, positions.dtype.type).launch("wrap_and_cast", atoms, frames, positions, box, atoms, out)
    return out


def nearest_images(vectors: Array, box: Array, real: type[np.floating]) -> Array:
    """Implement `Backend.nearest_image`. The result is float64, and `real` only picks the compiled variant."""
    vectors, out = cupy.ascontiguousarray(vectors), cupy.empty(vectors.shape)
    frames, count, _ = vectors.shape
    _kernels(real, real).launch("nearest_images", count, frames, vectors, box, count, out)
    return out


def _kernels(real: type[np.floating], input_type: type[np.floating]) -> Kernels:
    return Kernels("space.cu", REAL=C_TYPES[real], INPUT=C_TYPES[input_type])
