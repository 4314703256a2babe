"""Compare mdflow's results with those of OpenMM's Reference platform."""

import tomllib

import numpy as np

from mdflow.model.forms import TERMS
from tests.helpers.support import boxes_for, results_of, write_trr

NO_BOX = np.zeros((3, 3))


def workflow_in(folder, **keys):
    """Return the workflow.toml in `folder` as a mapping, updated by `keys`. A table is merged into the file's own."""
    tables = tomllib.loads((folder / "workflow.toml").read_text())
    tables |= {key: folder / tables[key] for key in ("topology", "trajectory")}
    return tables | {
        key: tables.get(key, {}) | value if isinstance(value, dict) else value for key, value in keys.items()
    }


def term(values, *names):
    """Return the sum of the named energy terms for each frame."""
    return values["energy"][:, [TERMS.index(name) for name in names]].sum(axis=1)


def evaluated(topology, positions, box, device="cpu", precision="double", **keys):
    """Return mdflow's energies, virials and forces for these frames, which are written beside the topology."""
    trajectory = write_trr(topology.parent / "frames.trr", positions, box, real=">f8")
    workflow = {"topology": topology, "trajectory": trajectory, "energy": {}, "virial": {}, "forces": {}} | keys
    return results_of(workflow, device, precision).values


def in_openmm(system, positions, box, groups=-1):
    """Return OpenMM's energies and forces. Virtual sites are rebuilt, and their forces are set to zero."""
    import openmm

    context = openmm.Context(system, openmm.VerletIntegrator(1), openmm.Platform.getPlatformByName("Reference"))
    real, energies, forces = [[not system.isVirtualSite(atom)] for atom in range(system.getNumParticles())], [], []
    for frame, cell in zip(positions, boxes_for(positions, box), strict=True):
        if cell.any():
            context.setPeriodicBoxVectors(*cell)
        context.setPositions(frame)
        context.computeVirtualSites()
        state = context.getState(getEnergy=True, getForces=True, groups=groups)
        energies.append(state.getPotentialEnergy()._value)
        forces.append(state.getForces(asNumpy=True)._value * real)
    return np.array(energies), np.array(forces)


def assert_agrees(values, system, positions, box, atol=1e-4):
    """Assert that mdflow's potential and forces agree with OpenMM's, within 10 and 100 times `atol`.

    The default allows for OpenMM's pi of seven digits in impropers, and its Coulomb constant of ten.
    """
    energies, forces = in_openmm(system, positions, box)
    np.testing.assert_allclose(values["potential"], energies, rtol=0, atol=10 * atol)
    np.testing.assert_allclose(values["forces"], forces, rtol=0, atol=100 * atol)
