"""Pull the records of an OpenMM object into arrays. OpenMM's units are mdflow's."""

from typing import Any

import numpy as np

from mdflow.io.topology.assembly import indices
from mdflow.model.arrays import Ints, Reals
from mdflow.model.errors import InputError


class Unrecognised(Exception):
    """Names physics that mdflow lacks."""


def name_of(force: Any) -> str:
    kind = type(force).__name__
    name = "" if force.getName() == kind else f" {force.getName()!r}"
    energy = f" with the energy {force.getEnergyFunction()[:120]!r}" if hasattr(force, "getEnergyFunction") else ""
    return f"the {kind}{name}{energy}"


def expression(force: Any) -> str:
    return "".join(force.getEnergyFunction().split()).rstrip(";")


def bare(value: Any) -> Any:
    """Without its unit. Converting to a unit takes three times as long as all the rest."""
    return getattr(value, "_value", value)


def records(owner: Any, what: str, width: int) -> Reals:
    """(record, field). A custom force's parameters, which come as one tuple, count one by one."""
    get, values = getattr(owner, f"get{what}Parameters"), list[float]()
    count = getattr(owner, f"getNum{what}s")()
    for index in range(count):
        for value in get(index):
            values += value if isinstance(value, tuple) else [bare(value)]
    if len(values) != count * width:
        raise InputError(f"is damaged: a {what.lower()} of its {type(owner).__name__} has too few or too many values")
    return np.reshape(values, (count, width)).astype(float)


def atoms_and_values(owner: Any, what: str, count: int, atoms: int, values: int) -> tuple[Ints, Reals]:
    """(record, atom), each below `count`, and (value, record)."""
    rows = records(owner, what, atoms + values)
    return indices(rows[:, :atoms], count, f"a particle of its {type(owner).__name__}"), rows[:, atoms:].T
