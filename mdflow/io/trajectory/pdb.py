"""The reader for PDB files, whose frames each end with ENDMDL or END.

A location covers all the lines from the end of the frame before. A frame without a CRYST1 line has the box of frame 0.
"""

import math
from collections.abc import Iterable, Iterator
from itertools import takewhile

import numpy as np

from mdflow.io import signatures
from mdflow.io.trajectory import binary, text
from mdflow.io.trajectory.adapter import NO_BOX, Snapshot, Snapshots, adapted
from mdflow.io.trajectory.base import TrajectoryFile
from mdflow.io.units import ANGSTROM
from mdflow.model.arrays import Reals
from mdflow.model.frames import Header, Locations

_ROUNDING = 0.001 * ANGSTROM
_ATOM = b"ATOM", b"HETATM"
_FIRST_COLUMN, _WIDTH = 30, 8


def _scan(file: TrajectoryFile, atoms: int) -> Iterator[Header]:
    text.skip_byte_order_mark(file)
    frame, offset, found = 0, file.tell(), 0
    clock, line = (-1, math.nan), b""

    def header() -> Header:
        if found != atoms:
            raise binary.wrong_atom_count(frame, found, atoms)
        return Header(frame, offset, file.tell() - offset, *clock, double=True, rounding=_ROUNDING)

    for line in file:
        if line.startswith(_ATOM):
            found += 1
        elif line.startswith(b"TITLE") and b"t=" in line:
            clock = text.step_and_time(line)
        elif found and line[:6].strip() in (b"END", b"ENDMDL"):
            yield header()
            frame, offset, found, clock = frame + 1, file.tell(), 0, (-1, math.nan)
    ends_in_atom = line.startswith(_ATOM) and len(line) < _FIRST_COLUMN + 3 * _WIDTH
    if ends_in_atom or (frame and 0 < found < atoms):
        raise binary.CutShort(frame)
    if found:
        yield header()


def _decode(file: TrajectoryFile, locations: Locations, atoms: int) -> Snapshots:
    text.skip_byte_order_mark(file)
    first_cell = _cell(takewhile(lambda line: not line.startswith(_ATOM), file), NO_BOX)
    for lines in text.lines_of_frames(file, locations):
        rows = [line for line in lines if line.startswith(_ATOM)]
        yield Snapshot(text.columns(rows, _FIRST_COLUMN, _WIDTH) * ANGSTROM, _cell(lines, first_cell))


def has_own_box(file: TrajectoryFile, location: Locations) -> bool:
    """Return whether the one frame at this location has a CRYST1 line."""
    return any(line.startswith(b"CRYST1") for line in next(text.lines_of_frames(file, location)))


def _cell(lines: Iterable[bytes], default: Reals) -> Reals:
    """Return the lengths in nm and the angles of the last CRYST1 line, or `default` if there is none."""
    if not (cells := [line for line in lines if line.startswith(b"CRYST1")][-1:]):
        return default
    return np.append(text.columns(cells, 6, 9) * ANGSTROM, text.columns(cells, 33, 7))


FORMAT = adapted(signatures.PDB, (".pdb", ".ent"), _scan, _decode, rounding=_ROUNDING)
