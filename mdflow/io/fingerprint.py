"""Recognise an input by its content, without reading a terabyte."""

import hashlib
import os
from pathlib import Path

from mdflow.model.errors import reading

_BLOCKS, _BLOCK_BYTES = 32, 1 << 16


def fingerprint(path: Path, *, sampled: bool) -> dict[str, int | str]:
    """The size and a digest. If `sampled`, a large file is read in evenly spaced blocks, its two ends included."""
    with reading(path), path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        if sampled and size > _BLOCKS * _BLOCK_BYTES:
            offsets = (block * (size - _BLOCK_BYTES) // (_BLOCKS - 1) for block in range(_BLOCKS))
            digest = hashlib.sha256(b"".join(os.pread(file.fileno(), _BLOCK_BYTES, offset) for offset in offsets))
        else:
            digest = hashlib.file_digest(file, "sha256")
    return {"bytes": size, "digest": digest.hexdigest()}
