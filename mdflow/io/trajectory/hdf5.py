"""The reader for trajectories in HDF5 files, through h5py: H5MD, and Amber's NetCDF-4.

A location covers its frame's positions if they are stored by themselves, in one piece. Otherwise, as when several
frames share a chunk, its offset and size are 0.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from mdflow.io import signatures
from mdflow.io.trajectory import binary
from mdflow.io.trajectory.adapter import Snapshots, adapted, library
from mdflow.io.trajectory.base import TrajectoryFile
from mdflow.io.trajectory.h5md import H5md
from mdflow.io.trajectory.netcdf4 import Netcdf4
from mdflow.model.frames import Header, Locations


@contextmanager
def _opened(file: TrajectoryFile, atoms: int) -> Iterator[H5md | Netcdf4]:
    h5py = library("h5py", "hdf5")
    try:
        # Given the path, HDF5 would lock the file against the simulation, and share it with the user's own handles.
        root = h5py.File(file, "r")
    except OSError as error:
        raise binary.BadFile(f"is damaged or cut short, or is not in HDF5 format: {error}") from None
    with root:
        if "particles" not in root and "Conventions" not in root.attrs:
            raise binary.BadFile("is an HDF5 file, but neither H5MD nor Amber's NetCDF-4")
        yield H5md(root, atoms, file.options) if "particles" in root else Netcdf4(root, atoms)


def _scan(file: TrajectoryFile, atoms: int) -> Iterator[Header]:
    size = os.fstat(file.fileno()).st_size
    with _opened(file, atoms) as trajectory:
        if len(trajectory.positions) > size:
            raise ValueError("the file is too small for the frames that it counts")
        places = _places(trajectory.positions)
        for header in trajectory.headers():
            offset, length = places.get(header.frame, (0, 0))
            if offset + length > size:
                raise ValueError("its positions lie beyond the end of the file")
            yield header._replace(offset=offset, size=length)


def _places(positions: Any) -> dict[int, tuple[int, int]]:
    """Return the offset and size of each frame's positions, for the frames that have a range of their own."""
    places: dict[int, tuple[int, int]] = {}
    if positions.ndim == 3 and positions.chunks == (1, *positions.shape[1:]):
        positions.id.chunk_iter(lambda chunk: places.update({chunk.chunk_offset[0]: (chunk.byte_offset, chunk.size)}))
    elif (start := positions.id.get_offset()) and positions.size:
        frames = len(positions) if positions.ndim == 3 else 1
        size = positions.nbytes // frames
        places = {frame: (start + frame * size, size) for frame in range(frames)}
    return places


def _decode(file: TrajectoryFile, locations: Locations, atoms: int) -> Snapshots:
    with _opened(file, atoms) as trajectory:
        yield from map(trajectory.snapshot, locations["frame"].tolist())


FORMAT = adapted(signatures.HDF5, (".h5md", ".h5"), _scan, _decode)
