"""Helpers for the frames of text formats, which are read as lines of bytes."""

import codecs
import math
import re
from collections.abc import Iterator, Sequence

import numpy as np

from mdflow.io.trajectory import binary
from mdflow.io.trajectory.base import TrajectoryFile
from mdflow.model.arrays import Reals
from mdflow.model.frames import Locations

_TIME, _STEP = re.compile(rb"\bt= *(-?\d+\.?\d*(?:e[-+]?\d+)?)"), re.compile(rb"\bstep= *(\d{1,18})\b")


def skip_byte_order_mark(file: TrajectoryFile) -> None:
    """Move past the mark that some editors put at the start of a file, if there is one."""
    file.seek(len(codecs.BOM_UTF8) if file.peek().startswith(codecs.BOM_UTF8) else 0)


def is_blank_from(file: TrajectoryFile, offset: int) -> bool:
    """Return whether only white space follows byte `offset`. The file is left at that byte."""
    file.seek(offset)
    blank = all(line.isspace() for line in file)
    file.seek(offset)
    return blank


def lines_of_frames(file: TrajectoryFile, locations: Locations) -> Iterator[list[bytes]]:
    """Yield the lines of each frame, without the blank ones at its end."""
    for row in range(len(locations)):
        yield binary.read_ranges(file, locations[row : row + 1])[0].tobytes().rstrip().splitlines()


def columns(lines: Sequence[bytes], start: int, width: int, count: int = 3) -> Reals:
    """Return `count` numbers from each line, which begin at column `start` and take `width` columns each."""
    stop = start + count * width
    if min(map(len, lines), default=0) < stop:
        raise ValueError("a line is too short for its numbers")
    return numbers(b"".join(line[start:stop] for line in lines), width).reshape(-1, count)


def numbers(fields: bytes, width: int) -> Reals:
    """Return consecutive numbers that take `width` columns each, and so need no spaces between them."""
    if len(fields) % width or b"\0" in fields:
        raise ValueError(f"it has no numbers of {width} columns each where they belong")
    return np.frombuffer(fields, f"S{width}").astype(float)


def step_and_time(title: bytes) -> tuple[int, float]:
    """Return the step and the time in ps that GROMACS writes into a title, or -1 and NaN where they are missing."""
    step, time = _STEP.search(title), _TIME.search(title)
    return int(step[1]) if step else -1, float(time[1]) if time else math.nan
