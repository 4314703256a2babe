"""The energies, forces and virials that a back end sums over a batch, and the flags that choose among them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple, TypeAlias

import numpy as np

from mdflow.model.arrays import Array
from mdflow.model.forms import TERMS

Precision: TypeAlias = Literal["mixed", "double"]
REAL: dict[Precision, type[np.floating]] = {"mixed": np.float32, "double": np.float64}
"""The floating-point type of each working precision."""


class ComputeFlags(NamedTuple):
    """The sums to compute besides the energy."""

    virial: bool = False
    forces: bool = False
    per_atom: bool = False
    """Whether to compute each atom's share of the energy and, if `virial` is set, of the virial."""


@dataclass(frozen=True)
class Sums:
    """The totals over some interactions, in float64. Operators add to them in place; those not computed are None."""

    PER_ATOM_FIELDS: ClassVar = ("forces", "atom_energy", "atom_virial")

    energy: Array
    """The energy of each of `TERMS`: (frame, term), in kJ/mol."""
    virial: Array
    """The virial, which is the sum of `r_i f_j`: (frame, i, j), in kJ/mol."""
    forces: Array
    """The force on each atom: (frame, atom, xyz), in kJ/mol/nm."""
    atom_energy: Array = None
    """Each atom's share of the energy: (frame, atom), in kJ/mol. An interaction's atoms get equal shares."""
    atom_virial: Array = None
    """Each atom's share of the virial: (frame, atom, i, j), in kJ/mol. An interaction's atoms get equal shares."""
    by_group: Array = None
    """The energies between groups, for a `TermSet` that has `groups`: (frame, row, column), in kJ/mol."""

    @classmethod
    def zeros(cls, xp: Any, frames: int, atoms: int, flags: ComputeFlags) -> "Sums":
        """Return sums of zero in the array namespace `xp`: the energy, and the arrays that the flags ask for."""
        shapes = (len(TERMS),), (3, 3), (atoms, 3), (atoms,), (atoms, 3, 3)
        needed = True, *flags, flags.per_atom and flags.virial
        return cls(*(xp.zeros((frames, *shape)) if need else None for shape, need in zip(shapes, needed, strict=True)))

    def map(self, function: Callable[[Array], Array]) -> "Sums":
        """Return the sums with a function applied to each array that is not None."""
        return Sums(*(None if array is None else function(array) for array in vars(self).values()))


class PartialSum(NamedTuple):
    """One partition's contribution to a named array of totals."""

    name: str
    values: Array
    """The values to add: (frame, ...)."""
    first: int = 0
    """The frame at which the values start."""
    atoms: Array = None
    """The distinct indices of the atoms along the second axis of `values`, if that holds only some atoms."""
    total: int = 0
    """The number of atoms in the array of totals. It is used only if `atoms` is given."""


def add_up(partial_sums: Iterable[PartialSum], frames: int, xp: Any = np) -> dict[str, Array]:
    """Add partial sums by name, in the order given. They must be arrays of the namespace `xp`."""
    totals: dict[str, Array] = {}
    for name, values, first, atoms, total in partial_sums:
        if name not in totals:
            totals[name] = xp.zeros((frames, values.shape[1] if atoms is None else total, *values.shape[2:]))
        with np.errstate(all="ignore"):
            totals[name][first : first + len(values), slice(None) if atoms is None else atoms] += values
    return totals
