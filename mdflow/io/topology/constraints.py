"""Build `Constraints` for topologies that list them as plain pairs, or leave them to the workflow."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from mdflow.io.topology.assembly import NO_PAIRS, find_pairs
from mdflow.model.arrays import Ints, Reals
from mdflow.model.errors import InputError, error_context
from mdflow.model.system import MAX_HYDROGEN_MASS, WATER_MASSES, Bonded, Constraints, System
from mdflow.physics.constraints.solvers import WATER_SIDES
from mdflow.physics.geometry.molecules import spanning_forest

CONSTRAINT_CHOICES = ("none", "water", "h-bonds", "all-bonds")
"""The values of `input.constraints`. Each constrains one more of the `bond_classes` than the one before it."""


def find_waters(links: Ints, masses: Reals) -> Ints:
    """Return the atoms O, H, H of each water, with shape (water, 3), given the bonded pairs `links`.

    Waters are recognised by their masses, since every program has its own names for them.
    """
    molecules = spanning_forest(links[(masses[links] > 0).all(axis=1)], len(masses)).trees
    members = np.flatnonzero(np.bincount(molecules)[molecules] == 3)
    triples = members[np.lexsort((-masses[members], molecules[members]))].reshape(-1, 3).astype(np.int32)
    total = masses[triples].sum(axis=1)
    light = masses[triples[:, 1]] < MAX_HYDROGEN_MASS
    return triples[light & (WATER_MASSES[0] < total) & (total < WATER_MASSES[1])]


def water_sides(waters: Ints, bonded: Sequence[Bonded]) -> Reals:
    """Return the rest lengths of each water's sides in nm, with shape (water, side), in the order of `WATER_SIDES`.

    Where no bond joins the hydrogens, their distance follows from the angle.
    """
    bonds, angles = find_group(bonded, "harmonic_bond", "bond"), find_group(bonded, "harmonic_angle", "angle")
    first, second, h_h = _pair_values(waters[:, WATER_SIDES], bonds.atoms, bonds.parameters[:, 0]).T
    angle = _pair_values(waters[:, 1:], angles.atoms[:, ::2], angles.parameters[:, 0])
    opposite = np.sqrt(first**2 + second**2 - 2 * first * second * np.cos(angle))
    sides = np.column_stack([first, second, np.where(np.isnan(h_h), opposite, h_h)])
    if not (valid := (sides > 0).all(axis=1)).all():
        raise InputError(f"the water at atom {waters[valid.argmin(), 0]} lacks the bonds or the angle that shape it")
    return sides


def find_group(bonded: Sequence[Bonded], form: str, term: str) -> Bonded:
    """Return the first bonded group with this form and term, which must exist."""
    return next(group for group in bonded if (group.form, group.term) == (form, term))


def _pair_values(wanted: Ints, pairs: Ints, values: Reals) -> Reals:
    """Return the value of each `wanted` pair, or NaN where it is not among `pairs`."""
    return np.append(values, np.nan)[find_pairs(pairs, wanted)]


def build_constraints(pairs: Ints, lengths: Reals, masses: Reals) -> Constraints:
    """Build `Constraints` from pairs and their lengths in nm, setting apart the waters that SETTLE can solve."""
    waters = find_waters(pairs, masses)
    sides = _pair_values(waters[:, WATER_SIDES], pairs, lengths)
    rigid = (sides[:, 0] == sides[:, 1]) & (sides[:, 2] > 0) & (sides[:, 2] < 2 * sides[:, 0])
    rigid &= masses[waters[:, 1]] == masses[waters[:, 2]]
    rest = ~np.isin(pairs[:, 0], waters[rigid])
    return Constraints(pairs[rest].astype(np.int32), lengths[rest], waters[rigid], sides[rigid, 1:])


def bond_classes(system: System) -> list[tuple[Ints, Reals]]:
    """Return the pairs and rest lengths of the waters' sides, of the bonds to hydrogen, and of all other bonds."""
    assert system.force_field
    bonded, atoms = system.force_field.bonded, system.atoms
    bonds = find_group(bonded, "harmonic_bond", "bond")
    hydrogen = np.where(atoms.atomic_numbers > 0, atoms.atomic_numbers == 1, atoms.masses < MAX_HYDROGEN_MASS)
    waters = find_waters(bonds.atoms, atoms.masses)
    to_hydrogen = hydrogen[bonds.atoms].any(axis=1)
    not_water = ~np.isin(bonds.atoms, waters).any(axis=1)
    return [
        (waters[:, WATER_SIDES].reshape(-1, 2), water_sides(waters, bonded).ravel()),
        *(
            (bonds.atoms[kept], bonds.parameters[kept, 0])
            for kept in (to_hydrogen & not_water, ~to_hydrogen & not_water)
        ),
    ]


def apply_constraints(system: System, choice: str, path: Path) -> System:
    """Return the system with the bonds that `choice` names constrained to their rest lengths.

    As in the engines, constrained bonds and fully constrained angles then have no energy. `path` is for error messages.
    """
    assert system.force_field
    bonded = system.force_field.bonded
    pairs, lengths = NO_PAIRS, np.empty(0)
    if choice != "none":
        with error_context(path):
            waters, *others = bond_classes(system)[: CONSTRAINT_CHOICES.index(choice)]
        pairs, lengths = map(np.concatenate, zip(*others, waters, strict=True))
        bonds = find_group(bonded, "harmonic_bond", "bond").atoms
        # A water's bonds to its extra points have no energy either.
        fixed_pairs = np.concatenate([pairs, bonds[np.isin(bonds, waters[0]).any(axis=1)]])
        bonded = tuple(_without_constrained(group, fixed_pairs) for group in bonded)
    field = replace(system.force_field, bonded=bonded)
    return replace(system, force_field=field, constraints=build_constraints(pairs, lengths, system.atoms.masses))


def _without_constrained(group: Bonded, pairs: Ints) -> Bonded:
    """Return the group without the harmonic bonds in `pairs`, and without the angles whose three sides are in it."""
    if group.form not in ("harmonic_bond", "harmonic_angle"):
        return group
    sides = WATER_SIDES[: 1 if group.form == "harmonic_bond" else 3]
    return group.only((find_pairs(pairs, group.atoms[:, sides]) < 0).any(axis=1))
