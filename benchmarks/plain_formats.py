"""Make a DCD or an Amber NetCDF file of any length by repeating the frames of an XTC file. Neither gets times."""

import itertools
import os
import struct
from pathlib import Path

import numpy as np
from MDAnalysis.lib.formats.libdcd import DCDFile
from MDAnalysis.lib.formats.libmdaxdr import XTCFile
from MDAnalysis.lib.mdamath import triclinic_box
from scipy.io import netcdf_file

from mdflow.io.units import ANGSTROM


def _decoded(xtc: Path, period: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the first frames' positions in angstroms, and their cells as three lengths and three angles."""
    with XTCFile(str(xtc)) as file:
        frames = list(itertools.islice(file, period))
    cells = [triclinic_box(*frame.box / ANGSTROM) for frame in frames]
    return np.array([frame.x / ANGSTROM for frame in frames]), np.array(cells, float)


def _repeat(path: Path, frame_bytes: int, period: int, header_count: tuple[int, str], count: int) -> None:
    """Lengthen a file that ends in `period` frames. `header_count` is the offset and format of its number of frames."""
    data = path.read_bytes()
    header, records = bytearray(data[: -period * frame_bytes]), memoryview(data)[-period * frame_bytes :]
    struct.pack_into(header_count[1], header, header_count[0], count)
    with path.open("wb") as file:
        file.write(header)
        for first in range(0, count, period):
            file.write(records[: (count - first) * frame_bytes])
        file.flush()
        os.fsync(file.fileno())


def write_dcd(path: Path, xtc: Path, period: int, count: int) -> None:
    """Write `count` frames by cycling through the first `period` of the XTC file."""
    positions, cells = _decoded(xtc, period)
    with DCDFile(str(path), "w") as file:
        file.write_header(remarks="", natoms=positions.shape[1], istart=0, nsavc=1, delta=1, is_periodic=1)
        for frame, (a, b, c, alpha, beta, gamma) in zip(positions, cells, strict=True):
            file.write(frame, np.array([a, gamma, b, beta, alpha, c]))
    # A frame is four records, each between two lengths of 4 bytes.
    _repeat(path, positions[0].nbytes + cells[0].nbytes + 32, period, (8, "=i"), count)


def write_netcdf(path: Path, xtc: Path, period: int, count: int) -> None:
    """Write `count` frames by cycling through the first `period` of the XTC file."""
    positions, cells = _decoded(xtc, period)
    with netcdf_file(path, "w", version=2) as file:
        file.Conventions = "AMBER"
        sizes = {"frame": None, "atom": positions.shape[1], "spatial": 3, "cell_spatial": 3, "cell_angular": 3}
        for name, size in sizes.items():
            file.createDimension(name, size)
        file.createVariable("coordinates", "f", ["frame", "atom", "spatial"])[:] = positions
        file.createVariable("cell_lengths", "d", ["frame", "cell_spatial"])[:] = cells[:, :3]
        file.createVariable("cell_angles", "d", ["frame", "cell_angular"])[:] = cells[:, 3:]
    _repeat(path, positions[0].nbytes + cells[0].nbytes, period, (4, ">i"), count)
