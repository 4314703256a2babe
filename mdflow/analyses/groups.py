"""The groups on one side of an interaction matrix: named ones, and one for each residue."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from mdflow.analyses.analysis import Setup
from mdflow.model import kinds
from mdflow.model.arrays import Bools, Ints
from mdflow.model.errors import InputError
from mdflow.model.system import System

KEYS: kinds.Table = {"groups": {kinds.ANY_NAME: kinds.TEXT}, "residues": kinds.TEXT}
REST = "rest"


class Side(NamedTuple):
    names: list[str]
    of_atom: Ints
    """Each atom's group, or -1."""

    def with_rest(self, atoms: Bools) -> "Side":
        return Side([*self.names, REST], np.where(atoms, len(self.names), self.of_atom)) if atoms.any() else self

    def sizes(self) -> Ints:
        return np.bincount(self.of_atom + 1)[1:]


def select_side(table: str, keys: dict[str, Any], setup: Setup) -> Side:
    """The named groups in the workflow's order, and then the residues in the topology's."""
    names, of_atom = list[str](), np.full(len(setup.system.atoms), -1)

    def add(more: list[str], atoms: Ints, numbers: Ints) -> None:
        if (taken := of_atom[atoms] >= 0).any():
            first = taken.argmax()
            raise InputError(
                f"{setup.origin}: [{table}]: the groups {names[of_atom[atoms[first]]]!r} and {more[numbers[first]]!r} "
                "share atoms, and groups on one side may not; a row may share atoms with a column of "
                "[interactions.against]"
            )
        of_atom[atoms] = len(names) + numbers
        names.extend(more)

    named = keys.get("groups", {})
    if REST in named:
        raise InputError(f"{setup.origin}: '{table}.groups': {REST!r} names the atoms in no group; choose another name")
    for name, selection in named.items():
        atoms = setup.select(f"{table}.groups.{name}", selection)
        add([name], atoms, np.zeros_like(atoms))
    if "residues" in keys:
        atoms = setup.select(f"{table}.residues", keys["residues"])
        _, firsts, numbers = np.unique(setup.system.atoms.residues[atoms], return_index=True, return_inverse=True)
        labels = residue_labels(setup.system, atoms[firsts])
        if twice := named.keys() & labels:
            raise InputError(f"{setup.origin}: '{table}.groups': {min(twice)!r} is a residue's label too; rename it")
        add(labels, atoms, numbers)
    return Side(names, of_atom)


def residue_labels(system: System, firsts: Ints) -> list[str]:
    """Given an atom of each residue. Residues that share a label get the first prefix that tells them all apart."""
    atoms, segments = system.atoms, system.segments
    parts = atoms.residue_names, atoms.residue_numbers, atoms.insertion_codes
    labels = [f"{name}{number}{code}" for name, number, code in zip(*(part[firsts] for part in parts), strict=True)]

    def prefixes(of: Ints) -> Iterator[list[str]]:
        yield segments.chains[atoms.segments[of]].tolist()
        yield segments.names[atoms.segments[of]].tolist()
        yield [f"mol{number}" for number in atoms.molecules[of]]
        yield [f"res{number + 1}" for number in atoms.residues[of]]

    sharing = defaultdict[str, list[int]](list)
    for residue, label in enumerate(labels):
        sharing[label].append(residue)
    for label, residues in sharing.items():
        if len(residues) > 1:
            distinct = next(texts for texts in prefixes(firsts[residues]) if len(set(texts) - {""}) == len(residues))
            for residue, prefix in zip(residues, distinct, strict=True):
                labels[residue] = f"{prefix}:{label}"
    return labels
