"""Compute each frame's potential energy in kJ/mol, with the loop that a user of OpenMM would write."""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import openmm
from openmm_system import read_system

from mdflow.io.trajectory.index import FrameSelection, index_frames
from mdflow.io.trajectory.read import read_frames
from mdflow.model.errors import InputError
from mdflow.model.frames import InputFile

PLATFORMS = {"gpu": ("CUDA", {"Precision": "mixed"}), "cpu": ("CPU", {})}


def reduced(box: np.ndarray) -> list[openmm.Vec3]:
    """Return the box in OpenMM's reduced form: no skew beyond half an edge, which a rounded dodecahedron exceeds."""
    box = box.copy()
    for row, column in ((2, 1), (2, 0), (1, 0)):
        box[row] -= box[column] * np.round(box[row, column] / box[column, column])
    return [openmm.Vec3(*row) for row in box.tolist()]


def potentials(tpr: Path, xtc: Path, device: str) -> Iterator[float]:
    system, (platform, properties) = read_system(tpr), PLATFORMS[device]
    atoms = system.getNumParticles()
    # OpenMM's own reader would hold the whole trajectory in memory.
    index = index_frames((InputFile(str(xtc), xtc),), atoms, FrameSelection(), print)
    system.setDefaultPeriodicBoxVectors(*reduced(read_frames(index[:1], atoms).box[0]))
    integrator = openmm.VerletIntegrator(0.001)
    context = openmm.Context(system, integrator, openmm.Platform.getPlatformByName(platform), properties)
    for number in range(len(index)):
        frame = read_frames(index[number : number + 1], atoms)
        context.setPeriodicBoxVectors(*reduced(frame.box[0]))
        context.setPositions(frame.positions[0].astype(np.float64))
        yield context.getState(getEnergy=True).getPotentialEnergy().value_in_unit(openmm.unit.kilojoule_per_mole)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tpr", type=Path)
    parser.add_argument("xtc", type=Path)
    parser.add_argument("output", type=Path, help="a text file with a line for each frame")
    parser.add_argument("--device", choices=PLATFORMS, default="gpu", help="default: gpu")
    arguments = parser.parse_args()
    try:
        np.savetxt(arguments.output, list(potentials(arguments.tpr, arguments.xtc, arguments.device)))
    except openmm.OpenMMException as error:
        sys.exit("\n".join([f"error: {error}", *openmm.Platform.getPluginLoadFailures()]))
    except (InputError, OSError, ValueError) as error:
        sys.exit(f"error: {error}")
