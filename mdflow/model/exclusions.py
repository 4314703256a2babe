"""Tables of excluded pairs."""

from typing import Any

from mdflow.model.arrays import Array
from mdflow.model.system import Exclusions


def rows_of(xp: Any, offsets: Array) -> Array:
    """The row of each entry of a CSR table."""
    return xp.searchsorted(offsets, xp.arange(int(offsets[-1]), dtype=offsets.dtype), side="right") - 1


def tabulate(xp: Any, rows: Array, partners: Array, atoms: int) -> Exclusions:
    """From entries in any order, which may repeat."""
    keys = xp.sort(xp.astype(rows, xp.int64) * atoms + partners)
    keys = xp.concat([keys[:1], keys[1:][keys[1:] != keys[:-1]]]) if keys.shape[0] > 1 else keys
    offsets = xp.searchsorted(keys, xp.arange(atoms + 1) * atoms)
    return Exclusions(xp.astype(offsets, xp.int32), xp.astype(keys % max(atoms, 1), xp.int32))


def excluded_pairs(xp: Any, exclusions: Exclusions) -> Array:
    """(pair, 2), each pair once."""
    rows = xp.astype(rows_of(xp, exclusions.offsets), exclusions.indices.dtype)
    upper = rows < exclusions.indices
    return xp.stack([rows[upper], exclusions.indices[upper]], axis=1)


def localize(xp: Any, exclusions: Exclusions, atoms: Array) -> Exclusions:
    """The table among some distinct atoms, in which `atoms[k]` is k. Only their own rows are read."""
    starts = xp.take(exclusions.offsets, atoms)
    offsets = xp.cumulative_sum(xp.take(exclusions.offsets, atoms + 1) - starts, include_initial=True)
    rows, order = rows_of(xp, offsets), xp.argsort(atoms)
    partners = xp.take(exclusions.indices, xp.arange(rows.shape[0]) + xp.take(starts - offsets[:-1], rows))
    # Of the atoms up to a partner, the last. Where there is none, the first serves to show that it is missing.
    local = xp.take(order, xp.clip(xp.searchsorted(xp.take(atoms, order), partners, side="right") - 1, 0, None))
    kept = xp.take(atoms, local) == partners
    return tabulate(xp, rows[kept], local[kept], atoms.shape[0])
