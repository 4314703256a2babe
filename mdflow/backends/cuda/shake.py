"""The launch of SHAKE, which solves general constraints."""

import cupy
import numpy as np

from mdflow.backends.cuda.launch import Kernels, struct
from mdflow.backends.cuda.source import THREADS
from mdflow.backends.protocol import ShakeSolver
from mdflow.model.arrays import Array
from mdflow.model.terms import ShakeConstraints


def load_shake(constraints: ShakeConstraints) -> ShakeSolver:
    """Load a SHAKE solver for these constraints."""
    pairs, starts = (cupy.asarray(array, np.int32, "C") for array in (constraints.pairs, constraints.starts))
    lengths, mobilities, tolerances = (
        cupy.asarray(array, np.float64, "C")
        for array in (constraints.lengths, constraints.mobilities, constraints.tolerances)
    )

    def shake(bonds: Array, moves: Array) -> tuple[Array, Array]:
        frames, atoms, _ = moves.shape
        moves, multipliers = moves.copy(), cupy.zeros(bonds.shape[:2])
        tables = struct(
            pairs, lengths, mobilities, starts, tolerances, len(pairs), constraints.colours, len(tolerances)
        )
        threads = (len(starts) - 1) // constraints.colours * THREADS
        Kernels("shake.cu", REAL="double").launch("shake", threads, frames, tables, bonds, atoms, moves, multipliers)
        return moves, multipliers

    return shake
