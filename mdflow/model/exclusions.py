"""Building and reading tables of excluded pairs, on the host or on a device.

The tables are in compressed sparse row (CSR) form: see `Exclusions`. `xp` is the array namespace, NumPy or CuPy.
"""

from typing import Any

from mdflow.model.arrays import Array
from mdflow.model.system import Exclusions


def csr_rows(xp: Any, offsets: Array) -> Array:
    """Return the row of each entry of a CSR table, given the table's row offsets."""
    return xp.repeat(xp.arange(offsets.shape[0] - 1), offsets[1:] - offsets[:-1])


def tabulate_exclusions(xp: Any, rows: Array, partners: Array, atoms: int) -> Exclusions:
    """Build the table for `atoms` atoms from entries (rows[k], partners[k]), which may be unsorted and may repeat.

    The caller must list each pair in both directions.
    """
    keys = xp.sort(xp.astype(rows, xp.int64) * atoms + partners)
    keys = xp.concat([keys[:1], keys[1:][keys[1:] != keys[:-1]]]) if keys.shape[0] > 1 else keys
    offsets = xp.searchsorted(keys, xp.arange(atoms + 1) * atoms)
    return Exclusions(xp.astype(offsets, xp.int32), xp.astype(keys % max(atoms, 1), xp.int32))


def excluded_pairs(xp: Any, exclusions: Exclusions) -> Array:
    """Return each excluded pair once, with shape (pair, 2) and the lower index first."""
    rows = xp.astype(csr_rows(xp, exclusions.offsets), exclusions.indices.dtype)
    upper = rows < exclusions.indices
    return xp.stack([rows[upper], exclusions.indices[upper]], axis=1)


def localize(xp: Any, exclusions: Exclusions, atoms: Array) -> Exclusions:
    """Return the exclusions among some distinct atoms, renumbered so that `atoms[k]` becomes k.

    Only the rows of these atoms are read.
    """
    starts = xp.take(exclusions.offsets, atoms)
    offsets = xp.cumulative_sum(xp.take(exclusions.offsets, atoms + 1) - starts, include_initial=True)
    rows, order = csr_rows(xp, offsets), xp.argsort(atoms)
    partners = xp.take(exclusions.indices, xp.arange(rows.shape[0]) + xp.take(starts - offsets[:-1], rows))
    # Look each partner up among the sorted atoms. One that is absent finds some other atom, and is dropped below.
    local = xp.take(order, xp.clip(xp.searchsorted(xp.take(atoms, order), partners, side="right") - 1, 0, None))
    kept = xp.take(atoms, local) == partners
    return tabulate_exclusions(xp, rows[kept], local[kept], atoms.shape[0])
