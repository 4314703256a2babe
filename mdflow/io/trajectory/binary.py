"""Helpers that the trajectory readers share: errors, scanning frame headers, reading bytes and checking values."""

import os
from collections.abc import Callable, Iterator, Sequence
from io import BufferedReader
from itertools import islice
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mdflow.backends import floats
from mdflow.backends.protocol import Backend
from mdflow.io.trajectory.read_ahead import HeaderReader
from mdflow.model.arrays import Array, Ints, Reals
from mdflow.model.frames import LOCATION, MAX_COORDINATE, Frames, Header, TrajectoryOptions

_MAX_BLOCK_FRAMES = 4096
_MIN_ZERO_RUN = 128
"""The number of consecutive zero values that suggests damage. A lost disk block is at least 512 zero bytes."""
ZEROED_BLOCK = "is damaged: a block of its coordinates is all zeros"
"""The cause that `BadFrame` gives for a frame with such a run of zeros."""
WHOSE = "those of the topology or, for a stripped trajectory, of 'input.trajectory_atoms'"
"""The words that say which atoms a frame should have."""

HeaderParser: TypeAlias = Callable[[bytes, int, int], tuple[int, Header | None]]
"""A function that parses a frame's header, given the frame's first bytes, its number and its offset.

It returns the frame's size in bytes and its `Header`, which is None if the frame holds no positions.
"""


class BadFile(Exception):
    """The error for a trajectory file that cannot be used. `formats.opened` adds the path to its message."""


class BadFrame(BadFile):
    """The error for a frame that cannot be used."""

    def __init__(self, frame: int, cause: str) -> None:
        super().__init__(frame, cause)  # Pickle makes the error anew from these, as when a worker has scanned a file.

    def __str__(self) -> str:
        return "frame {} {}".format(*self.args)


class CutShort(BadFrame):
    """The error for a file that ends inside its last frame, or sooner than its header says."""

    def __init__(self, frame: int, cause: str = "is cut short by the end of the file") -> None:
        super().__init__(frame, cause)


def check_end(frames: int, extra_bytes: int, stated_frames: int) -> None:
    """Raise `CutShort` if bytes follow the last whole frame, or if the header states more frames than there are.

    A header that states too few frames is only out of date, and is accepted.
    """
    if extra_bytes:
        raise CutShort(frames)
    if stated_frames > frames:
        raise CutShort(
            frames, f"is missing: the file is cut short of the {stated_frames:,} frames that its header counts"
        )


def no_header(frame: int, format_name: str) -> BadFrame:
    """Return the error for a frame that does not start with its format's signature."""
    if frame == 0:
        return BadFrame(frame, f"has no {format_name} header: the file is damaged, or is not in {format_name} format")
    return BadFrame(frame, f"has no {format_name} header: it is damaged, or frame {frame - 1} is")


def wrong_atom_count(frame: int, found: int, expected: int) -> BadFrame:
    """Return the error for a frame with an unexpected number of atoms."""
    return BadFrame(frame, f"has {found} atoms, but should have {expected}: {WHOSE}")


def frame_gone(frame: int) -> BadFrame:
    """Return the error for a frame that was indexed, but is no longer in its file."""
    return BadFrame(frame, "is gone: the file has shrunk since the run began")


def uses_box(periodic: Sequence[bool], options: TrajectoryOptions) -> bool:
    """Return whether to read a box whose file says which axes are periodic. Refuse one that is so along only some."""
    if options.use_box and any(periodic) != all(periodic):
        raise BadFile("is periodic along only some axes; to read it without its box, set 'input.use_box' to false")
    return options.use_box and all(periodic)


def walk(
    file: BufferedReader, head_bytes: int, signature_bytes: int, parse: HeaderParser, frame: int = 0, offset: int = 0
) -> Iterator[Header]:
    """Yield the header of each frame that holds positions, starting with number `frame` at byte `offset`.

    `parse` gets the first `head_bytes` of each frame. All frames of a file start with the same `signature_bytes`.
    """
    end = os.fstat(file.fileno()).st_size
    reader = HeaderReader(file)
    while offset < end:
        head = reader.read(head_bytes, offset)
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
    """Yield how many frames to scan in each block. Blocks start small, since a caller may need only a few frames."""
    size = 1
    while True:
        yield size
        size = min(2 * size, _MAX_BLOCK_FRAMES)


def in_blocks(headers: Iterator[Header]) -> Iterator[NDArray[np.void]]:
    """Group headers into arrays of locations, whose `file` is 0.

    If `headers` raises an error, the frames before the error are yielded first.
    """
    for size in block_sizes():
        rows: list[tuple[Any, ...]] = []
        try:
            rows.extend((0, *header) for header in islice(headers, size))
        finally:
            if rows:
                yield np.array(rows, LOCATION)
        if len(rows) < size:
            return


def even_blocks(start: int, size: int, frames: int) -> Iterator[NDArray[np.void]]:
    """Yield in blocks the locations of frames of `size` bytes, which follow each other from byte `start` on.

    Their steps and times are unknown, and the fields after those are zero.
    """
    first, counts = 0, block_sizes()
    while first < frames:
        block = np.zeros(min(next(counts), frames - first), LOCATION)
        numbers = first + np.arange(len(block))
        block["frame"], block["offset"], block["size"] = numbers, start + numbers * size, size
        block["step"], block["time"] = -1, np.nan
        yield block
        first += len(block)


def locate_by(
    scan: Callable[[BufferedReader, int], Iterator[Header]], file: BufferedReader, atoms: int
) -> Iterator[NDArray[np.void]]:
    """Yield in blocks the locations of the frames that `scan` finds one by one."""
    return in_blocks(scan(file, atoms))


def read_ranges(
    file: BufferedReader, locations: NDArray[np.void], spare: int = 0, empty: Callable[..., Array] = np.empty
) -> tuple[NDArray[np.uint8], Ints]:
    """Read the frames' bytes into one buffer, and return it with the offset of each frame in it.

    `empty` allocates the buffer, which has `spare` unused bytes at its end. Adjacent frames are read in one call.
    """
    offsets, sizes = locations["offset"], locations["size"]
    starts = np.concatenate([[0], np.cumsum(sizes)])
    data = empty((int(starts[-1]) + spare,), np.uint8)
    breaks = np.flatnonzero(offsets[1:] != offsets[:-1] + sizes[:-1]) + 1
    for first, stop in zip([0, *breaks], [*breaks, len(sizes)], strict=True):
        file.seek(offsets[first])
        if file.readinto(data[starts[first] : starts[stop]].data) != starts[stop] - starts[first]:
            raise frame_gone(locations["frame"][stop - 1])
    return data, starts[:-1]


def read_frame_bytes(
    file: BufferedReader, locations: NDArray[np.void], out: Frames, backend: Backend | None, spare: int = 0
) -> tuple[NDArray[np.uint8], Ints]:
    """Read as `read_ranges` does. With a back end, the bytes are ready to upload, and join `out.stored_bytes`."""
    data, starts = read_ranges(file, locations, spare, backend.staging if backend else np.empty)
    if backend:
        out.stored_bytes.append(data[: len(data) - spare])
    return data, starts


def scale_into(
    out: Array,
    stored: Reals,
    scale: float,
    locations: NDArray[np.void],
    backend: Backend | None = None,
    what: str = "coordinate",
) -> None:
    """Write `stored * scale` into `out`, and raise `BadFrame` for a value that is not finite or is absurdly large.

    With a back end, `out` is on its device. The product is taken in float64, so that a float32 coordinate far from the
    box keeps its digits.
    """
    if not (backend.unpack_floats if backend else floats.unpack)(stored, scale, out):
        check_finite(stored.astype(np.float64) * scale, locations, what)


def check_finite(vectors: Reals, locations: NDArray[np.void], what: str = "coordinate") -> None:
    """Raise `BadFrame` for the first value in (frame, atom, xyz) that is NaN or reaches `MAX_COORDINATE` in size."""
    if not -MAX_COORDINATE < vectors.min(initial=0) <= vectors.max(initial=0) < MAX_COORDINATE:
        frame, atom, axis = np.argwhere(~(np.abs(vectors) < MAX_COORDINATE))[0]
        cause = f"has a {what} that is not finite, or absurd: {vectors[frame, atom, axis]:g} for atom {atom}"
        raise BadFrame(locations["frame"][frame], cause)


def zero_runs(rows: Reals) -> Iterator[tuple[Any, ...]]:
    """Yield an index into `rows` for each long run of zeros along the last axis, as a lost disk block leaves.

    For speed, only every `_MIN_ZERO_RUN`-th value is tested. The values between two of them are read if both are zero.
    """
    sample = rows[..., ::_MIN_ZERO_RUN] == 0
    for *row, index in np.argwhere(sample[..., 1:] & sample[..., :-1]).tolist():
        place: tuple[Any, ...] = (*row, slice(index * _MIN_ZERO_RUN, (index + 1) * _MIN_ZERO_RUN))
        if not rows[place].any():
            yield place


def check_zeroed_blocks(positions: Reals, locations: NDArray[np.void]) -> None:
    """Raise `BadFrame` for a frame with a long run of zeros, in a format that stores x, y and z side by side."""
    for frame, _ in zero_runs(positions.reshape(len(positions), -1)):
        raise BadFrame(locations["frame"][frame], ZEROED_BLOCK)


def check_vectors(out: Frames, locations: NDArray[np.void]) -> None:
    """Raise `BadFrame` for damaged positions or velocities, in a format that needs no unit conversion."""
    check_finite(out.positions, locations)
    check_zeroed_blocks(out.positions, locations)
    if out.velocities is not None:
        check_finite(out.velocities, locations, "velocity")
