"""Fingerprints that identify an input file by its content, without reading all of a large one."""

import hashlib
import os
import sys
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from mdflow.model.errors import InputError, reading_file

_BLOCKS, _BLOCK_BYTES = 32, 1 << 16
_SAMPLE_BYTES = 256


def fingerprint(path: Path, *, sampled: bool, limit: int = sys.maxsize) -> dict[str, int | str]:
    """Return the file's size and SHA-256 digest.

    If `sampled`, the digest of a large file covers only evenly spaced blocks, which include its two ends. A `limit`
    gives the sampled fingerprint that the file had when it was that long, if it has only grown since.
    """
    with reading_file(path), path.open("rb") as file:
        size = min(os.fstat(file.fileno()).st_size, limit)
        if sampled and size > _BLOCKS * _BLOCK_BYTES:
            offsets = (block * (size - _BLOCK_BYTES) // (_BLOCKS - 1) for block in range(_BLOCKS))
            sha256 = hashlib.sha256(b"".join(os.pread(file.fileno(), _BLOCK_BYTES, offset) for offset in offsets))
        else:
            sha256 = hashlib.sha256(file.read(size)) if sampled else hashlib.file_digest(file, "sha256")
    return {"bytes": size, "digest": sha256.hexdigest()}


class FileWatcher:
    """A check that a trajectory is still the file with a known fingerprint.

    The file may grow, as that of a running simulation does.
    """

    def __init__(self, path: Path, known: dict[str, int | str]) -> None:
        self._path = path
        self._known = known
        self._size = int(known["bytes"])
        self._samples = self._read_samples()
        self._checked_version: tuple[int, ...] = ()

    def check(self) -> None:
        """Raise `InputError` if the file has changed in any way other than by growing."""
        with reading_file(self._path):
            status = self._path.stat()
        if (version := (status.st_ino, status.st_size, status.st_mtime_ns)) == self._checked_version:
            return
        if status.st_size > self._size:
            # Growth rewrites a header's count or an index, which could overlap one sample, so one match is enough.
            same = any(old == new for old, new in zip(self._samples, self._read_samples(), strict=True))
        else:
            same = fingerprint(self._path, sampled=True) == self._known
        if not same:
            raise InputError(f"{self._path}: has changed since the job began, or a worker sees another file there")
        self._checked_version = version

    def _read_samples(self) -> list[bytes]:
        """Read a few bytes from the middle and from the end of the file's original extent."""
        count = min(_SAMPLE_BYTES, self._size // 2)
        with reading_file(self._path), self._path.open("rb") as file:
            return [os.pread(file.fileno(), count, offset) for offset in (self._size // 2, self._size - count)]


def digest_integers(integers: ArrayLike) -> str:
    """Return the SHA-256 digest of an array of integers, such as atom indices, whatever its dtype."""
    return hashlib.sha256(np.array(integers, "<i8").data).hexdigest()
