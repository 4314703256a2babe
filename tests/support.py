"""Shorthands that the tests share."""

import itertools
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np

from mdflow.backends.protocol import open_backend
from mdflow.io.trajectory.index import FrameChoice, index_frames
from mdflow.io.trajectory.read import read_frames
from mdflow.model.frames import Frames, Source
from mdflow.model.sums import Wanted
from mdflow.model.system import Exclusions, ForceField, Nonbonded
from mdflow.physics.force_field import Evaluator, plan_hamiltonian

DATA = Path(__file__).parent / "data"
DEMO = Path(__file__).parents[1] / "workflows" / "demo"
DEMO_ATOMS = 2177

SKEWED = np.array([[2.4, 0, 0], [0.9, 2.3, 0], [-1.1, 1.0, 2.2]])
EVERYTHING = Wanted(virial=True, forces=True)


def nonbonded(**changes):
    plain = {
        "method": "cutoff",
        "cutoff": 0.9,
        "lj_cutoff": 0.9,
        "lj_modifier": "none",
        "lj_switch": 0.6,
        "coulomb_modifier": "none",
        "dispersion": None,
        "epsilon_r": 1.0,
        "epsilon_rf": 60.0,
        "ewald_rtol": 1e-5,
        "pme_grid": (20, 21, 24),
        "pme_order": 4,
    }
    return Nonbonded(**plain | changes)


def exclusions(atoms, pairs=()):
    both = sorted({(i, j) for a, b in pairs for i, j in ((a, b), (b, a)) if i != j})
    rows, partners = np.array(both, np.int32).reshape(-1, 2).T
    return Exclusions(np.searchsorted(rows, np.arange(atoms + 1)).astype(np.int32), partners)


def force_field(atoms, **parts):
    """Atoms that do not interact, but for the given parts."""
    inert = {
        "charges": np.zeros(atoms),
        "lj_types": np.zeros(atoms, np.int32),
        "lj_table": np.zeros((1, 1, 2)),
        "exclusions": exclusions(atoms),
        "nonbonded": nonbonded(),
    }
    return ForceField(**inert | parts)


def evaluator(field, device, precision="double", wanted=EVERYTHING):
    """A function from (frame, atom, xyz) and one box, or one for each frame, to sums."""
    evaluate = Evaluator(open_backend(device, precision), plan_hamiltonian(field, precision), wanted)

    def run(positions, box):
        boxes = np.array(np.broadcast_to(box, (len(positions), 3, 3)), float, order="C")
        return evaluate(Frames(np.ascontiguousarray(positions), boxes))

    return run


def shortest(vectors, box):
    """The nearest images, by trying all nearby ones."""
    fractions = vectors @ np.linalg.inv(box)
    images = ((fractions - fractions.round())[..., None, :] + list(itertools.product(range(-2, 3), repeat=3))) @ box
    best = (images**2).sum(axis=-1).argmin(axis=-1)
    return np.take_along_axis(images, best[..., None, None], axis=-2)[..., 0, :]


def index(*paths, atoms, warn=print, **choice):
    return index_frames(tuple(Source(path.name, path) for path in paths), atoms, FrameChoice(**choice), warn)


def frames_of(*paths, atoms, **options):
    return read_frames(index(*paths, atoms=atoms, **options), atoms)


def write_trr(path, positions, box, *, real=">f4", times=None, bare=()):
    """Frames whose numbers are in `bare` hold velocities in place of positions."""
    with path.open("wb") as file:
        for step, (frame, cell) in enumerate(zip(positions, np.broadcast_to(box, (len(positions), 3, 3)), strict=True)):
            frame, cell = np.asarray(frame, real), np.asarray(cell, real)
            blocks = (0, frame.nbytes) if step in bare else (frame.nbytes, 0)
            sizes = (0, 0, cell.nbytes, 0, 0, 0, 0, *blocks, 0, len(frame), step, 0)
            file.write(struct.pack(">3i12s13i", 1993, 13, 12, b"GMX_trn_file", *sizes))
            file.write(np.array([step if times is None else times[step], 0], real).tobytes())
            file.write(cell.tobytes() + frame.tobytes())
    return path


def demo(**keys):
    """The demo's workflow as a mapping, with these keys changed."""
    return {"topology": DEMO / "topol.tpr", "trajectory": DEMO / "traj.xtc", "energy": {}, "virial": {}} | keys


def command(*words):
    return [sys.executable, "-m", "mdflow", *map(str, words)]


def shell(*words, **options):
    return subprocess.run(command(*words), capture_output=True, text=True, **options)
