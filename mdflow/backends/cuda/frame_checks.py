"""The launches of the kernels that test whether frames belong to their box and topology."""

import math

import cupy
import numpy as np

from mdflow.backends.cuda.launch import Kernels, struct
from mdflow.backends.cuda.source import C_TYPES
from mdflow.backends.protocol import FrameScan
from mdflow.model.arrays import Array
from mdflow.model.terms import CONTACT_BIN_RATIO, CONTACT_BINS, BondLimits, ContactSample

_CELLS_WORDS, _MEMBER_WORDS = 12, 8
"""The sizes of `Cells` and of a `Member` of frame_checks.cu, in 32-bit words."""
_BINS_PER_LOG_SQUARE = np.float32(1 / (2 * math.log(CONTACT_BIN_RATIO)))


def _kernels(positions: Array) -> Kernels:
    return Kernels("frame_checks.cu", REAL="float", INPUT=C_TYPES[positions.dtype.type], BINS=CONTACT_BINS)


def bond_scan(bonds: BondLimits) -> FrameScan:
    """Implement `Backend.bond_scan`."""
    pairs, squares = cupy.asarray(bonds.atoms, np.int32, "C"), cupy.asarray(bonds.limits**2, np.float32, "C")

    def scan(positions: Array, box: Array) -> Array:
        frames, atoms, _ = positions.shape
        count = len(pairs)
        broken = cupy.zeros((frames, 2), np.int32)
        arguments = positions, atoms, box, pairs, squares, count, broken
        _kernels(positions).launch("find_broken_bonds", count, frames, *arguments)
        return broken

    return scan


def contact_scan(sample: ContactSample) -> FrameScan:
    """Implement `Backend.contact_scan`."""
    sample_atoms, size = cupy.asarray(sample.atoms, np.int32), len(sample.atoms)
    bucket_bits = size.bit_length() + 2

    def scan(positions: Array, box: Array) -> Array:
        frames, atoms, _ = positions.shape
        kernels = _kernels(positions)
        cells = cupy.empty((frames, _CELLS_WORDS), np.int32)
        members = cupy.empty((frames, size, _MEMBER_WORDS), np.int32)
        heads = cupy.zeros((frames, 1 << bucket_bits), np.int32)
        counts = cupy.zeros((frames, 2, CONTACT_BINS), np.int32)
        numbers = size, bucket_bits, sample.bonded_span, np.float32(sample.reach)
        grid = struct(sample_atoms, cells, members, heads, *numbers)
        kernels.launch("divide_box", 1, frames, box, grid)
        kernels.launch("link_cells", size, frames, positions, atoms, box, grid)
        kernels.launch("count_contacts", size, frames, box, grid, _BINS_PER_LOG_SQUARE, counts)
        return counts

    return scan
