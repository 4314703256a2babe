"""The table of analyses, from which the workflow learns its tables and the store its variables."""

from collections.abc import Callable, Iterable

from mdflow.analyses.force_field import ENERGY, FORCES, VIRIAL
from mdflow.model.arrays import Array
from mdflow.model.sums import Sums, Wanted
from mdflow.model.variable import Variable

ANALYSES = {"energy": ENERGY, "virial": VIRIAL, "forces": FORCES}


def needs_of(names: Iterable[str]) -> Wanted:
    needs = [ANALYSES[name].needs for name in names]
    return Wanted(virial=any(need.virial for need in needs), forces=any(need.forces for need in needs))


def variables_of(names: Iterable[str]) -> dict[Variable, Callable[[Sums], Array]]:
    return {variable: make for name in names for variable, make in ANALYSES[name].variables.items()}
