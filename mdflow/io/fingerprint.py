"""Recognise an input by its content, without reading a terabyte."""

import hashlib
import os
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from mdflow.model.errors import InputError, reading_file

_BLOCKS, _BLOCK_BYTES = 32, 1 << 16
_MARK_BYTES = 256


def fingerprint(path: Path, *, sampled: bool) -> dict[str, int | str]:
    """The size and a digest. If `sampled`, a large file is read in evenly spaced blocks, its two ends included."""
    with reading_file(path), path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        if sampled and size > _BLOCKS * _BLOCK_BYTES:
            offsets = (block * (size - _BLOCK_BYTES) // (_BLOCKS - 1) for block in range(_BLOCKS))
            found = hashlib.sha256(b"".join(os.pread(file.fileno(), _BLOCK_BYTES, offset) for offset in offsets))
        else:
            found = hashlib.file_digest(file, "sha256")
    return {"bytes": size, "digest": found.hexdigest()}


class FileWatcher:
    """Notices when a trajectory is no longer the one with this fingerprint. It may grow, as a live run's does."""

    def __init__(self, path: Path, known: dict[str, int | str]) -> None:
        self._path, self._known, self._size = path, known, int(known["bytes"])
        self._marks, self._checked = self._read_marks(), tuple[int, ...]()

    def check(self) -> None:
        with reading_file(self._path):
            status = self._path.stat()
        if (version := (status.st_ino, status.st_size, status.st_mtime_ns)) == self._checked:
            return
        if status.st_size > self._size:
            # Growth rewrites a header's count or an index, which could lie under one of the marks.
            same = any(old == new for old, new in zip(self._marks, self._read_marks(), strict=True))
        else:
            same = fingerprint(self._path, sampled=True) == self._known
        if not same:
            raise InputError(f"{self._path}: has changed since the job began, or a worker sees another file there")
        self._checked = version

    def _read_marks(self) -> list[bytes]:
        count = min(_MARK_BYTES, self._size // 2)
        with reading_file(self._path), self._path.open("rb") as file:
            return [os.pread(file.fileno(), count, offset) for offset in (self._size // 2, self._size - count)]


def digest(integers: ArrayLike) -> str:
    return hashlib.sha256(np.array(integers, "<i8").data).hexdigest()
