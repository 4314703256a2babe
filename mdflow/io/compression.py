"""Opening of input files that may have been packed with gzip or bzip2."""

import bz2
import gzip
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path
from typing import BinaryIO, cast

from mdflow.model.errors import InputError, reading_file

PACKED_EXTENSIONS = ".gz", ".bz2"
_PACKED_START = re.compile(rb"(?P<gzip>\x1f\x8b\x08)|BZh\d1AY")


def starts_packed(file: BufferedReader) -> bool:
    """Return whether a file that has just been opened begins as gzip or bzip2 writes it."""
    return bool(_PACKED_START.match(file.peek()))


def is_packed(path: Path) -> bool:
    """Return whether the file at a path begins as gzip or bzip2 writes it."""
    with reading_file(path), path.open("rb") as file:
        return starts_packed(file)


@contextmanager
def open_unpacked(path: Path) -> Iterator[BinaryIO]:
    """Open a file for reading, and unpack it as it is read if it is packed. Raise `InputError` if that fails."""
    with reading_file(path), path.open("rb") as file:
        if not (start := _PACKED_START.match(file.peek())):
            yield file
            return
        try:
            with gzip.open(file) if start["gzip"] else bz2.open(file) as unpacked:
                yield cast(BinaryIO, unpacked)
        except (EOFError, OSError, zlib.error) as error:
            raise InputError(f"{path}: is damaged or cut short, and cannot be unpacked: {error}") from None
