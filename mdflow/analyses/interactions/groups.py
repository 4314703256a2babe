"""The groups on one side of an interaction matrix: named ones, and one for each residue."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from mdflow.analyses.base import AnalysisSetup
from mdflow.model import validators
from mdflow.model.arrays import Bools, Ints
from mdflow.model.errors import InputError
from mdflow.model.system import System

KEYS: validators.KeyTable = {"groups": {validators.ANY_NAME: validators.TEXT}, "residues": validators.TEXT}
"""The keys that select one side's groups, in `[interactions]` and in `[interactions.against]`."""
REST = "rest"
"""The name of the group that takes the atoms which are in no other."""


class MatrixSide(NamedTuple):
    """The groups that make up the rows, or the columns, of an interaction matrix. They do not overlap."""

    names: list[str]
    group_of_atom: Ints
    """The index in `names` of each atom's group, or -1 for an atom in none."""

    def with_rest(self, atoms: Bools) -> "MatrixSide":
        """Return this side with the flagged atoms as a last group, `rest`, if any are flagged."""
        return (
            MatrixSide([*self.names, REST], np.where(atoms, len(self.names), self.group_of_atom))
            if atoms.any()
            else self
        )

    def describe_sizes(self) -> list[str]:
        """Return a line of text for each group, with its number of atoms."""
        return [
            f"{name}: {size}" for name, size in zip(self.names, np.bincount(self.group_of_atom + 1)[1:], strict=True)
        ]


def select_sides(tables: dict[str, dict[str, Any]], setup: AnalysisSetup) -> list[MatrixSide]:
    """Return a side for each table: its named groups in the workflow's order, then its residues in the topology's."""
    residues = setup.system.atoms.residues
    named, residue_atoms = {}, {}
    for table, keys in tables.items():
        named[table] = {
            _checked_name(name, f"{setup.origin}: '{table}.groups'"): setup.select(f"{table}.groups.{name}", selection)
            for name, selection in keys.get("groups", {}).items()
        }
        residue_atoms[table] = (
            setup.select(f"{table}.residues", keys["residues"]) if "residues" in keys else np.empty(0, int)
        )
    # A label means the same residue on every side.
    atoms = np.concatenate(list(residue_atoms.values()))
    numbers, first_atoms = np.unique(residues[atoms], return_index=True)
    labels = dict(zip(numbers.tolist(), residue_labels(setup.system, atoms[first_atoms]), strict=True))
    return [
        _build_side(f"{setup.origin}: [{table}]", named[table], residue_atoms[table], residues, labels)
        for table in tables
    ]


def _checked_name(name: str, context: str) -> str:
    if name == REST:
        raise InputError(f"{context}: {REST!r} names the atoms in no group; choose another name")
    if not name.strip() or name.encode(errors="replace").decode() != name:
        raise InputError(f"{context}: the name {name!r} is blank, or is not UTF-8")
    return name


def _build_side(
    context: str, named: dict[str, Ints], residue_atoms: Ints, residues: Ints, labels: dict[int, str]
) -> MatrixSide:
    numbers, residue_ranks = np.unique(residues[residue_atoms], return_inverse=True)
    names = [*named, *(labels[number] for number in numbers.tolist())]
    group_of_atom = np.full(len(residues), -1)
    if duplicates := named.keys() & names[len(named) :]:
        raise InputError(f"{context}: the group {min(duplicates)!r} has a residue's label; rename it")
    for groups, atoms in (*enumerate(named.values()), (len(named) + residue_ranks, residue_atoms)):
        earlier = group_of_atom[atoms]
        group_of_atom[atoms] = groups
        if (earlier >= 0).any():
            first = (earlier >= 0).argmax()
            raise InputError(
                f"{context}: the groups {names[earlier[first]]!r} and {names[group_of_atom[atoms[first]]]!r} share "
                "atoms, and groups on one side may not; a row may share atoms with a column of [interactions.against]"
            )
    return MatrixSide(names, group_of_atom)


def residue_labels(system: System, first_atoms: Ints) -> list[str]:
    """Return a distinct label, such as `ALA12`, for each residue, given one atom of each.

    Residues that would have the same label get a prefix, as in `A:ALA12`. It is the first of chain, segment, molecule
    number and residue index that tells them all apart.
    """
    atoms, segments = system.atoms, system.segments
    parts = atoms.residue_names, atoms.residue_numbers, atoms.insertion_codes
    labels = [
        f"{name}{number}{code}" for name, number, code in zip(*(part[first_atoms] for part in parts), strict=True)
    ]

    def prefixes(indices: Ints) -> Iterator[list[str]]:
        yield segments.chains[atoms.segments[indices]].tolist()
        yield segments.names[atoms.segments[indices]].tolist()
        yield [f"mol{number}" for number in atoms.molecules[indices]]
        yield [f"res{number + 1}" for number in atoms.residues[indices]]

    residues_by_label = defaultdict[str, list[int]](list)
    for residue, label in enumerate(labels):
        residues_by_label[label].append(residue)
    for label, residues in residues_by_label.items():
        if len(residues) > 1:
            distinct = next(
                texts for texts in prefixes(first_atoms[residues]) if len(set(texts) - {""}) == len(residues)
            )
            for residue, prefix in zip(residues, distinct, strict=True):
                labels[residue] = f"{prefix}:{label}"
    return labels
