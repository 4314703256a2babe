"""Sums over an axis whose bits depend on neither the device's scheduling nor the size of the batch."""

from types import ModuleType

import numpy as np

from mdflow.model.arrays import Array, Ints


def dot(a: Array, b: Array) -> Array:
    """Over a last axis of three, which is kept."""
    product = a * b
    return product[..., 0:1] + product[..., 1:2] + product[..., 2:3]


def total(values: Array) -> Array:
    """Sum over axis 1, by folding it in half. Overwrites `values`."""
    count = values.shape[1]
    while count > 1:
        half = count // 2
        values[:, :half] += values[:, count - half : count]
        count -= half
    return values[:, 0]


class Scatter:
    """Adds rows to their atoms. Rows that share an atom are first summed pairwise, in a fixed order."""

    def __init__(self, xp: ModuleType, atoms: Ints) -> None:
        order = np.argsort(atoms, kind="stable")
        unique, starts, counts = np.unique(atoms[order], return_index=True, return_counts=True)
        rank = np.arange(len(atoms)) - np.repeat(starts, counts)
        self._rounds = []
        stride = 1
        while stride < counts.max():
            givers = np.flatnonzero(rank % (2 * stride) == stride)
            self._rounds.append((xp.asarray(order[givers - stride]), xp.asarray(order[givers])))
            stride *= 2
        self._atoms, self._holders = xp.asarray(unique), xp.asarray(order[starts])

    def add(self, target: Array, rows: Array) -> None:
        """Add (frame, row, xyz) to (frame, atom, xyz). Overwrites `rows`."""
        for takers, givers in self._rounds:
            rows[:, takers] += rows[:, givers]
        target[:, self._atoms] += rows[:, self._holders]
