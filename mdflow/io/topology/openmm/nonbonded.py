"""OpenMM's NonbondedForce, and the tables of Lennard-Jones coefficients that it builds for NBFIX."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from mdflow.io.topology.assembly import (
    NO_PAIRS,
    coefficients,
    distinct_rows,
    excluding,
    indices,
    listed_pairs,
    unstated,
)
from mdflow.io.topology.limits import check_types
from mdflow.io.topology.openmm.records import Unrecognised, atoms_and_values, bare, expression, name_of, records
from mdflow.model.arrays import Ints, Reals
from mdflow.model.errors import InputError
from mdflow.model.exclusions import excluded_pairs
from mdflow.model.system import Bonded, ForceField, Nonbonded

_NO_CUTOFF, _CUTOFF, _PERIODIC, _EWALD, _PME, _LJ_PME = range(6)
_TABLES = {
    "(a/r6)^2-b/r6;r6=r^6;a=acoef(type1,type2);b=bcoef(type1,type2)": 2,
    "(a/r6)^2-b/r6;r6=r2*r2*r2;r2=r^2;a=acoef(type1,type2);b=bcoef(type1,type2)": 2,
    "acoef(type1,type2)/r^12-bcoef(type1,type2)/r^6": 1,
}
"""The power of `acoef` that gives c12."""


def nonbonded_field(system: Any, forces: list[Any]) -> ForceField:
    """The charges, the Lennard-Jones table, the exclusions and the 1-4 pairs."""
    count = system.getNumParticles()
    plain = [force for force in forces if type(force).__name__ == "NonbondedForce"]
    custom = [force for force in forces if type(force).__name__ != "NonbondedForce"]
    if any(force.getNumParticles() != count for force in forces):
        raise InputError(f"is damaged: a nonbonded force does not have its {count} particles")
    parts = [_tabulated(force) for force in custom]
    exclusions = [_excluded(force, count) for force in custom]
    if len(plain) > 1:
        raise Unrecognised("more than one NonbondedForce")
    charges, bonded, with_lj = np.zeros(count), tuple[Bonded, ...](), custom
    if plain:
        charges, sigma, epsilon = np.ascontiguousarray(records(plain[0], "Particle", 3).T)
        pairs, (products, sigma14, epsilon14) = atoms_and_values(plain[0], "Exception", count, 2, 3)
        bonded = listed_pairs(pairs, products, coefficients(epsilon14, sigma14))
        parts.append(_mixed(sigma * (epsilon != 0), epsilon))
        exclusions.append(pairs)
        with_lj = custom + plain if epsilon.any() or not custom else custom

    excluded, *others = (excluding(listed, count) for listed in exclusions or [NO_PAIRS])
    if not all(np.array_equal(excluded_pairs(np, other), excluded_pairs(np, excluded)) for other in others):
        raise Unrecognised("nonbonded forces that exclude different pairs")
    types, table = _added(parts, count)
    return ForceField(charges, types, table, excluded, _settings(system, plain, with_lj), bonded)


def _excluded(force: Any, count: int) -> Ints:
    pairs = [force.getExclusionParticles(index) for index in range(force.getNumExclusions())]
    return indices(np.reshape(pairs, (-1, 2)), count, "an excluded particle")


def _mixed(sigma: Reals, epsilon: Reals) -> tuple[Ints, Reals]:
    distinct, types = distinct_rows(np.column_stack([sigma, epsilon]))
    check_types(len(distinct))
    sigma, epsilon = distinct.T
    return types, coefficients(np.sqrt(np.outer(epsilon, epsilon)), np.add.outer(sigma, sigma) / 2)


def _tabulated(force: Any) -> tuple[Ints, Reals]:
    if "ccoef" in expression(force):
        raise Unrecognised("the 12-6-4 Lennard-Jones potential")
    numbers = range(force.getNumTabulatedFunctions())
    functions = {force.getTabulatedFunctionName(number): force.getTabulatedFunction(number) for number in numbers}
    names = [force.getPerParticleParameterName(number) for number in range(force.getNumPerParticleParameters())]
    discrete = all(type(functions.get(name)).__name__ == "Discrete2DFunction" for name in ("acoef", "bcoef"))
    if expression(force) not in _TABLES or names != ["type"] or not discrete or force.getNumInteractionGroups():
        raise Unrecognised(name_of(force))
    (rows, columns, a), (*shape, b) = (functions[name].getFunctionParameters() for name in ("acoef", "bcoef"))
    if shape != [columns, rows] or rows != columns:
        raise Unrecognised(f"{name_of(force)}, on tables that are not square")
    table = np.stack([b, np.power(a, _TABLES[expression(force)])], axis=-1).reshape(rows, rows, 2)
    if not np.allclose(table, table.transpose(1, 0, 2), rtol=1e-9, atol=0):
        raise Unrecognised(f"{name_of(force)}, on tables that are not symmetric")
    return indices(records(force, "Particle", 1)[:, 0], rows, "a particle's type"), table


def _added(parts: list[tuple[Ints, Reals]], count: int) -> tuple[Ints, Reals]:
    """One table for the sum of several, each with its own types."""
    columns = np.column_stack([np.zeros(count, int), *(types for types, _ in parts)])
    distinct, types = distinct_rows(columns)
    check_types(len(distinct))
    table = np.zeros((len(distinct), len(distinct), 2))
    for own, (_, part) in zip(distinct.T[1:], parts, strict=True):
        table += part[np.ix_(own, own)]
    return types, table


def _settings(system: Any, plain: list[Any], with_lj: list[Any]) -> Nonbonded:
    forces, settings = plain + with_lj, unstated(math.inf)
    ranges = {min(force.getNonbondedMethod(), _PERIODIC) for force in forces} or {_NO_CUTOFF}
    if len(ranges) > 1:
        raise Unrecognised("nonbonded forces with different methods")
    if plain:
        _refuse_variants(plain[0])
    if ranges == {_NO_CUTOFF}:
        return replace(settings, method="none")
    if len(shapes := {_lj_shape(force) for force in with_lj}) > 1:
        raise Unrecognised("Lennard-Jones forces that differ in their cutoff, switch or dispersion correction")
    cutoff, switch, tail = shapes.pop()
    settings = replace(
        settings,
        method="cutoff",
        cutoff=bare(forces[0].getCutoffDistance()),
        lj_cutoff=cutoff,
        lj_modifier="none" if switch is None else "potential-switch",
        lj_switch=math.nan if switch is None else switch,
        dispersion=settings.usual_dispersion if tail and ranges == {_PERIODIC} else None,
        periodic=ranges == {_PERIODIC},
    )
    return _electrostatics(system, plain[0], settings) if plain else settings


def _refuse_variants(force: Any) -> None:
    variants = {
        "plain Ewald": force.getNonbondedMethod() == _EWALD,
        "LJPME": force.getNonbondedMethod() == _LJ_PME,
        "parameter offsets": force.getNumParticleParameterOffsets() + force.getNumExceptionParameterOffsets(),
        "no direct space": not force.getIncludeDirectSpace(),
    }
    if found := [name for name, present in variants.items() if present]:
        raise Unrecognised(f"a NonbondedForce with {' and '.join(found)}")


def _lj_shape(force: Any) -> tuple[float, float | None, bool]:
    tail = getattr(force, "getUseDispersionCorrection", None) or force.getUseLongRangeCorrection
    switch = bare(force.getSwitchingDistance()) if force.getUseSwitchingFunction() else None
    return bare(force.getCutoffDistance()), switch, tail()


def _electrostatics(system: Any, force: Any, settings: Nonbonded) -> Nonbonded:
    """Where the file gives only a tolerance, alpha and the grid are those that OpenMM derives from it."""
    settings = replace(settings, epsilon_rf=force.getReactionFieldDielectric())
    if force.getNonbondedMethod() != _PME:
        return replace(settings, method="reaction-field")
    alpha, *grid = map(bare, force.getPMEParameters())
    if not alpha:
        tolerance = force.getEwaldErrorTolerance()
        edges = np.diagonal([bare(row) for row in system.getDefaultPeriodicBoxVectors()])
        if not (0 < tolerance < 0.5 and settings.cutoff > 0 and np.isfinite(edges).all()):
            raise InputError("has an Ewald error tolerance, a cutoff or a box that is out of range")
        alpha = math.sqrt(-math.log(2 * tolerance)) / settings.cutoff
        settings, grid = replace(settings, pme_points=tuple(2 * edges / (3 * tolerance**0.2))), [0, 0, 0]
    return replace(settings, method="pme", ewald_rtol=math.erfc(alpha * settings.cutoff), pme_grid=tuple(grid))
