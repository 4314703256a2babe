"""What is asked of a batch of frames, and what comes back."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple, TypeAlias

import numpy as np

from mdflow.model.arrays import Array
from mdflow.model.forms import TERMS

Precision: TypeAlias = Literal["mixed", "double"]
REAL: dict[Precision, type[np.floating]] = {"mixed": np.float32, "double": np.float64}


class ComputeFlags(NamedTuple):
    """The sums to compute besides the energy."""

    virial: bool = False
    forces: bool = False
    per_atom: bool = False
    """Shares of the energy, and of the virial if that is wanted."""


@dataclass(frozen=True)
class Sums:
    """Float64 totals over some of the interactions. Operators add to the arrays in place; unwanted ones are None."""

    OF_ATOMS: ClassVar = ("forces", "atom_energy", "atom_virial")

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
    def zeros(cls, xp: Any, frames: int, atoms: int, wanted: ComputeFlags) -> "Sums":
        shapes = (len(TERMS),), (3, 3), (atoms, 3), (atoms,), (atoms, 3, 3)
        needed = True, *wanted, wanted.per_atom and wanted.virial
        return cls(*(xp.zeros((frames, *shape)) if need else None for shape, need in zip(shapes, needed, strict=True)))

    def map(self, function: Callable[[Array], Array]) -> "Sums":
        return Sums(*(None if array is None else function(array) for array in vars(self).values()))


class PartialSum(NamedTuple):
    """What one task adds to an array of totals."""

    name: str
    values: Array
    """(frame, ...)"""
    first: int = 0
    """The frame at which the values start."""
    atoms: Array = None
    """If the second axis holds only some atoms: which, each once."""
    total: int = 0
    """The atoms that the totals then have."""


def add_up(pieces: Iterable[PartialSum], frames: int, xp: Any = np) -> dict[str, Array]:
    """Add partial sums by name, in the order given. They must be arrays of the namespace `xp`."""
    totals: dict[str, Array] = {}
    for name, values, first, atoms, total in pieces:
        if name not in totals:
            totals[name] = xp.zeros((frames, values.shape[1] if atoms is None else total, *values.shape[2:]))
        with np.errstate(all="ignore"):
            totals[name][first : first + len(values), slice(None) if atoms is None else atoms] += values
    return totals
