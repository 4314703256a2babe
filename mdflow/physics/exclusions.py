"""Tables of excluded pairs."""

import numpy as np

from mdflow.model.arrays import Ints
from mdflow.model.system import Exclusions


def _rows(exclusions: Exclusions) -> Ints:
    return np.repeat(np.arange(len(exclusions.offsets) - 1, dtype=np.int32), np.diff(exclusions.offsets))


def excluded_pairs(exclusions: Exclusions) -> Ints:
    """(pair, 2), each pair once."""
    rows = _rows(exclusions)
    upper = rows < exclusions.indices
    return np.stack([rows[upper], exclusions.indices[upper]], axis=1)


def localize(exclusions: Exclusions, atoms: Ints) -> Exclusions:
    """The table among some atoms, given in ascending order, in their own numbering."""
    local = np.full(len(exclusions.offsets) - 1, -1, np.int32)
    local[atoms] = np.arange(len(atoms))
    rows, partners = local[_rows(exclusions)], local[exclusions.indices]
    kept = (rows >= 0) & (partners >= 0)
    return Exclusions(np.searchsorted(rows[kept], np.arange(len(atoms) + 1)).astype(np.int32), partners[kept])
