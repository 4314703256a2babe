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
    """The table among some distinct atoms, in which `atoms[k]` is k."""
    order = xp.argsort(atoms)
    before = xp.searchsorted(xp.take(atoms, order), xp.arange(exclusions.offsets.shape[0], dtype=atoms.dtype))
    padded = xp.concat([order, xp.zeros(1, dtype=order.dtype)])
    local = xp.where(before[1:] > before[:-1], xp.take(padded, before[:-1]), -1)
    rows, partners = xp.take(local, rows_of(xp, exclusions.offsets)), xp.take(local, exclusions.indices)
    kept = (rows >= 0) & (partners >= 0)
    return tabulate(xp, rows[kept], partners[kept], atoms.shape[0])
