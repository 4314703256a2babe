"""What is asked of a batch of frames, and what comes back."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from mdflow.model.arrays import Array
from mdflow.model.forms import TERMS

Precision: TypeAlias = Literal["mixed", "double"]
REAL: dict[Precision, type[np.floating]] = {"mixed": np.float32, "double": np.float64}


class Wanted(NamedTuple):
    """The sums to compute besides the energy."""

    virial: bool = False
    forces: bool = False
    per_atom: bool = False
    """Shares of the energy, and of the virial if that is wanted."""


@dataclass(frozen=True)
class Sums:
    """Float64 totals over some of the interactions. Operators add to the arrays in place; unwanted ones are None."""

    energy: Array
    """(frame, term)"""
    virial: Array
    """(frame, i, j)"""
    forces: Array
    """(frame, atom, xyz)"""
    atom_energy: Array = None
    """(frame, atom). Like the virial, an interaction's energy goes in equal shares to its atoms."""
    atom_virial: Array = None
    """(frame, atom, i, j)"""
    by_group: Array = None
    """(frame, row, column), for work with `Groups`."""

    @classmethod
    def zeros(cls, xp: Any, frames: int, atoms: int, wanted: Wanted) -> "Sums":
        shapes = (len(TERMS),), (3, 3), (atoms, 3), (atoms,), (atoms, 3, 3)
        needed = True, *wanted, wanted.per_atom and wanted.virial
        return cls(*(xp.zeros((frames, *shape)) if need else None for shape, need in zip(shapes, needed, strict=True)))

    def map(self, function: Callable[[Array], Array]) -> "Sums":
        return Sums(*(None if array is None else function(array) for array in vars(self).values()))
