"""Folders such as a run of Amber or of NAMD leaves behind."""

import shutil

import numpy as np

import mdflow
from tests.helpers import toy_charmm as toy
from tests.helpers.peers import in_openmm
from tests.helpers.support import DATA, ROOT

NAMD_TITLES = "BOND ANGLE DIHED IMPRP ELECT VDW BOUNDARY MISC KINETIC TOTAL TEMP POTENTIAL TOTAL3 TEMPAVG"
_FORCE_GROUPS = {0}, {1, 3}, {2, 5}, {4}
_ON, _OFF = 1.0, 1.2


def fill_amber_folder(folder):
    """Copy a run of sander into the folder."""
    shutil.copy(DATA / "amber" / "opc" / "system.prmtop", folder)
    for name in "prod.in", "prod.out", "prod.nc", "rerun.out":
        shutil.copy(DATA / "mdout" / name, folder)


def fill_namd_folder(folder, *, log=True):
    """Put the toy system into the folder, under CHARMM-GUI's names.

    NAMD itself may not be redistributed, so the frames and the log's energies are OpenMM's.
    """
    (folder / "toppar").mkdir()
    for path in toy.FILES:
        shutil.copy(path, folder / "toppar")
    (folder / "toppar.str").write_text("toppar/toy.prm\ntoppar/solvent.str\n")
    psf = shutil.copy(ROOT / "workflows" / "charmm" / "toy.psf", folder / "step3_input.psf")
    dcd = shutil.copy(ROOT / "workflows" / "charmm" / "traj.dcd", folder / "step5_production.dcd")
    shutil.copy(DATA / "charmm" / "production.inp", folder / "step5_production.inp")
    if log:
        frames = mdflow.open_trajectory(psf, dcd, precision="double").compute()
        energies = _namd_terms(psf, frames.positions.values, frames.box.values)
        (folder / "step5_production.log").write_text(_log_text(energies / 4.184))


def _force_switched(n):
    """Return OpenMM's expression for what CHARMM's force switch makes of r^-n."""
    half = n // 2
    outer = f"(r^-{half} - {_OFF**-half})^2 * {_OFF**half / (_OFF**half - _ON**half)}"
    return f"select(step(r - {_ON}), {outer}, r^-{n} - {(_ON * _OFF) ** -half})"


def _namd_terms(psf, positions, box):
    """Return the first six of NAMD's energies for each frame, in kJ/mol, with the settings of production.inp."""
    import openmm
    from openmm import app

    system = toy.openmm_system(psf, box=box[0] * openmm.unit.nanometer, nonbondedMethod=app.PME, nonbondedCutoff=_OFF)
    forces = {type(force): force for force in system.getForces()}
    coulomb, pairs = forces[openmm.NonbondedForce], forces[openmm.CustomNonbondedForce]
    coulomb.setEwaldErrorTolerance(1e-6)
    coulomb.setUseDispersionCorrection(False)
    switched = f"a * {_force_switched(12)} - b * {_force_switched(6)}"
    pairs.setEnergyFunction(f"{switched}; a = acoef(type1, type2)^2; b = bcoef(type1, type2)")
    pairs.setUseLongRangeCorrection(False)
    one_four = openmm.CustomBondForce(switched)
    for name in "ab":
        one_four.addPerBondParameter(name)
    for index in range(coulomb.getNumExceptions()):
        i, j, product, sigma, epsilon = coulomb.getExceptionParameters(index)
        one_four.addBond(i, j, [4 * epsilon._value * sigma._value**n for n in (12, 6)])
        coulomb.setExceptionParameters(index, i, j, product, sigma, 0)
    system.addForce(one_four)
    for force, group in (coulomb, 10), (pairs, 11), (one_four, 11):
        force.setForceGroup(group)
    return np.column_stack([in_openmm(system, positions, box, groups)[0] for groups in (*_FORCE_GROUPS, {10}, {11})])


def _log_text(energies):
    lines = [
        "Charm++> Running in Multicore mode",
        "Info: NAMD 3.0 for Linux-x86_64-multicore",
        "Info: TIMESTEP               0.5",
        "Info: DCD FREQUENCY          100",
        "Info: DCD FIRST STEP         100",
        "ETITLE:      TS" + "".join(f"{title:>15}" for title in NAMD_TITLES.split()) + "\n",
    ]
    for frame, terms in enumerate(energies, 1):
        values = *terms, 0, 0, 20, terms.sum() + 20, 300, terms.sum(), terms.sum() + 20, 300
        lines.append(f"ENERGY: {100 * frame:7}" + "".join(f" {value:14.4f}" for value in values) + "\n")
    return "\n".join(lines) + "\n"
