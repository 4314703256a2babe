"""The launch of weighted sums of atoms' vectors."""

import cupy

from mdflow.backends.cuda.launch import Kernels
from mdflow.backends.cuda.source import C_TYPES
from mdflow.backends.protocol import WeightedSums
from mdflow.model.arrays import Array
from mdflow.model.sparse import AtomWeights


def load_weighted_sums(matrix: AtomWeights) -> WeightedSums:
    """Implement `Backend.load_weighted_sums`."""
    tables = [cupy.asarray(table) for table in matrix]

    def multiply(vectors: Array, box: Array) -> Array:
        (frames, atoms, _), out = vectors.shape, cupy.empty(vectors.shape, vectors.dtype)
        kernels = Kernels("weighted_sums.cu", REAL=C_TYPES[vectors.dtype.type], PERIODIC=box is not None)
        kernels.launch("weighted_sums", atoms, frames, *tables, atoms, cupy.ascontiguousarray(vectors), box, out)
        return out

    return multiply
