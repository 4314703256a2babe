"""Write one task's frames. Zarr loses data if two writers share a file, so a task writes only files that it owns."""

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


class _Fenced(LocalStore):
    """Checks the lease between drafting a file and renaming it. A run that takes the store over removes the drafts, so
    a writer that has slept through that changes nothing, wherever it fell asleep."""

    def __init__(self, lease: Lease) -> None:
        super().__init__(lease.store)
        self._lease = lease

    def set_sync(self, key: str, value: Buffer) -> None:
        path = self.root / key
        draft = path.with_suffix(f".{uuid.uuid4().hex}.partial")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(value.as_numpy_array().data)
            self._lease.check()
            draft.replace(path)
        except FileNotFoundError:
            self._lease.check()
            raise
        finally:
            draft.unlink(missing_ok=True)

    async def set(self, key: str, value: Buffer) -> None:
        await asyncio.to_thread(self.set_sync, key, value)


def update_attributes(lease: Lease, attributes: Mapping[str, Any]) -> None:
    """Replace some of a leased store's root attributes, all in one write."""
    with os_errors_as_run_failure(lease.store):
        zarr.open_group(_Fenced(lease), mode="r+", use_consolidated=True).update_attributes(dict(attributes))


class StoreWriter:
    """A leased store. Opening an array costs as much as writing to it, so a worker keeps this."""

    def __init__(self, lease: Lease) -> None:
        self._path = lease.store
        # Else Zarr searches each file for a value that is not NaN, on its one thread for all the writers of a process.
        with os_errors_as_run_failure(self._path), zarr.config.set({"array.write_empty_chunks": True}):
            self.arrays: dict[str, Any] = dict(zarr.open_group(_Fenced(lease), mode="r+").arrays())

    def write(self, name: str, first: int, rows: Reals | Bools) -> None:
        with os_errors_as_run_failure(self._path):
            self.arrays[name][first : first + len(rows)] = rows

    def mark(self, chunk: range) -> None:
        """This goes last, so a chunk that is marked is whole."""
        self.write(DONE.name, chunk.start, np.ones(len(chunk), bool))


class _RowBuffer:
    """Collects an array's frames until they fill a file."""

    def __init__(self, store_writer: StoreWriter, name: str, first: int) -> None:
        self._store_writer, self._name, self._first, self._held = store_writer, name, first, 0
        array = store_writer.arrays[name]
        self._buffer = np.empty((array.chunks[0], *array.shape[1:]), array.dtype)

    def append(self, rows: Reals) -> None:
        size = len(self._buffer)
        while len(rows):
            if self._held or len(rows) < size:
                taken = min(len(rows), size - self._held)
                self._buffer[self._held : self._held + taken] = rows[:taken]
                self._held += taken
                if self._held == size:
                    self.flush()
            else:
                taken = len(rows) // size * size
                self._write(rows[:taken])
            rows = rows[taken:]

    def _write(self, rows: Reals) -> None:
        self._store_writer.write(self._name, self._first, rows)
        self._first += len(rows)

    def unwritten(self) -> Reals:
        """Return a copy of the rows that do not fill a file yet."""
        return self._buffer[: self._held].copy()

    def flush(self) -> None:
        if self._held:
            self._write(self._buffer[: self._held])
            self._held = 0


class ChunkWriter:
    """Compresses and writes a batch on a thread of its own, while the task feeds the device the next."""

    def __init__(self, store_writer: StoreWriter, frames: range) -> None:
        self._store_writer, self._frames = store_writer, frames
        self._rows: dict[str, _RowBuffer] = {}
        self._thread = ThreadPoolExecutor(1)
        self._writing = self._thread.submit(lambda: None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        self._thread.shutdown()
        if failure is None:
            self._writing.result()
            for rows in self._rows.values():
                rows.flush()

    def append(self, batch: Mapping[str, Reals]) -> None:
        self._writing.result()
        self._writing = self._thread.submit(self._append, batch)

    def _append(self, batch: Mapping[str, Reals]) -> None:
        for name, values in batch.items():
            if name not in self._rows:
                self._rows[name] = _RowBuffer(self._store_writer, name, self._frames.start)
            self._rows[name].append(values)


def write_span(
    store_writer: StoreWriter, chunk: range, stop: int, before: Mapping[str, Reals], span: Mapping[str, Reals]
) -> dict[str, Reals]:
    """For a chunk that several tasks write in turn. The span ends at frame `stop`.

    Returns the rows that fill no file yet, which are the next span's `before`. So a file is only ever written whole,
    and a task that runs twice does no harm.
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
