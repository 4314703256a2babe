"""The readers for Amber's text formats: restarts (inpcrd, rst7) and trajectories (mdcrd), both in angstroms.

A restart's location covers its whole file, and that of an mdcrd's frame covers its lines of coordinates and its box.
"""

import math
from collections.abc import Iterator
from io import StringIO
from itertools import count, islice

import numpy as np

from mdflow.io import signatures
from mdflow.io.trajectory import binary, text
from mdflow.io.trajectory.adapter import NO_BOX, Snapshot, Snapshots, adapted
from mdflow.io.trajectory.base import TrajectoryFile
from mdflow.io.units import ANGSTROM
from mdflow.model import validators
from mdflow.model.arrays import Reals
from mdflow.model.frames import Header, Locations

MDCRD_ROUNDING = 0.001 * ANGSTROM
"""The step to which a text trajectory rounds positions, in nm."""
_VELOCITY_UNIT = 20.455 * ANGSTROM
"""The unit of a restart's velocities, in nm/ps."""
_RESTART_WIDTH, _MDCRD_WIDTH = 12, 8
_REPLICA_LINES = b"REMD", b"HREMD", b"RXSGLD"
"""The starts of the line that a replica-exchange run writes before each frame."""
_MIN_ATOMS = 3
"""The fewest atoms whose numbers cannot be mistaken for a box."""
_ANGLES = validators.Validator(
    "three angles between 0 and 180 degrees",
    lambda value: (
        isinstance(value, list | tuple)
        and len(value) == 3
        and all(validators.POSITIVE.accepts(angle) and angle < 180 for angle in value)
    ),
    lambda value: [float(angle) for angle in value],
)


def _cell(numbers: Reals, file: TrajectoryFile) -> Reals:
    """Return the cell for the numbers on a line with a box, which may leave out the angles."""
    if not (len(numbers) and file.options.use_box):
        return NO_BOX
    if len(numbers) not in (3, 6):
        raise ValueError("its box is not three or six numbers")
    angles = numbers[3:] if len(numbers) == 6 else file.options.box_angles
    if angles is None:
        raise binary.BadFile(
            "has the lengths of its box but not the angles, and the topology does not give them. Set "
            "'input.box_angles', which is [90, 90, 90] for a rectangular box, or set 'input.use_box' to false"
        )
    return np.append(numbers[:3] * ANGSTROM, angles)


def _scan_restart(file: TrajectoryFile, atoms: int) -> Iterator[Header]:
    file.readline()
    stated, *time = file.readline().split()[:2] or [b""]
    if not stated.isdigit():
        raise binary.no_header(0, "Amber restart")
    if int(stated) != atoms:
        raise binary.wrong_atom_count(0, int(stated), atoms)
    rows, lines = math.ceil(atoms / 2), sum(not line.isspace() for line in file)
    if lines not in (rows, rows + 1, 2 * rows, 2 * rows + 1):
        raise binary.BadFrame(0, f"is damaged or cut short: its {lines:,} lines of numbers do not fit {atoms:,} atoms")
    if atoms < _MIN_ATOMS and lines == 2:
        raise binary.BadFile("has so few atoms that its last line may be a box or velocities; write it as NetCDF")
    yield Header(0, 0, file.tell(), -1, float(time[0]) if time else math.nan, True, lines >= 2 * rows)


def _decode_restart(file: TrajectoryFile, locations: Locations, atoms: int) -> Snapshots:
    for lines, has_velocities in zip(text.lines_of_frames(file, locations), locations["velocities"], strict=True):
        numbers = text.numbers(b"".join(line.rstrip() for line in lines[2:]), _RESTART_WIDTH)
        positions, velocities, box = np.split(numbers, [3 * atoms, (6 if has_velocities else 3) * atoms])
        yield Snapshot(positions * ANGSTROM, _cell(box, file), velocities * _VELOCITY_UNIT)


def _line_lengths(atoms: int) -> list[int]:
    """Return the length of each line of coordinates in a frame of an mdcrd."""
    full_lines, rest = divmod(3 * atoms, 10)
    return [10 * _MDCRD_WIDTH] * full_lines + [rest * _MDCRD_WIDTH] * bool(rest)


def _scan_mdcrd(file: TrajectoryFile, atoms: int) -> Iterator[Header]:
    """Yield each frame's header. The file states no number of atoms, so the lengths of its lines must confirm it."""
    if atoms < _MIN_ATOMS:
        raise binary.BadFile("is an mdcrd of so few atoms that a box cannot be told from a frame; write it as NetCDF")
    expected = _line_lengths(atoms)
    file.readline()
    for frame in count():
        if text.is_blank_from(file, offset := file.tell()):
            return
        if not file.readline().startswith(_REPLICA_LINES):
            file.seek(offset)
        offset = file.tell()
        lengths = [len(line.rstrip()) for line in islice(file, len(expected))]
        if not frame:
            end, line = file.tell(), file.readline()
            if len(line.rstrip()) in (3 * _MDCRD_WIDTH, 6 * _MDCRD_WIDTH) and not line.startswith(_REPLICA_LINES):
                lengths.append(len(line.rstrip()))
                expected.append(lengths[-1])
            else:
                file.seek(end)
        if lengths != expected:
            cause = f"is damaged or cut short, or does not have {atoms} atoms: {binary.WHOSE}"
            if lengths[:-1] == expected[: len(lengths)][:-1] and text.is_blank_from(file, file.tell()):
                raise binary.CutShort(frame) if frame else binary.CutShort(frame, cause)
            raise binary.BadFrame(frame, cause)
        yield Header(frame, offset, file.tell() - offset, -1, math.nan, double=True, rounding=MDCRD_ROUNDING)


def _decode_mdcrd(file: TrajectoryFile, locations: Locations, atoms: int) -> Snapshots:
    from MDAnalysis.coordinates.TRJ import TRJReader
    from MDAnalysis.lib.util import NamedStream

    rows = len(_line_lengths(atoms))
    for lines in text.lines_of_frames(file, locations):
        # The library takes every box for a rectangular one, so it gets the coordinates alone, between two blank lines.
        frame = StringIO(b"\n".join([b"", *lines[:rows], b"\n"]).decode("ascii"))
        with TRJReader(NamedStream(frame, "frame.mdcrd"), n_atoms=atoms) as reader:
            positions = reader.ts.positions.astype(float).round(3)
        yield Snapshot(positions * ANGSTROM, _cell(text.numbers(b"".join(lines[rows:]), _MDCRD_WIDTH), file))


RESTART = adapted(signatures.RESTART, (".rst7", ".inpcrd", ".restrt", ".rst"), _scan_restart, _decode_restart)
MDCRD = adapted(
    signatures.MDCRD,
    (".mdcrd", ".trj"),
    _scan_mdcrd,
    _decode_mdcrd,
    rounding=MDCRD_ROUNDING,
    keys={"box_angles": _ANGLES},
)
