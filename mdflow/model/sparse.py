"""The sparse matrix with which a back end takes weighted sums of atoms' vectors."""

from typing import NamedTuple

import numpy as np

from mdflow.model.arrays import Ints, Reals


class AtomWeights(NamedTuple):
    """A square matrix with a row and a column for each atom, in compressed sparse row (CSR) form."""

    starts: Ints
    """The index in the other two arrays at which each row begins, and at which the last one ends."""
    columns: Ints
    weights: Reals

    @classmethod
    def of(cls, rows: Ints, columns: Ints, weights: Reals, atoms: int) -> "AtomWeights":
        """Return the matrix that has these entries. Those of one row keep their order."""
        order = np.argsort(rows, kind="stable")
        starts = np.concatenate([[0], np.cumsum(np.bincount(rows, minlength=atoms))])
        return cls(starts.astype(np.int32), columns[order].astype(np.int32), weights[order])
