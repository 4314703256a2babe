"""Simulate the data of the CHARMM and OpenMM examples, with OpenMM: python -m tests.helpers.make_examples"""

import openmm
from openmm import app

from tests.helpers import toy_charmm as toy
from tests.helpers.support import DEMO

WORKFLOWS = DEMO.parent
FRAMES, STEPS_A_FRAME = 10, 100


def simulate(topology, system, positions, picoseconds, folder):
    integrator = openmm.LangevinMiddleIntegrator(300, 5, picoseconds)
    integrator.setRandomNumberSeed(1)
    simulation = app.Simulation(topology, system, integrator, openmm.Platform.getPlatformByName("Reference"))
    simulation.context.setPositions(positions)
    simulation.context.computeVirtualSites()
    simulation.minimizeEnergy(maxIterations=100)
    simulation.reporters.append(app.DCDReporter(str(folder / "traj.dcd"), STEPS_A_FRAME, enforcePeriodicBox=False))
    simulation.step(FRAMES * STEPS_A_FRAME)


def charmm_system(psf):
    """Return the OpenMM topology and System for the PSF, with the settings of the CHARMM example's workflow."""
    box = [openmm.Vec3(3, 0, 0), openmm.Vec3(0, 3, 0), openmm.Vec3(0, 0, 3)] * openmm.unit.nanometer
    settings = {"nonbondedMethod": app.PME, "nonbondedCutoff": 1.2, "ewaldErrorTolerance": 1e-5}
    system = toy.openmm_system(psf, box=box, switchDistance=1.0 * openmm.unit.nanometer, **settings)
    return app.CharmmPsfFile(str(psf), periodicBoxVectors=box).topology, system


def make_charmm(folder):
    simulate(*charmm_system(toy.write_psf(folder)), toy.positions()[0], 0.0005, folder)


def make_openmm(folder):
    force_field, box = app.ForceField("tip3p.xml"), app.Modeller(app.Topology(), [])
    box.addSolvent(force_field, boxSize=openmm.Vec3(1.5, 1.5, 1.5))
    system = force_field.createSystem(box.topology, nonbondedMethod=app.PME, nonbondedCutoff=0.7)
    (folder / "system.xml").write_text(openmm.XmlSerializer.serialize(system))
    app.PDBFile.writeFile(box.topology, box.positions, str(folder / "start.pdb"))
    simulate(box.topology, system, box.positions, 0.002, folder)


if __name__ == "__main__":
    make_charmm(WORKFLOWS / "charmm")
    make_openmm(WORKFLOWS / "openmm")
