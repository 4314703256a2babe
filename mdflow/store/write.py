"""The writing of results to a store.

A chunk is the range of frames that is evaluated and marked as done together. In each array it covers one or more files
(Zarr chunks). Data is lost if two writers share a file, so a task writes only the files of its own chunk.
"""

import json
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, Self

import numpy as np

from mdflow.io.trajectory.digest import SourceDigest
from mdflow.model.arrays import Bools, Reals
from mdflow.model.errors import InputError, RunError, os_errors_as_run_failure
from mdflow.model.warnings import JobWarning, first_of_each_code
from mdflow.store.encoding import checksum_matches
from mdflow.store.files import METADATA
from mdflow.store.lease import Lease
from mdflow.store.records import Segment, decode_record, encode_record, record_key
from mdflow.store.schema import DONE
from mdflow.store.snapshot import Snapshot


def read_attributes(lease: Lease) -> dict[str, Any]:
    """Return a leased store's root attributes."""
    return _root_metadata(lease)["attributes"]


def update_attributes(lease: Lease, attributes: Mapping[str, Any]) -> None:
    """Replace some of a leased store's root attributes, all in one write."""
    metadata = _root_metadata(lease)
    metadata["attributes"] |= attributes
    with os_errors_as_run_failure(lease.store):
        lease.write(METADATA, json.dumps(metadata, indent=2).encode())


def _root_metadata(lease: Lease) -> dict[str, Any]:
    with os_errors_as_run_failure(lease.store):
        content = lease.folder.read(METADATA)
        lease.check()
    if content is None:
        raise RunError(f"{lease.store}: its file {METADATA} has been lost during the run")
    return json.loads(content)


class StoreWriter:
    """The variables of a leased store, opened for writing.

    Opening costs more than writing a chunk, so a worker keeps one `StoreWriter` until the store is resized.
    """

    def __init__(self, lease: Lease) -> None:
        self._lease = lease
        self.layouts = Snapshot(lease.folder).layouts
        self.extends_chunks = self.layouts[DONE.name].has_checksums
        """Whether a chunk may be written in several parts. In format version 1, it is done as a whole."""

    def write(self, name: str, first: int, rows: Reals | Bools) -> None:
        """Write `rows`, one for each frame, to the array `name`, starting at frame `first`.

        The other rows of the same files are kept. Those before `first` are results, so their file must be sound.
        """
        layout, stop = self.layouts[name], first + len(rows)
        with os_errors_as_run_failure(self._lease.store):
            for key, (frames, *others) in layout.files(range(first, stop)):
                earlier = None
                if first > frames.start or stop < min(frames.stop, layout.shape[0]):
                    earlier = content if checksum_matches(content := self._lease.folder.read(key)) else None
                if first > frames.start and not earlier:
                    raise RunError(f"{self._lease.store}: its file {key} has been lost or damaged during the run")
                values = rows[(slice(max(frames.start - first, 0), frames.stop - first), *others)]
                self._lease.write(key, *layout.encode(values, max(first - frames.start, 0), earlier))

    def record(self, segment: Segment) -> None:
        """Put a segment in its chunk's record, in place of any that start there or later. This precedes `mark_done`."""
        start, chunk_frames = segment.frames.start, self.layouts[DONE.name].file_shape[0]
        if self.extends_chunks:
            with os_errors_as_run_failure(self._lease.store):
                key = record_key(start, chunk_frames)
                known = decode_record(self._lease.folder.read(key)) if start % chunk_frames else []
                earlier = (other for other in known if other.frames.start < start)
                self._lease.write(key, encode_record([*earlier, segment]))

    def mark_done(self, frames: range) -> None:
        """Mark frames of one chunk as done. Call this last, so that the results of a marked frame are always there."""
        self.write(DONE.name, frames.start, np.ones(len(frames), bool))


class _RowBuffer:
    """A buffer that collects consecutive frames of one array, and writes them whenever they fill a file."""

    def __init__(self, store_writer: StoreWriter, name: str, first: int) -> None:
        self._store_writer = store_writer
        self._name = name
        self._first_frame = first
        self._row_count = 0
        layout = store_writer.layouts[name]
        self._buffer = np.empty((layout.file_shape[0], *layout.shape[1:]), layout.dtype)

    def append(self, rows: Reals) -> None:
        file_frames = len(self._buffer)
        while len(rows):
            room = file_frames - self._first_frame % file_frames
            if self._row_count or len(rows) < room:
                taken = min(len(rows), room - self._row_count)
                self._buffer[self._row_count : self._row_count + taken] = rows[:taken]
                self._row_count += taken
                if self._row_count == room:
                    self.flush()
            else:
                taken = len(rows) - (len(rows) - room) % file_frames
                self._write(rows[:taken])
            rows = rows[taken:]

    def _write(self, rows: Reals) -> None:
        self._store_writer.write(self._name, self._first_frame, rows)
        self._first_frame += len(rows)

    def unwritten(self) -> Reals:
        """Return a copy of the rows that do not fill a file yet."""
        return self._buffer[: self._row_count].copy()

    def flush(self) -> None:
        """Write the buffered rows, even if they do not fill a file."""
        if self._row_count:
            self._write(self._buffer[: self._row_count])
            self._row_count = 0


class ChunkWriter:
    """A context manager that writes the results of one task, batch by batch, on a background thread.

    `frames` are those of one chunk that are not done yet. The thread compresses and writes one batch while the task
    evaluates the next. Every `save_seconds`, and if the task fails or is stopped, the frames so far are marked as done.
    Leaving the block without an error writes the remaining rows and the record, but leaves `mark_done` to the caller.
    """

    def __init__(
        self, store_writer: StoreWriter, frames: range, digest_source: Callable[[], SourceDigest], save_seconds: float
    ) -> None:
        self._store_writer = store_writer
        self._frames = frames
        self._save_seconds = save_seconds
        self._last_save = time.monotonic()
        self._appended = 0
        self.warnings: list[JobWarning] = []
        """The first warning of each kind about the frames so far."""
        self._buffers: dict[str, _RowBuffer] = {}
        self._threads = ThreadPoolExecutor(2)
        self._source = self._threads.submit(digest_source)
        self._pending_write = self._threads.submit(lambda: None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        self._threads.shutdown()
        if failure is None:
            self._pending_write.result()
            self._flush()
        elif self._appended and not self._pending_write.exception():
            with suppress(InputError, RunError):  # The first failure is the one to report.
                self._save()

    def append(self, batch: Mapping[str, Reals], warnings: list[JobWarning]) -> None:
        """Start writing each variable's next frames, once the previous batch has been written."""
        self._pending_write.result()
        self.warnings = first_of_each_code(self.warnings + warnings)
        self._pending_write = self._threads.submit(self._append, batch)

    def _append(self, batch: Mapping[str, Reals]) -> None:
        for name, values in batch.items():
            if name not in self._buffers:
                self._buffers[name] = _RowBuffer(self._store_writer, name, self._frames.start)
            self._buffers[name].append(values)
        self._appended += len(values)
        if time.monotonic() - self._last_save > self._save_seconds:
            self._save()

    def _flush(self) -> None:
        for buffer in self._buffers.values():
            buffer.flush()
        self._store_writer.record(Segment(self._frames, self._source.result(), self.warnings))

    def _save(self) -> None:
        """Mark the frames so far as done, unless they are all the frames."""
        if self._store_writer.extends_chunks and self._appended < len(self._frames):
            self._flush()
            self._store_writer.mark_done(self._frames[: self._appended])
            self._last_save = time.monotonic()


def write_span(
    store_writer: StoreWriter, chunk: range, stop: int, before: Mapping[str, Reals], span: Mapping[str, Reals]
) -> dict[str, Reals]:
    """Write the next frames of a chunk that several tasks write one after another, and return the rows left over.

    `span` has each variable's values for the frames that end just before frame `stop`. Rows that do not fill a file yet
    are returned, and must be passed to the next call as `before`. So a file is only ever written whole, and a task that
    runs twice does no harm.
    """
    unwritten = {}
    for name, values in span.items():
        carried = before.get(name, values[:0])
        buffer = _RowBuffer(store_writer, name, stop - len(values) - len(carried))
        buffer.append(carried)
        buffer.append(values)
        if stop == chunk.stop:
            buffer.flush()
        unwritten[name] = buffer.unwritten()
    return unwritten
