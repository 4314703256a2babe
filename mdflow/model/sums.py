"""What is asked of a batch of frames, and what comes back."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from mdflow.model.arrays import Array

Precision: TypeAlias = Literal["mixed", "double"]
REAL: dict[Precision, type[np.floating]] = {"mixed": np.float32, "double": np.float64}


class Wanted(NamedTuple):
    """The sums to compute besides the energy."""

    virial: bool = False
    forces: bool = False


@dataclass(frozen=True)
class Sums:
    """Float64 totals over some of the interactions. Operators add to the arrays in place; unwanted ones are None."""

    energy: Array
    """(frame, term)"""
    virial: Array | None
    """(frame, i, j)"""
    forces: Array | None
    """(frame, atom, xyz)"""

    def map(self, function: Callable[[Array], Array]) -> "Sums":
        return Sums(*(None if array is None else function(array) for array in (self.energy, self.virial, self.forces)))
