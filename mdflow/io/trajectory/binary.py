"""What the binary formats share: walking the frames, and reading byte ranges."""

import os
from collections.abc import Callable, Iterator
from io import BufferedReader
from itertools import islice
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mdflow.model.arrays import Array, Ints, Reals
from mdflow.model.frames import LOCATION, MAX_COORDINATE, Frames, Header

_PIECE_BYTES = 16 << 20
_BLOCK_FRAMES = 4096
_HOLE = 128
"""In numbers. A block that a disk has lost reads as at least 512 zeros."""
HOLE = "is damaged: a block of its coordinates is all zeros"

Parser: TypeAlias = Callable[[bytes, int, int], tuple[int, Header | None]]
"""From a frame's first bytes, its number and its offset, to its size and, if it holds positions, its header."""


class BadFile(Exception):
    """A file that cannot be used. The caller knows its path."""


class BadFrame(BadFile):
    """A frame that cannot be used."""

    def __init__(self, frame: int, cause: str) -> None:
        super().__init__(f"frame {frame} {cause}")


class CutShort(BadFrame):
    """The file ends inside its last frame, or sooner than its header says."""

    def __init__(self, frame: int, cause: str = "is cut short by the end of the file") -> None:
        super().__init__(frame, cause)


def check_end(frames: int, rest: int, counted: int) -> None:
    """Of a file with so many whole frames, and then `rest` bytes. A count that is too low is only stale."""
    if rest:
        raise CutShort(frames)
    if counted > frames:
        raise CutShort(frames, f"is missing: the file is cut short of the {counted:,} frames that its header counts")


def no_header(frame: int, kind: str) -> BadFrame:
    if frame == 0:
        return BadFrame(frame, f"has no {kind} header: the file is damaged, or is not in {kind} format")
    return BadFrame(frame, f"has no {kind} header: it is damaged, or frame {frame - 1} is")


def wrong_atom_count(frame: int, found: int, expected: int) -> BadFrame:
    whose = "those of the topology or, for a stripped trajectory, of 'input.trajectory_atoms'"
    return BadFrame(frame, f"has {found} atoms, but should have {expected}: {whose}")


def gone(frame: int) -> BadFrame:
    return BadFrame(frame, "is gone: the file has shrunk since the run began")


def walk(
    file: BufferedReader, head_bytes: int, signature_bytes: int, parse: Parser, frame: int = 0, offset: int = 0
) -> Iterator[Header]:
    """Step from frame to frame. Every frame of a file starts with the same `signature_bytes`."""
    end = os.fstat(file.fileno()).st_size
    while offset < end:
        head = os.pread(file.fileno(), head_bytes, offset)
        size, header = parse(head, frame, offset)
        if offset + size > end:
            # The file was cut only if no other frame starts in the bytes that are left.
            if head[:signature_bytes] in os.pread(file.fileno(), size, offset + signature_bytes):
                raise BadFrame(frame, "is damaged: its stated length runs into the frames after it")
            raise CutShort(frame)
        if header is not None:
            yield header
        frame, offset = frame + 1, offset + size


def block_sizes() -> Iterator[int]:
    """How many frames to scan at a time. They start small, for a caller that wants only the first."""
    size = 1
    while True:
        yield size
        size = min(2 * size, _BLOCK_FRAMES)


def in_blocks(headers: Iterator[Header]) -> Iterator[NDArray[np.void]]:
    """As locations in file 0. The frames before a fault arrive before it does."""
    for size in block_sizes():
        rows: list[tuple[Any, ...]] = []
        try:
            rows.extend((0, *header) for header in islice(headers, size))
        finally:
            if rows:
                yield np.array(rows, LOCATION)
        if len(rows) < size:
            return


def read_ranges(
    file: BufferedReader, locations: NDArray[np.void], spare: int = 0, empty: Callable[..., Array] = np.empty
) -> tuple[NDArray[np.uint8], Ints]:
    """The frames' bytes end to end, then `spare` more, and where each frame starts. Neighbours share one read."""
    offsets, sizes = locations["offset"], locations["size"]
    starts = np.concatenate([[0], np.cumsum(sizes)])
    data = empty((int(starts[-1]) + spare,), np.uint8)
    breaks = np.flatnonzero(offsets[1:] != offsets[:-1] + sizes[:-1]) + 1
    for first, stop in zip([0, *breaks], [*breaks, len(sizes)], strict=True):
        file.seek(offsets[first])
        if file.readinto(data[starts[first] : starts[stop]].data) != starts[stop] - starts[first]:
            raise gone(locations["frame"][stop - 1])
    return data, starts[:-1]


def pieces(locations: NDArray[np.void]) -> Iterator[slice]:
    """Runs of frames whose buffer the allocator reuses. Shorter ones would wait more often for Python's lock."""
    count = max(_PIECE_BYTES // int(locations["size"][0]), 1)
    return (slice(first, first + count) for first in range(0, len(locations), count))


def scale_into(out: Reals, stored: Reals, scale: float, locations: NDArray[np.void], what: str = "coordinate") -> None:
    """Convert units in float64, so that a float32 far from the box keeps its digits."""
    from mdflow.backends.cpu import units  # Numba is slow to import, and scanning does without it.

    if not units.scale_into(out, stored.astype(stored.dtype.newbyteorder("="), copy=False), scale, MAX_COORDINATE):
        check_finite(out, locations, what)


def check_finite(vectors: Reals, locations: NDArray[np.void], what: str = "coordinate") -> None:
    if not -MAX_COORDINATE < vectors.min(initial=0) <= vectors.max(initial=0) < MAX_COORDINATE:
        frame, atom, axis = np.argwhere(~(np.abs(vectors) < MAX_COORDINATE))[0]
        cause = f"has a {what} that is not finite, or absurd: {vectors[frame, atom, axis]:g} for atom {atom}"
        raise BadFrame(locations["frame"][frame], cause)


def holes(rows: Reals) -> Iterator[tuple[Any, ...]]:
    """Where long runs of zeros lie along the last axis. Only a sample is looked at, unless it finds one."""
    sample = rows[..., ::_HOLE] == 0
    for *row, step in np.argwhere(sample[..., 1:] & sample[..., :-1]).tolist():
        place: tuple[Any, ...] = (*row, slice(step * _HOLE, (step + 1) * _HOLE))
        if not rows[place].any():
            yield place


def check_holes(positions: Reals, locations: NDArray[np.void]) -> None:
    """For a file that holds x, y and z side by side."""
    for frame, _ in holes(positions.reshape(len(positions), -1)):
        raise BadFrame(locations["frame"][frame], HOLE)


def check_frames(out: Frames, locations: NDArray[np.void]) -> None:
    """For a file whose numbers are taken as they are."""
    check_finite(out.positions, locations)
    check_holes(out.positions, locations)
    if out.velocities is not None:
        check_finite(out.velocities, locations, "velocity")
