"""Write one task's frames. Zarr loses data if two writers share a file, so a task writes only files that it owns."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from mdflow.model.arrays import Reals
from mdflow.store.schema import DONE


def open_arrays(path: Path) -> dict[str, Any]:
    """Opening an array costs as much as writing to it, so a worker keeps these."""
    return dict(zarr.open_group(path, mode="r+").arrays())


class _Rows:
    """Collects an array's frames until they fill a file."""

    def __init__(self, array: Any, first: int) -> None:
        self._array, self._first, self._held = array, first, 0
        self._buffer = np.empty((array.chunks[0], *array.shape[1:]), array.dtype)

    def append(self, rows: Reals) -> None:
        while len(rows):
            taken = min(len(rows), len(self._buffer) - self._held)
            self._buffer[self._held : self._held + taken] = rows[:taken]
            self._held, rows = self._held + taken, rows[taken:]
            if self._held == len(self._buffer):
                self.flush()

    def flush(self) -> None:
        if self._held:
            self._array[self._first : self._first + self._held] = self._buffer[: self._held]
            self._first, self._held = self._first + self._held, 0


class ChunkWriter:
    def __init__(self, arrays: Mapping[str, Any], frames: range) -> None:
        self._arrays, self._frames = arrays, frames
        self._rows: dict[str, _Rows] = {}

    def append(self, batch: Mapping[str, Reals]) -> None:
        for name, values in batch.items():
            if name not in self._rows:
                self._rows[name] = _Rows(self._arrays[name], self._frames.start)
            self._rows[name].append(values)

    def finish(self) -> None:
        """`done` goes last, so a chunk that is marked is whole."""
        for rows in self._rows.values():
            rows.flush()
        self._arrays[DONE.name][self._frames.start : self._frames.stop] = True
