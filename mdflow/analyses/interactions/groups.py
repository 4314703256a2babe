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
REST = "rest"


class Side(NamedTuple):
    names: list[str]
    of_atom: Ints
    """Each atom's group, or -1."""

    def with_rest(self, atoms: Bools) -> "Side":
        return Side([*self.names, REST], np.where(atoms, len(self.names), self.of_atom)) if atoms.any() else self

    def sizes(self) -> list[str]:
        return [f"{name}: {size}" for name, size in zip(self.names, np.bincount(self.of_atom + 1)[1:], strict=True)]


def select_sides(tables: dict[str, dict[str, Any]], setup: AnalysisSetup) -> list[Side]:
    """For each table, its named groups in the workflow's order, and then its residues in the topology's."""
    residues, named, chosen = setup.system.atoms.residues, {}, {}
    for table, keys in tables.items():
        named[table] = {
            _checked(name, f"{setup.origin}: '{table}.groups'"): setup.select(f"{table}.groups.{name}", selection)
            for name, selection in keys.get("groups", {}).items()
        }
        chosen[table] = setup.select(f"{table}.residues", keys["residues"]) if "residues" in keys else np.empty(0, int)
    # A label means the same residue on every side.
    atoms = np.concatenate(list(chosen.values()))
    numbers, firsts = np.unique(residues[atoms], return_index=True)
    labels = dict(zip(numbers.tolist(), residue_labels(setup.system, atoms[firsts]), strict=True))
    return [_side(f"{setup.origin}: [{table}]", named[table], chosen[table], residues, labels) for table in tables]


def _checked(name: str, culprit: str) -> str:
    if name == REST:
        raise InputError(f"{culprit}: {REST!r} names the atoms in no group; choose another name")
    if not name.strip() or name.encode(errors="replace").decode() != name:
        raise InputError(f"{culprit}: the name {name!r} is blank, or is not UTF-8")
    return name


def _side(culprit: str, named: dict[str, Ints], chosen: Ints, residues: Ints, labels: dict[int, str]) -> Side:
    numbers, places = np.unique(residues[chosen], return_inverse=True)
    names, of_atom = [*named, *(labels[number] for number in numbers.tolist())], np.full(len(residues), -1)
    if twice := named.keys() & names[len(named) :]:
        raise InputError(f"{culprit}: the group {min(twice)!r} has a residue's label; rename it")
    for groups, atoms in (*enumerate(named.values()), (len(named) + places, chosen)):
        earlier = of_atom[atoms]
        of_atom[atoms] = groups
        if (earlier >= 0).any():
            first = (earlier >= 0).argmax()
            raise InputError(
                f"{culprit}: the groups {names[earlier[first]]!r} and {names[of_atom[atoms[first]]]!r} share atoms, "
                "and groups on one side may not; a row may share atoms with a column of [interactions.against]"
            )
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
