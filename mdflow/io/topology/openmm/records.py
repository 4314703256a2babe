"""Read the parameters of OpenMM objects into arrays. OpenMM has the same units as mdflow."""

from typing import Any

import numpy as np

from mdflow.io.topology.assembly import checked_indices
from mdflow.model.arrays import Ints, Reals
from mdflow.model.errors import InputError


class UnsupportedFeature(Exception):
    """The error for physics that mdflow lacks. Its message becomes an entry of `System.unsupported`."""


def describe_force(force: Any) -> str:
    """Describe a force for a message, by its class, its name and any energy expression."""
    kind = type(force).__name__
    name = "" if force.getName() == kind else f" {force.getName()!r}"
    energy = f" with the energy {force.getEnergyFunction()[:120]!r}" if hasattr(force, "getEnergyFunction") else ""
    return f"the {kind}{name}{energy}"


def energy_expression(force: Any) -> str:
    """Return a custom force's energy expression, without white space or a final semicolon."""
    return "".join(force.getEnergyFunction().split()).rstrip(";")


def strip_unit(value: Any) -> Any:
    """Return a value without its OpenMM unit. Converting to a unit takes three times as long as all the rest."""
    return getattr(value, "_value", value)


def read_records(owner: Any, record: str, width: int) -> Reals:
    """Return the values of `owner.get<record>Parameters(i)` for every i, with shape (record, width).

    `record` is a noun such as "Bond". A custom force's parameters, which come as one tuple, take a column each.
    """
    get = getattr(owner, f"get{record}Parameters")
    values: list[float] = []
    count = getattr(owner, f"getNum{record}s")()
    for index in range(count):
        for value in get(index):
            values += value if isinstance(value, tuple) else [strip_unit(value)]
    if len(values) != count * width:
        raise InputError(f"is damaged: a {record.lower()} of its {type(owner).__name__} has too few or too many values")
    return np.reshape(values, (count, width)).astype(float)


def atoms_and_values(
    owner: Any, record: str, atom_count: int, atom_columns: int, value_columns: int
) -> tuple[Ints, Reals]:
    """Read records that list atoms and then values, as in `read_records`.

    Return the checked atom indices, with shape (record, atom), and the values, with shape (value, record).
    """
    rows = read_records(owner, record, atom_columns + value_columns)
    return checked_indices(rows[:, :atom_columns], atom_count, f"a particle of its {type(owner).__name__}"), rows[
        :, atom_columns:
    ].T
