"""The writing of results to a store.

A chunk is the range of frames that is evaluated and marked as done together. In each array it covers one or more files
(Zarr chunks). Zarr loses data if two writers share a file, so a task writes only the files of its own chunk.
"""

import asyncio
import uuid
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self

import numpy as np
import zarr
from zarr.abc.buffer import Buffer
from zarr.storage import LocalStore

from mdflow.model.arrays import Bools, Reals
from mdflow.model.errors import os_errors_as_run_failure
from mdflow.store.lease import Lease
from mdflow.store.schema import DONE


class _LeasedStore(LocalStore):
    """A local Zarr store that changes files only while the run holds its lease.

    Each file is written under a temporary name, and the lease is checked before it is renamed. A run that takes the
    store over removes the temporary files. So a writer that was suspended meanwhile changes nothing, even if it had
    passed the check.
    """

    def __init__(self, lease: Lease) -> None:
        super().__init__(lease.store)
        self._lease = lease

    def set_sync(self, key: str, value: Buffer) -> None:
        path = self.root / key
        temporary = path.with_suffix(f".{uuid.uuid4().hex}.partial")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            temporary.write_bytes(value.as_numpy_array().data)
            self._lease.check()
            temporary.replace(path)
        except FileNotFoundError:
            self._lease.check()
            raise
        finally:
            temporary.unlink(missing_ok=True)

    async def set(self, key: str, value: Buffer) -> None:
        await asyncio.to_thread(self.set_sync, key, value)


def update_attributes(lease: Lease, attributes: Mapping[str, Any]) -> None:
    """Replace some of a leased store's root attributes, all in one write."""
    with os_errors_as_run_failure(lease.store):
        zarr.open_group(_LeasedStore(lease), mode="r+", use_consolidated=True).update_attributes(dict(attributes))


class StoreWriter:
    """The arrays of a leased store, opened for writing.

    Opening an array costs as much as writing to it, so a worker keeps one `StoreWriter` for the whole job.
    """

    def __init__(self, lease: Lease) -> None:
        self._path = lease.store
        # Without this setting Zarr searches each file for a value that is not NaN before it writes it, and does so on
        # one thread for all the writers of a process.
        with os_errors_as_run_failure(self._path), zarr.config.set({"array.write_empty_chunks": True}):
            self.arrays: dict[str, Any] = dict(zarr.open_group(_LeasedStore(lease), mode="r+").arrays())

    def write(self, name: str, first: int, rows: Reals | Bools) -> None:
        """Write `rows`, one for each frame, to the array `name`, starting at frame `first`."""
        with os_errors_as_run_failure(self._path):
            self.arrays[name][first : first + len(rows)] = rows

    def mark_done(self, chunk: range) -> None:
        """Mark a chunk's frames as done. Call this last, so that a marked chunk is always complete."""
        self.write(DONE.name, chunk.start, np.ones(len(chunk), bool))


class _RowBuffer:
    """A buffer that collects consecutive frames of one array, and writes them whenever they fill a file."""

    def __init__(self, store_writer: StoreWriter, name: str, first: int) -> None:
        self._store_writer = store_writer
        self._name = name
        self._first_frame = first
        self._row_count = 0
        array = store_writer.arrays[name]
        self._buffer = np.empty((array.chunks[0], *array.shape[1:]), array.dtype)

    def append(self, rows: Reals) -> None:
        file_frames = len(self._buffer)
        while len(rows):
            if self._row_count or len(rows) < file_frames:
                taken = min(len(rows), file_frames - self._row_count)
                self._buffer[self._row_count : self._row_count + taken] = rows[:taken]
                self._row_count += taken
                if self._row_count == file_frames:
                    self.flush()
            else:
                taken = len(rows) // file_frames * file_frames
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
    """A context manager that writes one chunk's results, batch by batch, on a background thread.

    The thread compresses and writes one batch while the task evaluates the next. Leaving the block without an error
    writes the remaining rows, but does not mark the chunk as done.
    """

    def __init__(self, store_writer: StoreWriter, frames: range) -> None:
        self._store_writer = store_writer
        self._frames = frames
        self._buffers: dict[str, _RowBuffer] = {}
        self._thread = ThreadPoolExecutor(1)
        self._pending_write = self._thread.submit(lambda: None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        self._thread.shutdown()
        if failure is None:
            self._pending_write.result()
            for buffer in self._buffers.values():
                buffer.flush()

    def append(self, batch: Mapping[str, Reals]) -> None:
        """Start writing each variable's next frames, once the previous batch has been written."""
        self._pending_write.result()
        self._pending_write = self._thread.submit(self._append, batch)

    def _append(self, batch: Mapping[str, Reals]) -> None:
        for name, values in batch.items():
            if name not in self._buffers:
                self._buffers[name] = _RowBuffer(self._store_writer, name, self._frames.start)
            self._buffers[name].append(values)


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
