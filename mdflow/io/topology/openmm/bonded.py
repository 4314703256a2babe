"""OpenMM's bonded forces, and the custom ones that it builds from CHARMM's force fields."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mdflow.io.topology.assembly import cmap, coefficients, find_pairs, indices, terms
from mdflow.io.topology.openmm.records import Unrecognised, atoms_and_values, bare, expression, name_of, records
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
"""The spellings of k (phi - phi0)^2, and the largest phi0 for which each wraps the difference or need not."""
_ONE_FOUR = re.compile(r"(\d+\.?\d*)\*epsilon\*\(\(sigma/r\)\^12-\(sigma/r\)\^6\)")


def _plain(form: str, term: str, what: str, width: int, order: Sequence[int]) -> Callable[[Any, int], Bonded]:
    def convert(force: Any, count: int) -> Bonded:
        atoms, values = atoms_and_values(force, what, count, width, len(order))
        return terms(form, term, atoms, *values[list(order)])

    return convert


def _custom(force: Any, what: str, count: int, width: int, *names: str) -> tuple[Ints, Reals]:
    """The atoms, and the parameters of these names."""
    name = getattr(force, f"getPer{what}ParameterName")
    own = [name(index) for index in range(getattr(force, f"getNumPer{what}Parameters")())]
    atoms, values = atoms_and_values(force, what, count, width, len(own))
    if not set(names) <= set(own):
        raise Unrecognised(name_of(force))
    return atoms, values[[own.index(name) for name in names]]


def _improper(force: Any, count: int) -> Bonded:
    for pattern, farthest in _IMPROPERS.items():
        if re.fullmatch(pattern, expression(force)):
            atoms, (rest, k) = _custom(force, "Torsion", count, 4, "theta0", "k")
            if (np.abs(rest) <= farthest).all():
                return terms("harmonic_improper", "improper", atoms, rest, 2 * k)
    raise Unrecognised(name_of(force))


def _one_four(force: Any, count: int) -> Bonded:
    if not (found := _ONE_FOUR.fullmatch(expression(force))):
        raise Unrecognised(name_of(force))
    atoms, (epsilon, sigma) = _custom(force, "Bond", count, 2, "epsilon", "sigma")
    return terms("lennard_jones", "lj14", atoms, *coefficients(float(found[1]) / 4 * epsilon, sigma).T)


BONDED = {
    "HarmonicBondForce": _plain("harmonic_bond", "bond", "Bond", 2, (0, 1)),
    "HarmonicAngleForce": _plain("harmonic_angle", "angle", "Angle", 3, (0, 1)),
    "PeriodicTorsionForce": _plain("periodic_dihedral", "dihedral", "Torsion", 4, (1, 2, 0)),
    "RBTorsionForce": _plain("ryckaert_bellemans", "dihedral", "Torsion", 4, range(6)),
    "CustomTorsionForce": _improper,
    "CustomBondForce": _one_four,
}


def with_urey_bradley(groups: list[Bonded]) -> list[Bonded]:
    """A spring across an angle counts towards `angle`, unless it is a side of one too, as in a ring of three.

    There, only a force that holds nothing but such springs tells them from the bonds.
    """
    angles = np.concatenate([np.empty((0, 3), np.int32), *(group.atoms for group in groups if group.term == "angle")])
    sorted_out = [group for group in groups if group.term != "bond"]
    for group in (group for group in groups if group.term == "bond"):
        side = find_pairs(angles[:, [0, 1, 1, 2]].reshape(-1, 2), group.atoms) >= 0
        across = find_pairs(angles[:, ::2], group.atoms) >= 0
        if side.all() or not across.all():
            across &= ~side
        sorted_out += [group.only(~across), replace(group.only(across), term="angle")]
    return sorted_out


def cross_terms(forces: list[Any], count: int) -> Cmap | None:
    """OpenMM's grids start at 0, and phi runs fastest."""
    atoms, maps, grids = list[Ints](), list[Ints](), list[Reals]()
    for force in forces:
        rows = records(force, "Torsion", 9)
        atoms.append(indices(rows[:, 1:], count, "a particle of its CMAPTorsionForce"))
        maps.append(len(grids) + indices(rows[:, 0], force.getNumMaps(), "a map of its CMAPTorsionForce"))
        for size, values in map(force.getMapParameters, range(force.getNumMaps())):
            if size % 2 or (atoms[-1][:, 1:4] != atoms[-1][:, 4:7]).any():
                raise Unrecognised("CMAP on a grid of odd size, or over dihedrals that do not adjoin")
            grids.append(np.roll(np.reshape(bare(values), (size, size)).T, size // 2, axis=(0, 1)))
    return cmap(np.concatenate(atoms)[:, [0, 1, 2, 3, 7]], np.concatenate(maps), grids) if forces else None
