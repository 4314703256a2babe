"""Read a text file of some format."""

import re
from pathlib import Path

from mdflow.model.errors import InputError, reading

_HEAD = 1 << 16


def read_text(path: Path, kind: str, start: str = "") -> str:
    """The file's beginning must match `start`, so that a large file of another kind is never loaded."""
    with reading(path), path.open(encoding="utf-8-sig", errors="replace") as file:
        head = file.read(_HEAD)
        if not head.strip():
            raise InputError(f"{path}: is empty")
        if "\0" in head or not re.match(start, head):
            raise InputError(f"{path}: is not {kind} in plain ASCII or UTF-8 text")
        return head + file.read()
