"""The reader for the positions and the box of a TPR, as a trajectory of one frame. Its location covers the whole file.

The velocities are left out, since `grompp` may have drawn them at random and without regard to the constraints.
"""

import math
import os
from collections.abc import Iterator

from mdflow.io import signatures
from mdflow.io.topology.tpr import read_structure
from mdflow.io.trajectory import binary
from mdflow.io.trajectory.adapter import Snapshot, Snapshots, adapted
from mdflow.io.trajectory.base import TrajectoryFile
from mdflow.model.frames import Header, Locations


def _scan(file: TrajectoryFile, atoms: int) -> Iterator[Header]:
    positions, _ = read_structure(file.path)
    if len(positions) != atoms:
        raise binary.wrong_atom_count(0, len(positions), atoms)
    yield Header(0, 0, os.fstat(file.fileno()).st_size, -1, math.nan, double=True)


def _decode(file: TrajectoryFile, locations: Locations, atoms: int) -> Snapshots:
    yield from [Snapshot(*read_structure(file.path))] * len(locations)


FORMAT = adapted(signatures.TPR, (".tpr",), _scan, _decode)
