"""Convert OpenMM's bonded forces, and the custom ones that it builds from CHARMM's force fields."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mdflow.io.topology.assembly import bonded_group, build_cmap, checked_indices, find_pairs, lj_coefficients
from mdflow.io.topology.openmm.records import (
    UnsupportedFeature,
    atoms_and_values,
    describe_force,
    energy_expression,
    read_records,
    strip_unit,
)
from mdflow.model.arrays import Ints, Reals
from mdflow.model.system import Bonded, Cmap

_PI = r"3\.14159\d*"
_IMPROPERS = {
    rf"k\*min\(dtheta,2\*pi-dtheta\)\^2;dtheta=abs\(theta-theta0\);pi={_PI}": 3.1416,
    rf"k\*min\(dtheta,2\*{_PI}-dtheta\)\^2;dtheta=abs\(theta-theta0\)": 3.1416,
    rf"k\*dtheta_torus\^2;dtheta_torus=dtheta-floor\(dtheta/\(2\*pi\)\+0\.5\)\*\(2\*pi\);"
    rf"dtheta=theta-theta0;pi={_PI}": np.inf,
    r"k\*\(theta-theta0\)\^2": np.pi / 2,
}
"""Patterns for the energy k (phi - phi0)^2, each with the largest |phi0| for which it equals mdflow's improper.

That improper wraps the difference of the angles, which not every pattern does.
"""
_ONE_FOUR = re.compile(r"(\d+\.?\d*)\*epsilon\*\(\(sigma/r\)\^12-\(sigma/r\)\^6\)")


def _builtin_converter(
    form: str, term: str, record: str, width: int, order: Sequence[int]
) -> Callable[[Any, int], Bonded]:
    """Return a converter for a built-in force whose terms have `width` atoms.

    `record` is the noun in OpenMM's getters, such as "Bond". `order` picks OpenMM's parameters in the order of the
    form.
    """

    def convert(force: Any, atom_count: int) -> Bonded:
        atoms, values = atoms_and_values(force, record, atom_count, width, len(order))
        return bonded_group(form, term, atoms, *values[list(order)])

    return convert


def _custom_parameters(force: Any, record: str, atom_count: int, width: int, *names: str) -> tuple[Ints, Reals]:
    """Return a custom force's atoms, with shape (term, width), and the named parameters, with shape (name, term)."""
    get_name = getattr(force, f"getPer{record}ParameterName")
    available = [get_name(index) for index in range(getattr(force, f"getNumPer{record}Parameters")())]
    atoms, values = atoms_and_values(force, record, atom_count, width, len(available))
    if not set(names) <= set(available):
        raise UnsupportedFeature(describe_force(force))
    return atoms, values[[available.index(get_name) for get_name in names]]


def _improper(force: Any, atom_count: int) -> Bonded:
    for pattern, max_rest_angle in _IMPROPERS.items():
        if re.fullmatch(pattern, energy_expression(force)):
            atoms, (rest, k) = _custom_parameters(force, "Torsion", atom_count, 4, "theta0", "k")
            if (np.abs(rest) <= max_rest_angle).all():
                return bonded_group("harmonic_improper", "improper", atoms, rest, 2 * k)
    raise UnsupportedFeature(describe_force(force))


def _one_four(force: Any, atom_count: int) -> Bonded:
    if not (match := _ONE_FOUR.fullmatch(energy_expression(force))):
        raise UnsupportedFeature(describe_force(force))
    atoms, (epsilon, sigma) = _custom_parameters(force, "Bond", atom_count, 2, "epsilon", "sigma")
    return bonded_group("lennard_jones", "lj14", atoms, *lj_coefficients(float(match[1]) / 4 * epsilon, sigma).T)


BONDED_CONVERTERS = {
    "HarmonicBondForce": _builtin_converter("harmonic_bond", "bond", "Bond", 2, (0, 1)),
    "HarmonicAngleForce": _builtin_converter("harmonic_angle", "angle", "Angle", 3, (0, 1)),
    "PeriodicTorsionForce": _builtin_converter("periodic_dihedral", "dihedral", "Torsion", 4, (1, 2, 0)),
    "RBTorsionForce": _builtin_converter("ryckaert_bellemans", "dihedral", "Torsion", 4, range(6)),
    "CustomTorsionForce": _improper,
    "CustomBondForce": _one_four,
}
"""The converter for each class of force. It takes the force and the number of atoms in the system."""


def separate_urey_bradley(groups: list[Bonded]) -> list[Bonded]:
    """Move the harmonic bonds that join the two ends of an angle (Urey-Bradley terms) to the term `angle`.

    A bond that is also a side of an angle, as in a ring of three, is ambiguous. It is moved only if every bond of its
    force joins the ends of an angle, and not all are sides.
    """
    angles = np.concatenate([np.empty((0, 3), np.int32), *(group.atoms for group in groups if group.term == "angle")])
    regrouped = [group for group in groups if group.term != "bond"]
    for group in (group for group in groups if group.term == "bond"):
        side = find_pairs(angles[:, [0, 1, 1, 2]].reshape(-1, 2), group.atoms) >= 0
        across = find_pairs(angles[:, ::2], group.atoms) >= 0
        if side.all() or not across.all():
            across &= ~side
        regrouped += [group.only(~across), replace(group.only(across), term="angle")]
    return regrouped


def cmap_terms(forces: list[Any], atom_count: int) -> Cmap | None:
    """Convert the CMAPTorsionForces, or return None if they have no terms.

    OpenMM's grids start at 0, and phi runs fastest.
    """
    atoms, maps, grids = list[Ints](), list[Ints](), list[Reals]()
    for force in forces:
        rows = read_records(force, "Torsion", 9)
        atoms.append(checked_indices(rows[:, 1:], atom_count, "a particle of its CMAPTorsionForce"))
        maps.append(len(grids) + checked_indices(rows[:, 0], force.getNumMaps(), "a map of its CMAPTorsionForce"))
        for size, values in map(force.getMapParameters, range(force.getNumMaps())):
            if size % 2 or (atoms[-1][:, 1:4] != atoms[-1][:, 4:7]).any():
                raise UnsupportedFeature("CMAP on a grid of odd size, or over dihedrals that do not adjoin")
            grids.append(np.roll(np.reshape(strip_unit(values), (size, size)).T, size // 2, axis=(0, 1)))
    return build_cmap(np.concatenate(atoms)[:, [0, 1, 2, 3, 7]], np.concatenate(maps), grids) if forces else None
