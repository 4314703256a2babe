"""What the binary formats share: reading byte ranges, and telling a cut end from damage."""

import os
from io import BufferedReader

import numpy as np
from numpy.typing import NDArray

from mdflow.model.arrays import Ints, Reals
from mdflow.model.frames import FARTHEST


class BadFrame(Exception):
    """A frame that cannot be used. The caller knows the file."""

    def __init__(self, frame: int, cause: str) -> None:
        super().__init__(f"frame {frame} {cause}")


class CutShort(BadFrame):
    """The file ends inside its last frame."""

    def __init__(self, frame: int) -> None:
        super().__init__(frame, "is cut short")


def no_header(frame: int, kind: str) -> BadFrame:
    if frame == 0:
        return BadFrame(frame, f"has no {kind} header: the file is damaged, or is not in {kind} format")
    return BadFrame(frame, f"has no {kind} header: it is damaged, or frame {frame - 1} is")


def wrong_atom_count(frame: int, found: int, expected: int) -> BadFrame:
    return BadFrame(frame, f"has {found} atoms, but the topology has {expected}")


def past_the_end(file: BufferedReader, frame: int, offset: int, size: int, signature: bytes) -> BadFrame:
    """The fault of a frame that claims more bytes than are left. The claim is false if a frame starts in them."""
    if signature in os.pread(file.fileno(), size, offset + len(signature)):
        return BadFrame(frame, "is damaged: its stated length runs into the frames after it")
    return CutShort(frame)


def read_ranges(file: BufferedReader, locations: NDArray[np.void], spare: int = 0) -> tuple[NDArray[np.uint8], Ints]:
    """The frames' bytes end to end, then `spare` more, and where each frame starts. Neighbours share one read."""
    offsets, sizes = locations["offset"], locations["size"]
    starts = np.concatenate([[0], np.cumsum(sizes)])
    data = np.empty(starts[-1] + spare, np.uint8)
    breaks = np.flatnonzero(offsets[1:] != offsets[:-1] + sizes[:-1]) + 1
    for first, stop in zip([0, *breaks], [*breaks, len(sizes)], strict=True):
        file.seek(offsets[first])
        if file.readinto(data[starts[first] : starts[stop]].data) != starts[stop] - starts[first]:
            raise BadFrame(locations["frame"][stop - 1], "is gone: the file has shrunk since the run began")
    return data, starts[:-1]


def check_finite(positions: Reals, locations: NDArray[np.void]) -> None:
    sound = np.abs(positions) < FARTHEST
    if not sound.all():
        frame, atom, axis = np.argwhere(~sound)[0]
        cause = f"has a coordinate that is not finite, or absurd: {positions[frame, atom, axis]:g} for atom {atom}"
        raise BadFrame(locations["frame"][frame], cause)
