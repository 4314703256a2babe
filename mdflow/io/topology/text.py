"""Read a text file of some format."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from mdflow.io.topology.limits import check_atoms
from mdflow.model.errors import InputError, error_context, reading_file

_HEAD = 1 << 16


@contextmanager
def opened_text(path: Path, kind: str, start: str = "") -> Iterator[TextIO]:
    """The file's beginning must match `start`, so that a large file of another kind is never loaded.

    A group `atoms` in that is their count, which is checked at once.
    """
    with reading_file(path), path.open(encoding="utf-8-sig", errors="replace") as file, error_context(path):
        head = file.read(_HEAD)
        if not head.strip():
            raise InputError("is empty")
        if "\0" in head or not (found := re.match(start, head)):
            raise InputError(f"is not {kind} in plain ASCII or UTF-8 text")
        check_atoms(atoms := int(found.groupdict().get("atoms") or 0))
        if atoms > path.stat().st_size:
            raise InputError(f"is damaged or cut short: it is too small for the {atoms:,} atoms that it counts")
        file.seek(0)
        yield file


def read_text(path: Path, kind: str, start: str = "") -> str:
    with opened_text(path, kind, start) as file:
        return file.read()
