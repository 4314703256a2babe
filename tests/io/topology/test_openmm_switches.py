"""CHARMM's switches in the custom forces that CHARMM-GUI's scripts add to a System, against OpenMM itself."""

import numpy as np
import openmm
import pytest
from openmm import app

from mdflow import InputError
from tests.helpers import toy_charmm as toy
from tests.helpers.peers import assert_agrees, evaluated, term
from tests.io.topology.test_openmm import BOX, POSITIONS, changed, fluid, saved

ON, OFF = 0.27, 0.9
"""The range of the switch, in nm. It starts early, so that it acts on 1-4 pairs."""
_PARTS = """; inner = a * (r^-12 - (Ron * Roff)^-6) - b * (1 / r^6 - 1 / (Ron * Roff)^3)
    ; outer = a * Roff^6 / (Roff^6 - Ron^6) * (r^-6 - Roff^-6)^2 - b * Roff^3 / (Roff^3 - Ron^3) * (r^-3 - Roff^-3)^2"""
FORMULAS = {
    "steps": "step(Ron - r) * inner + step(r - Ron) * (step(Roff - r) - step(Ron - r)) * outer" + _PARTS,
    "select": "select(step(r - Ron), outer, inner)" + _PARTS,
    "potential": "(a / r^12 - b / r^6) * (Roff^2 - x)^2 * (Roff^2 + 2 * x - 3 * Ron^2) / (Roff^2 - Ron^2)^3"
    "; x = max(r, Ron)^2",
}
"""The force switch in the two ways that the scripts have had, and the potential switch."""
FROM_SIGMA = "; a = 4 * epsilon * sigma^12; b = 4 * epsilon * sigma^6"


def with_switch(system, formula, one_four=True, on_14=ON):
    """Move all Lennard-Jones terms of a System into custom forces, in the way of the scripts."""
    forces = {type(force).__name__: force for force in system.getForces()}
    builtin, ends = forces["NonbondedForce"], f"; Ron = {ON:f}; Roff = {OFF:f};"
    pairs = openmm.CustomNonbondedForce(
        f"{formula}{FROM_SIGMA}; sigma = sigma1 + sigma2; epsilon = epsilon1 * epsilon2{ends}"
    )
    listed = openmm.CustomBondForce(f"{formula}{FROM_SIGMA}; Ron = {on_14:f}; Roff = {OFF:f}")
    for name in "sigma", "epsilon":
        pairs.addPerParticleParameter(name)
        listed.addPerBondParameter(name)
    pairs.setNonbondedMethod(pairs.CutoffPeriodic)
    pairs.setCutoffDistance(builtin.getCutoffDistance())
    for atom in range(builtin.getNumParticles()):
        charge, sigma, epsilon = builtin.getParticleParameters(atom)
        builtin.setParticleParameters(atom, charge, 0, 0)
        pairs.addParticle([sigma._value / 2, epsilon._value**0.5])
    for number in range(builtin.getNumExceptions()):
        first, second, product, sigma, epsilon = builtin.getExceptionParameters(number)
        pairs.addExclusion(first, second)
        if one_four:
            builtin.setExceptionParameters(number, first, second, product, 0, 0)
            listed.addBond(first, second, [sigma, epsilon])
    if nbfix := forces.get("CustomNonbondedForce"):
        nbfix.setEnergyFunction(f"{formula}; a = acoef(type1, type2)^2; b = bcoef(type1, type2){ends}")
        nbfix.setUseLongRangeCorrection(False)
    system.addForce(pairs)
    system.addForce(listed)
    return system


@pytest.mark.parametrize("formula", FORMULAS)
def test_without_nbfix(formula, device, tmp_path):
    system = with_switch(fluid(), FORMULAS[formula])
    values = evaluated(saved(system, tmp_path), POSITIONS, BOX, device)
    assert_agrees(values, system, POSITIONS, BOX, atol=1e-6)
    assert term(values, "lj14").all()


@pytest.mark.parametrize(
    ("formula", "modifier"),
    [("steps", "charmm-force-switch"), ("select", "charmm-force-switch"), ("potential", "charmm-switch")],
)
def test_with_nbfix_and_as_the_psf_gives_it(formula, modifier, device, tmp_path):
    psf = toy.write_psf(tmp_path)
    system = toy.openmm_system(psf, box=BOX, nonbondedMethod=app.PME, nonbondedCutoff=OFF)
    assert any(isinstance(force, openmm.CustomNonbondedForce) for force in system.getForces())
    values = evaluated(saved(with_switch(system, FORMULAS[formula]), tmp_path), toy.positions(), BOX, device)
    assert_agrees(values, system, toy.positions(), BOX)
    keys = {"method": "pme", "cutoff": OFF, "lj_modifier": modifier, "lj_switch": ON}
    from_psf = evaluated(psf, toy.positions(), BOX, device, parameter_files=toy.FILES, nonbonded=keys)
    for name in "lj_sr", "lj14":
        np.testing.assert_allclose(term(from_psf, name), term(values, name), rtol=1e-9)


def test_a_longer_cutoff_and_a_tail_add_nothing_to_a_switch_that_ends(tmp_path):
    system = fluid()
    system.getForce(0).setCutoffDistance(1.0)
    with_switch(system, FORMULAS["steps"]).getForce(1).setUseLongRangeCorrection(True)
    assert_agrees(evaluated(saved(system, tmp_path), POSITIONS, BOX), system, POSITIONS, BOX, atol=1e-6)


def edited(formula, method, *arguments):
    system = with_switch(fluid(), formula)
    changed(system.getForce(1), method, *arguments)
    return system


SELECT = FORMULAS["select"]
REFUSED = {
    "plain 1-4 pairs": (lambda: with_switch(fluid(), SELECT, one_four=False), "not the same for all"),
    "two ranges": (lambda: with_switch(fluid(), SELECT, on_14=0.5), "not the same for all"),
    "another formula": (lambda: with_switch(fluid(), SELECT.replace("outer, inner", "0, inner")), "with the energy"),
    "a further term": (lambda: with_switch(fluid(), f"1e-4 / r + {SELECT}"), "with the energy"),
    "an unknown function": (lambda: with_switch(fluid(), f"erf(r) * {SELECT}"), "with the energy"),
    "a lambda": (lambda: edited(f"scale * {SELECT}", "addGlobalParameter", "scale", 1), "with the energy"),
    "energy beyond its end": (lambda: edited(SELECT, "setCutoffDistance", 1.0), "with the energy"),
    "a tail without an end": (lambda: edited(SELECT, "setUseLongRangeCorrection", True), "with the energy"),
    "a second switch": (lambda: edited(SELECT, "setUseSwitchingFunction", True), "with the energy"),
    "an early cutoff": (lambda: edited(SELECT, "setCutoffDistance", 0.8), "beyond its cutoff"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_anything_else_is_refused(case, tmp_path):
    build, cause = REFUSED[case]
    with pytest.raises(InputError, match=rf"system\.xml: uses .*{cause}"):
        evaluated(saved(build(), tmp_path), POSITIONS, BOX)
