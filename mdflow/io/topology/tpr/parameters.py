"""Parse a TPR's table of parameter records, and the interaction lists that point into it."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mdflow.io.topology.tpr.functions import Function, numbering
from mdflow.io.topology.tpr.stream import Stream, checked_indices, checked_reals, require
from mdflow.model.arrays import Ints, Reals
from mdflow.model.errors import InputError

_MAX_FUNCTION_NUMBER = 256
"""The bound beyond which a function type's number is taken for damage. Releases have fewer than a hundred types."""


class Interactions(NamedTuple):
    """A list of interactions: atoms of shape (interaction, atom) and parameters of shape (interaction, field)."""

    atoms: Ints
    parameters: Reals


@dataclass(frozen=True)
class Parameters:
    """The table of parameter records, split by function type.

    Its first `atom_types` squared entries are the nonbonded matrix.
    """

    atom_types: int
    repulsion_power: float
    fudge_qq: float
    entries: dict[Function, Ints]
    """The positions in the table of each function's records, ascending."""
    records: dict[Function, Reals]
    """Each function's records, with shape (record, field)."""

    def look_up(self, function: Function, entries: Ints) -> Reals:
        """Return the records at these positions in the table, all of which must belong to `function`."""
        positions = self.entries.get(function, np.empty(0, np.int32))
        rows = np.searchsorted(positions, entries)
        require(
            (rows < len(positions)).all() and (positions[rows] == entries).all(),
            f"an entry of {function.directive} points to no parameters of its type "
            "(gmx convert-tpr -n leaves restraints so; take the subset from a TPR without them)",
        )
        return self.records[function][rows]


def read_parameters(stream: Stream) -> Parameters:
    """Read the table of parameter records."""
    stream.section = "force-field parameters"
    atom_types = stream.count()
    numbers = stream.array("i")
    require(0 < atom_types**2 <= len(numbers), "the number of atom types is out of range")
    power, fudge_qq = checked_reals(np.array(stream.read("d r")), "the repulsion power or fudgeQQ").tolist()

    entries, records = defaultdict(list), defaultdict(list)
    changes = np.flatnonzero(numbers[1:] != numbers[:-1]) + 1
    for start, stop in pairwise([0, *changes.tolist(), len(numbers)]):
        function = _known_function(int(numbers[start]), stream.version)
        if columns := stream.columns(function.layout(stream.version), stop - start):
            entries[function].append(np.arange(start, stop))
            records[function].append(np.column_stack([checked_reals(column, "a parameter") for column in columns]))
    return Parameters(
        atom_types,
        power,
        fudge_qq,
        {function: np.concatenate(runs) for function, runs in entries.items()},
        {function: np.concatenate(runs) for function, runs in records.items()},
    )


def read_interactions(stream: Stream, parameters: Parameters, atom_count: int) -> dict[Function, Interactions]:
    """Read the interaction list of each function type, leaving out the empty ones."""
    lists = {}
    for number in range(len(numbering(stream.version))):
        count = stream.count()
        if count == 0:
            continue
        function = _known_function(number, stream.version)
        require(count % (function.atoms + 1) == 0, f"the list of {function.directive} ends within an entry")
        rows = stream.array("i", count).reshape(-1, function.atoms + 1)
        # An entry without parameters may point anywhere, even to -1.
        has_record = bool(function.layout(stream.version))
        lists[function] = Interactions(
            checked_indices(rows[:, 1:], atom_count, f"an atom of {function.directive}"),
            parameters.look_up(function, rows[:, 0]) if has_record else np.empty((len(rows), 0)),
        )
    return lists


def _known_function(number: int, version: int) -> Function:
    """Return the function type with this number. The file cannot be read past an unknown one, whose size it lacks."""
    functions = numbering(version)
    require(0 <= number < _MAX_FUNCTION_NUMBER, f"a function type has the number {number}")
    if number >= len(functions) or (function := functions[number]) is None:
        raise InputError(
            f"the TPR uses an interaction type that no release of GROMACS has (number {number} in file version "
            f"{version}), so it seems to be from a modified GROMACS. For analyses that need no force field, give a GRO "
            "or PDB file as the topology"
        )
    return function
