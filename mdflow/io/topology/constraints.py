"""Constraints for topologies that list them as plain pairs, or not at all."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from mdflow.io.topology.assembly import NO_PAIRS, find_pairs
from mdflow.model.arrays import Ints, Reals
from mdflow.model.errors import InputError, error_context
from mdflow.model.system import HEAVIEST_HYDROGEN, WATER_MASSES, Bonded, Constraints, System
from mdflow.physics.constraints.solvers import WATER_SIDES
from mdflow.physics.geometry.molecules import spanning_forest

CHOICES = ("none", "water", "h-bonds", "all-bonds")


def find_waters(links: Ints, masses: Reals) -> Ints:
    """(water, 3): O, H, H. They are known by their masses, since every program has its own names for them."""
    trees = spanning_forest(links[(masses[links] > 0).all(axis=1)], len(masses)).trees
    members = np.flatnonzero(np.bincount(trees)[trees] == 3)
    triples = members[np.lexsort((-masses[members], trees[members]))].reshape(-1, 3).astype(np.int32)
    total, light = masses[triples].sum(axis=1), masses[triples[:, 1]] < HEAVIEST_HYDROGEN
    return triples[light & (WATER_MASSES[0] < total) & (total < WATER_MASSES[1])]


def water_sides(waters: Ints, bonded: Sequence[Bonded]) -> Reals:
    """(water, side) at rest, as `WATER_SIDES` lists them. Where no bond joins the hydrogens, the angle does."""
    bonds, angles = group_of(bonded, "harmonic_bond", "bond"), group_of(bonded, "harmonic_angle", "angle")
    first, second, across = _value_of(waters[:, WATER_SIDES], bonds.atoms, bonds.parameters[:, 0]).T
    angle = _value_of(waters[:, 1:], angles.atoms[:, ::2], angles.parameters[:, 0])
    opposite = np.sqrt(first**2 + second**2 - 2 * first * second * np.cos(angle))
    sides = np.column_stack([first, second, np.where(np.isnan(across), opposite, across)])
    if not (sound := (sides > 0).all(axis=1)).all():
        raise InputError(f"the water at atom {waters[sound.argmin(), 0]} lacks the bonds or the angle that shape it")
    return sides


def group_of(bonded: Sequence[Bonded], form: str, term: str) -> Bonded:
    return next(group for group in bonded if (group.form, group.term) == (form, term))


def _value_of(wanted: Ints, pairs: Ints, values: Reals) -> Reals:
    return np.append(values, np.nan)[find_pairs(pairs, wanted)]


def as_constraints(pairs: Ints, lengths: Reals, masses: Reals) -> Constraints:
    """Waters that SETTLE can solve are set apart."""
    waters = find_waters(pairs, masses)
    sides = _value_of(waters[:, WATER_SIDES], pairs, lengths)
    rigid = (sides[:, 0] == sides[:, 1]) & (sides[:, 2] > 0) & (sides[:, 2] < 2 * sides[:, 0])
    rigid &= masses[waters[:, 1]] == masses[waters[:, 2]]
    rest = ~np.isin(pairs[:, 0], waters[rigid])
    return Constraints(pairs[rest].astype(np.int32), lengths[rest], waters[rigid], sides[rigid, 1:])


def bond_classes(system: System) -> list[tuple[Ints, Reals]]:
    """Return the pairs and rest lengths of the waters' sides, of the bonds to hydrogen, and of all other bonds."""
    assert system.force_field
    bonded, atoms = system.force_field.bonded, system.atoms
    bonds = group_of(bonded, "harmonic_bond", "bond")
    hydrogen = np.where(atoms.atomic_numbers > 0, atoms.atomic_numbers == 1, atoms.masses < HEAVIEST_HYDROGEN)
    waters = find_waters(bonds.atoms, atoms.masses)
    to_hydrogen, elsewhere = hydrogen[bonds.atoms].any(axis=1), ~np.isin(bonds.atoms, waters).any(axis=1)
    return [
        (waters[:, WATER_SIDES].reshape(-1, 2), water_sides(waters, bonded).ravel()),
        *(
            (bonds.atoms[kept], bonds.parameters[kept, 0])
            for kept in (to_hydrogen & elsewhere, ~to_hydrogen & elsewhere)
        ),
    ]


def constrained(system: System, choice: str, path: Path) -> System:
    """Hold bonds at their rest lengths. As in the engines, what a constraint holds then has no energy."""
    assert system.force_field
    bonded, pairs, lengths = system.force_field.bonded, NO_PAIRS, np.empty(0)
    if choice != "none":
        with error_context(path):
            waters, *others = bond_classes(system)[: CHOICES.index(choice)]
        pairs, lengths = map(np.concatenate, zip(*others, waters, strict=True))
        bonds = group_of(bonded, "harmonic_bond", "bond").atoms
        # A water's bonds to its extra points are idle too.
        idle = np.concatenate([pairs, bonds[np.isin(bonds, waters[0]).any(axis=1)]])
        bonded = tuple(_unheld(group, idle) for group in bonded)
    field = replace(system.force_field, bonded=bonded)
    return replace(system, force_field=field, constraints=as_constraints(pairs, lengths, system.atoms.masses))


def _unheld(group: Bonded, pairs: Ints) -> Bonded:
    if group.form not in ("harmonic_bond", "harmonic_angle"):
        return group
    sides = WATER_SIDES[: 1 if group.form == "harmonic_bond" else 3]
    return group.only((find_pairs(pairs, group.atoms[:, sides]) < 0).any(axis=1))
