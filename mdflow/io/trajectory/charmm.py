"""The readers for CHARMM's coordinate files (.crd) and NAMD's binary ones (.coor), which hold one frame in angstroms.

A location covers the coordinates of all atoms. Neither format has a box, but NAMD writes one to an .xsc file.
"""

import math
import os
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from mdflow.io import signatures
from mdflow.io.trajectory import binary, text
from mdflow.io.trajectory.adapter import NO_BOX, Snapshot, Snapshots, adapted, upright
from mdflow.io.trajectory.base import TrajectoryFile
from mdflow.io.units import ANGSTROM
from mdflow.model.arrays import Reals
from mdflow.model.errors import reading_file
from mdflow.model.frames import Header, Locations

_STANDARD_COLUMNS, _EXTENDED_COLUMNS = (20, 10), (40, 20)
"""The first column and the width of the coordinates in the two layouts of a .crd."""
_COUNT_BYTES, _ATOM_BYTES = 4, 24
_CELL_LABELS = [f"{vector}_{axis}".encode() for vector in "abc" for axis in "xyz"]
_MAX_XSC_BYTES = 1 << 16


def _scan_crd(file: TrajectoryFile, atoms: int) -> Iterator[Header]:
    text.skip_byte_order_mark(file)
    stated, *_ = next((line for line in file if not line.startswith(b"*")), b"").split() or [b""]
    if not stated.isdigit():
        raise binary.no_header(0, "CHARMM coordinate")
    offset = file.tell()
    # CHARMM reads to the end of the file if the count is 0 or too large.
    found = sum(not line.isspace() for line in islice(file, int(stated) or None))
    if found < atoms == int(stated):
        raise binary.CutShort(0)
    if found != atoms:
        raise binary.wrong_atom_count(0, found, atoms)
    yield Header(0, offset, file.tell() - offset, -1, math.nan, double=True)


def _decode_crd(file: TrajectoryFile, locations: Locations, atoms: int) -> Snapshots:
    for lines in text.lines_of_frames(file, locations):
        layout = _STANDARD_COLUMNS if b"." in lines[0][20:30] else _EXTENDED_COLUMNS
        yield Snapshot(text.columns(lines, *layout) * ANGSTROM)


def _coor_dtype(file: TrajectoryFile, atoms: int) -> str:
    """Return the dtype of the coordinates. The file begins with its number of atoms, in its machine's byte order."""
    size, head = os.fstat(file.fileno()).st_size, os.pread(file.fileno(), _COUNT_BYTES, 0)
    for dtype, stated in ("<f8", int.from_bytes(head, "little")), (">f8", int.from_bytes(head, "big")):
        if size == _COUNT_BYTES + _ATOM_BYTES * stated:
            if stated != atoms:
                raise binary.wrong_atom_count(0, stated, atoms)
            return dtype
    raise binary.BadFile("is damaged or cut short, or is not in NAMD's binary format: its size does not fit its atoms")


def _scan_coor(file: TrajectoryFile, atoms: int) -> Iterator[Header]:
    _coor_dtype(file, atoms)
    yield Header(0, _COUNT_BYTES, _ATOM_BYTES * atoms, _read_xsc(file.path)[0], math.nan, double=True)


def _decode_coor(file: TrajectoryFile, locations: Locations, atoms: int) -> Snapshots:
    for row in range(len(locations)):
        positions = binary.read_ranges(file, locations[row : row + 1])[0].view(_coor_dtype(file, atoms))
        yield upright(Snapshot(positions.reshape(-1, 3) * ANGSTROM, _read_xsc(file.path)[1]))


def xsc_beside(path: Path) -> Path | None:
    """Return the .xsc that NAMD wrote with a .coor file, whose name differs only in that word, or None."""
    before, word, after = path.name.rpartition(".coor")
    xsc = path.with_name(f"{before}.xsc{after}")
    return xsc if word and xsc.exists() else None


def _read_xsc(coor: Path) -> tuple[int, Reals]:
    """Return the step and the box in nm that belong to a .coor file, or -1 and zeros where they are not known."""
    if not (path := xsc_beside(coor)):
        return -1, NO_BOX
    with reading_file(path), path.open("rb") as file:
        lines = [line.split() for line in file.read(_MAX_XSC_BYTES).splitlines() if line.strip()]
    try:
        (labels,) = (line[1:] for line in lines if line[0] == b"#$LABELS")
        (numbers,) = (line for line in lines if not line[0].startswith(b"#"))
        values = dict(zip(labels, map(float, numbers), strict=True))
        return int(values[b"step"]), np.reshape([values.get(label, 0) for label in _CELL_LABELS], (3, 3)) * ANGSTROM
    except (ValueError, KeyError, OverflowError):
        raise binary.BadFile(f"its box is in {path.name}, which is not one line of numbers under its labels") from None


CRD = adapted(signatures.CRD, (".crd", ".cor"), _scan_crd, _decode_crd)
COOR = adapted(signatures.COOR, (".coor", ".namdbin"), _scan_coor, _decode_coor, companion=xsc_beside)
