"""Write one task's frames. Zarr loses data if two writers share a file, so a task writes only files that it owns."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Self

import numpy as np
import zarr

from mdflow.model.arrays import Reals
from mdflow.store.schema import DONE


def open_arrays(path: Path) -> dict[str, Any]:
    """Opening an array costs as much as writing to it, so a worker keeps these."""
    # Else Zarr searches each file for a value that is not NaN, on its one thread for all the writers of a process.
    with zarr.config.set({"array.write_empty_chunks": True}):
        return dict(zarr.open_group(path, mode="r+").arrays())


class _Rows:
    """Collects an array's frames until they fill a file."""

    def __init__(self, array: Any, first: int) -> None:
        self._array, self._first, self._held = array, first, 0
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
        self._array[self._first : self._first + len(rows)] = rows
        self._first += len(rows)

    def flush(self) -> None:
        if self._held:
            self._write(self._buffer[: self._held])
            self._held = 0


class ChunkWriter:
    """Compresses and writes a batch on a thread of its own, while the task feeds the device the next."""

    def __init__(self, arrays: Mapping[str, Any], frames: range) -> None:
        self._arrays, self._frames = arrays, frames
        self._rows: dict[str, _Rows] = {}
        self._thread = ThreadPoolExecutor(1)
        self._writing = self._thread.submit(lambda: None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        """`done` goes last, so a chunk that is marked is whole."""
        self._thread.shutdown()
        if failure is None:
            self._writing.result()
            for rows in self._rows.values():
                rows.flush()
            self._arrays[DONE.name][self._frames.start : self._frames.stop] = True

    def append(self, batch: Mapping[str, Reals]) -> None:
        self._writing.result()
        self._writing = self._thread.submit(self._append, batch)

    def _append(self, batch: Mapping[str, Reals]) -> None:
        for name, values in batch.items():
            if name not in self._rows:
                self._rows[name] = _Rows(self._arrays[name], self._frames.start)
            self._rows[name].append(values)
