"""The reader for GRO files of one frame or several. A frame is a title, a count, a line for each atom, and the box.

A location covers all the lines of its frame.
"""

from collections.abc import Iterator
from itertools import count, islice

import numpy as np

from mdflow.io import signatures
from mdflow.io.trajectory import binary, text
from mdflow.io.trajectory.adapter import Snapshot, Snapshots, adapted
from mdflow.io.trajectory.base import TrajectoryFile
from mdflow.model.frames import Header, Locations

_FIRST_COLUMN = 20
_COLUMNS_BEFORE_DECIMALS = 5
_BOX_ROWS, _BOX_COLUMNS = [0, 1, 2, 0, 0, 1, 1, 2, 2], [0, 1, 2, 1, 2, 0, 2, 0, 1]
"""The place in the box of each number on a frame's last line."""


def _scan(file: TrajectoryFile, atoms: int) -> Iterator[Header]:
    last_box = b""
    for frame in count():
        if text.is_blank_from(file, offset := file.tell()):
            return
        title, stated = file.readline(), file.readline()
        if not stated.endswith(b"\n"):
            raise binary.CutShort(frame)
        if not stated.strip().isdigit():
            raise binary.no_header(frame, "GRO")
        if int(stated) != atoms:
            raise binary.wrong_atom_count(frame, int(stated), atoms)
        lines = list(islice(file, atoms + 1))
        if len(lines) <= atoms or _is_cut(lines[-1], last_box):
            raise binary.CutShort(frame)
        width, last_box = _number_width(lines[0]), lines[-1]
        has_velocities = lines[0][_FIRST_COLUMN + 3 * width :].count(b".") == 3
        rounding = _rounding(lines[0])
        yield Header(frame, offset, file.tell() - offset, *text.step_and_time(title), True, has_velocities, rounding)


def _is_cut(box: bytes, last_box: bytes) -> bool:
    """Return whether a box's line lacks more than its line break, judging by its numbers and by the frame before."""
    decimals = [len(number.partition(b".")[2]) for number in box.split()]
    is_whole = len(decimals) in (3, 9) and decimals[-1] >= decimals[0] and len(box) >= len(last_box.rstrip())
    return not (box.endswith(b"\n") or is_whole)


def _number_width(line: bytes) -> int:
    """Return the columns that each number takes, which is the distance between two decimal points."""
    _, between, *rest = [*line[_FIRST_COLUMN:].split(b"."), b""]
    if len(rest) < 3 or len(between) < _COLUMNS_BEFORE_DECIMALS:
        raise ValueError("its first atom is not in GRO's fixed columns")
    return len(between) + 1


def _rounding(line: bytes) -> float:
    return 10.0 ** (_COLUMNS_BEFORE_DECIMALS - _number_width(line))


def _first_rounding(file: TrajectoryFile) -> float:
    return _rounding(next(islice(file, 2, None)))


def _decode(file: TrajectoryFile, locations: Locations, atoms: int) -> Snapshots:
    for lines, has_velocities in zip(text.lines_of_frames(file, locations), locations["velocities"], strict=True):
        rows, numbers = lines[2:-1], np.array(lines[-1].split(), float)
        if len(numbers) not in (3, 9):
            raise ValueError("its last line is not a box of three or nine numbers")
        box = np.zeros((3, 3))
        box[_BOX_ROWS[: len(numbers)], _BOX_COLUMNS[: len(numbers)]] = numbers
        width = _number_width(rows[0])
        velocities = text.columns(rows, _FIRST_COLUMN + 3 * width, width) if has_velocities else None
        yield Snapshot(text.columns(rows, _FIRST_COLUMN, width), box, velocities)


FORMAT = adapted(signatures.GRO, (".gro",), _scan, _decode, rounding=_first_rounding)
