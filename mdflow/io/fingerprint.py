"""Recognise an input by its content, without reading a terabyte."""

import hashlib
import os
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from mdflow.model.errors import reading

_BLOCKS, _BLOCK_BYTES = 32, 1 << 16


def fingerprint(path: Path, *, sampled: bool) -> dict[str, int | str]:
    """The size and a digest. If `sampled`, a large file is read in evenly spaced blocks, its two ends included."""
    with reading(path), path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        if sampled and size > _BLOCKS * _BLOCK_BYTES:
            offsets = (block * (size - _BLOCK_BYTES) // (_BLOCKS - 1) for block in range(_BLOCKS))
            found = hashlib.sha256(b"".join(os.pread(file.fileno(), _BLOCK_BYTES, offset) for offset in offsets))
        else:
            found = hashlib.file_digest(file, "sha256")
    return {"bytes": size, "digest": found.hexdigest()}


def digest(integers: ArrayLike) -> str:
    return hashlib.sha256(np.array(integers, "<i8").data).hexdigest()
