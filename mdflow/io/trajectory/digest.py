"""Digests of a trajectory's frames, which tell later whether stored results still belong to them."""

import threading
from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import xxhash
from numpy.typing import NDArray

from mdflow.io.trajectory import binary, netcdf, trr
from mdflow.io.trajectory.formats import opened
from mdflow.io.trajectory.netcdf_header import read_header
from mdflow.io.trajectory.read import read_frames
from mdflow.model.arrays import Reals
from mdflow.model.errors import reading_file
from mdflow.model.frames import FrameIndex, Locations, StoredBytes

_READ_BYTES = 16 << 20
"""The bytes that are read at once. Smaller pieces would wait more often for the GIL."""
_DECODED_ATOM_FRAMES = 500_000
"""The atoms times frames that are decoded at once."""


class SourceDigest(NamedTuple):
    """Two digests of some frames. The frames are the same as before if either digest is."""

    stamp: str
    """A digest of the frames' places and of their files' sizes and times, which takes no reading."""
    content: str
    """A digest of the frames' bytes, which a copied or longer file still has."""


def digest_source(index: FrameIndex, atoms: int) -> SourceDigest:
    """Return both digests of the indexed frames, which have `atoms` atoms in their files."""
    return SourceDigest(stamp_of(index), content_digest(index, atoms))  # In this order, a later change voids the stamp.


class RunningDigest:
    """The digests of a task's frames, taken from the bytes that the task has read anyway, where it can pass those on.

    Reading the bytes a second time would cost a GPU some of its rate.
    """

    def __init__(self, index: FrameIndex, atoms: int) -> None:
        self._index, self._atoms, self._stamp = index, atoms, stamp_of(index)
        self._running, self._content, self._lock = xxhash.xxh3_128(), "", threading.Lock()
        self._files_to_come = deque(index[rows] for _, rows in index.runs_by_file())
        self._missing_bytes = 0
        """The bytes that are still to come from the file that is being read."""
        self._frames_taken = 0
        self.reads_again = not index.on_device
        """Whether `add` will get no bytes. `result` should then be called early, while the file is in the cache."""

    def add(self, rows: slice, stored_bytes: StoredBytes) -> None:
        """Take the `Frames.stored_bytes` of some rows of the index. They count only if they are the next rows."""
        if rows.start != self._frames_taken:
            return
        self._frames_taken = rows.stop
        for piece in () if self.reads_again or self._content else stored_bytes:
            if not self._missing_bytes:
                factors, ranges = _factors_and_ranges(self._files_to_come[0], self._atoms)
                self._running.update(factors.data)
                self._missing_bytes = int(ranges["size"].sum())
                self._files_to_come.popleft()
            self._running.update(piece.data)
            self._missing_bytes -= len(piece)

    def result(self) -> SourceDigest:
        """Return the digests of all the frames. Unless `add` has had all their bytes, this reads them."""
        with self._lock:
            if not self._content:
                has_all = not (self._files_to_come or self._missing_bytes)
                self._content = self._running.hexdigest() if has_all else content_digest(self._index, self._atoms)
        return SourceDigest(self._stamp, self._content)


def stamp_of(index: FrameIndex) -> str:
    """Return `SourceDigest.stamp`. It includes each file's time of last change, which no program can set back."""
    digest = xxhash.xxh3_128(np.ascontiguousarray(index.locations["frame"], "<i8").data)
    for source, rows in index.runs_by_file():
        with reading_file(source.path):
            status = source.path.stat()
        digest.update(
            f"{len(index[rows]), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns}".encode()
        )
    return digest.hexdigest()


def content_digest(index: FrameIndex, atoms: int) -> str:
    """Return `SourceDigest.content`. The work is done in a few large steps, which do not hold the GIL."""
    digest = xxhash.xxh3_128()
    for _, rows in index.runs_by_file():
        pieces = _stored_bytes if index.locations["size"][rows].all() else _decoded_values
        for piece in pieces(index[rows], atoms):
            digest.update(piece.data)
    return digest.hexdigest()


def _factors_and_ranges(index: FrameIndex, atoms: int) -> tuple[Reals, Locations]:
    """Return what the digest of some frames of one file covers: any factors that scale them, and ranges of bytes."""
    factors = []
    with opened(index.files[index.locations["file"][0]]) as (file, file_format):
        if file_format is netcdf.FORMAT:  # The header says what the bytes mean, and a user may correct it.
            variables = read_header(file).variables
            factors = [netcdf.scale(name, variables[name].attributes) for name in netcdf.UNITS if name in variables]
    ranges = trr.with_velocities(index.locations, atoms) if file_format is trr.FORMAT else index.locations
    return np.array(factors, "<f8"), ranges


def _stored_bytes(index: FrameIndex, atoms: int) -> Iterator[NDArray[Any]]:
    """Yield the bytes of some frames of one file, after any factors that scale them. The pieces share a buffer."""
    factors, ranges = _factors_and_ranges(index, atoms)
    yield factors
    count = max(_READ_BYTES // int(ranges["size"][0]), 1)
    parts = [ranges[first : first + count] for first in range(0, len(ranges), count)]
    buffer = np.empty(max(int(part["size"].sum()) for part in parts), np.uint8)
    with opened(index.files[ranges["file"][0]]) as (file, _):
        for part in parts:
            yield binary.read_ranges(file, part, empty=lambda shape, _: buffer[: shape[0]])[0]


def _decoded_values(index: FrameIndex, atoms: int) -> Iterator[NDArray[Any]]:
    """Yield the values of each frame of one file, for a format in which no range of bytes holds a frame."""
    step = max(_DECODED_ATOM_FRAMES // atoms, 1)
    for part in (index[start : start + step] for start in range(0, len(index), step)):
        frames = read_frames(part, atoms, velocities=True)
        for row, has_velocities in enumerate(part.locations["velocities"]):
            yield from (frames.positions[row], frames.box[row])
            if has_velocities and frames.velocities is not None:
                yield frames.velocities[row]
