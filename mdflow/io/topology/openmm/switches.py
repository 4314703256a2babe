"""Recognise CHARMM's Lennard-Jones switches in custom forces, as CHARMM-GUI's script `omm_vfswitch.py` builds them.

The script has spelt its formula in several ways, so a force is known by its values and not by its text. Each has the
switch's range under the names `Ron` and `Roff`.
"""

import re
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from mdflow.io.topology.assembly import bonded_group, checked_indices, default_nonbonded, distinct_rows
from mdflow.io.topology.limits import check_type_count
from mdflow.io.topology.openmm.expressions import Expression, UnknownExpression
from mdflow.io.topology.openmm.records import (
    UnsupportedFeature,
    atoms_and_values,
    describe_force,
    energy_expression,
    read_records,
    strip_unit,
)
from mdflow.model.arrays import Ints, Reals
from mdflow.model.system import Bonded, LjModifier
from mdflow.physics.forcefield.lennard_jones import modified_powers

_MODIFIERS: tuple[LjModifier, ...] = "charmm-force-switch", "charmm-switch"
_RANGE = "Ron", "Roff"
_MIN_DISTANCE, _MAX_DISTANCE = 0.01, 100.0
_SAMPLES = 12
"""The number of distances at which a force is tested below its switch, and again within it."""
_TOLERANCE = 1e-9
"""The largest error of a formula, relative to the unswitched powers. It allows for rounding alone."""


class Switch(NamedTuple):
    """The modifier of a force's Lennard-Jones potential, and the distances in nm between which it acts."""

    modifier: LjModifier
    on: float
    off: float


def has_switch(force: Any) -> bool:
    """Return whether a force is a custom one between two atoms, whose expression names the range of a switch."""
    is_pairwise = type(force).__name__ in ("CustomNonbondedForce", "CustomBondForce")
    return is_pairwise and set(_RANGE) <= set(re.findall(r"\w+", energy_expression(force)))


def switched_table(force: Any) -> tuple[Ints, Reals, Switch | None]:
    """Return each atom's type, the table of c6 and c12, and the switch of a CustomNonbondedForce.

    The switch is None if no pair has any energy.
    """
    names = [force.getPerParticleParameterName(number) for number in range(force.getNumPerParticleParameters())]
    if not names or force.getNumInteractionGroups() or force.getUseSwitchingFunction():
        raise UnsupportedFeature(describe_force(force))
    distinct, types = distinct_rows(read_records(force, "Particle", len(names)))
    check_type_count(len(distinct))
    known: dict[str, Any] = {
        force.getTabulatedFunctionName(number): partial(_tabulated, force.getTabulatedFunction(number))
        for number in range(force.getNumTabulatedFunctions())
    }
    for name, values in zip(names, distinct.T, strict=True):
        known[f"{name}1"], known[f"{name}2"] = np.meshgrid(values, values, indexing="ij")
    # A pair that OpenMM still counts beyond the switch's end, directly or in its tail, must have no energy.
    cutoff = strip_unit(force.getCutoffDistance())
    table, switch = _identify(force, known, 2 * cutoff if force.getUseLongRangeCorrection() else cutoff)
    if table.ndim != 3 or not np.allclose(table, table.transpose(1, 0, 2), rtol=_TOLERANCE, atol=0):
        raise UnsupportedFeature(describe_force(force))
    if switch and cutoff < switch.off * (1 - _TOLERANCE):
        raise UnsupportedFeature(f"a CHARMM switch that ends at {switch.off:g} nm, beyond its cutoff of {cutoff:g} nm")
    return types, table, switch


def switched_one_four(force: Any, atom_count: int) -> tuple[Bonded, Switch | None]:
    """Return the 1-4 pairs of a CustomBondForce, with their plain c6 and c12, and their switch.

    The switch is None if no pair has any energy.
    """
    names = [force.getPerBondParameterName(number) for number in range(force.getNumPerBondParameters())]
    atoms, values = atoms_and_values(force, "Bond", atom_count, 2, len(names))
    if not names:
        raise UnsupportedFeature(describe_force(force))
    distinct, rows = distinct_rows(values.T)
    coefficients, switch = _identify(force, dict(zip(names, distinct.T, strict=True)), 0.0)
    c6, c12 = np.broadcast_to(coefficients, (len(distinct), 2))[rows].T
    return bonded_group("lennard_jones", "lj14", atoms, c6, c12), switch


def _tabulated(function: Any, first: Reals, second: Reals) -> Reals:
    """Look up pairs of types in a table, such as that of NBFIX."""
    if type(function).__name__ != "Discrete2DFunction":
        raise UnknownExpression
    rows, columns, values = function.getFunctionParameters()
    first_types, second_types = (
        checked_indices(types, count, "a particle's type") for types, count in ((first, rows), (second, columns))
    )
    return np.asarray(values)[first_types + rows * second_types]


def _identify(force: Any, known: dict[str, Any], reach: float) -> tuple[Reals, Switch | None]:
    """Return c6 and c12, with shape (..., 2), and the switch with which they give the force's energy.

    `known` has the parameters, as arrays of one shape. The energy must be zero from the switch's end to `reach`.
    """
    # Any other global parameter is left unknown, since a run may change it, as it does an alchemical lambda.
    for number in range(force.getNumGlobalParameters()):
        if (name := force.getGlobalParameterName(number)) in _RANGE:
            known[name] = force.getGlobalParameterDefaultValue(number)
    with suppress(UnknownExpression):
        expression = Expression(energy_expression(force))
        on, off = (expression.evaluate(known, name) for name in _RANGE)
        is_range = isinstance(on, float) and isinstance(off, float) and _MIN_DISTANCE < on < off < _MAX_DISTANCE
        for modifier in _MODIFIERS if is_range else ():
            switch = Switch(modifier, float(on), float(off))
            if (coefficients := _fit(expression, known, switch, reach)) is not None:
                return coefficients, switch if coefficients.any() else None
    raise UnsupportedFeature(describe_force(force))


def _fit(expression: Expression, known: dict[str, Any], switch: Switch, reach: float) -> Reals | None:
    """Return the c6 and c12 that give the expression's energy at two distances, if they also give it at all others."""
    modifier, on, off = switch
    settings = replace(default_nonbonded(off), lj_modifier=modifier, lj_switch=on)
    fractions = (np.arange(_SAMPLES) + 0.5) / _SAMPLES
    beyond = off + (reach - off) * fractions if reach > off * (1 + _TOLERANCE) else np.empty(0)
    distances = np.concatenate([[off / 6, off / 3], on * fractions, on + (off - on) * fractions, beyond])
    powers = modified_powers(settings, distances - on) * [-1, 1] * (distances < off)[:, None]

    energies = np.stack([expression.evaluate(known | {"r": r}) for r in distances[:2]], axis=-1)
    coefficients = energies @ np.linalg.inv(powers[:2]).T
    for r, at_r in zip(distances, powers, strict=True):
        error = np.abs(expression.evaluate(known | {"r": r}) - coefficients @ at_r)
        if not (error <= _TOLERANCE * np.abs(coefficients) @ [r**-6, r**-12]).all():
            return None
    return coefficients
