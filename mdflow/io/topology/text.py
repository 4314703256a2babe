"""Open topologies in text formats, after checking how they begin."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from io import TextIOWrapper
from pathlib import Path
from typing import TextIO

from mdflow.io.compression import is_packed, open_unpacked
from mdflow.io.topology.limits import check_atom_count
from mdflow.model.errors import InputError, error_context

_HEAD_CHARACTERS = 1 << 16


@contextmanager
def open_text(path: Path, kind: str, start: str = "") -> Iterator[TextIO]:
    """Open a text file, which may be packed, whose beginning must match the regular expression `start`.

    This keeps a large file of another kind from being loaded. If `start` has a group named `atoms`, that count is
    checked at once. `kind` names the format in messages, and errors raised within the context are prefixed with the
    path.
    """
    with open_unpacked(path) as raw, TextIOWrapper(raw, "utf-8-sig", "replace") as file, error_context(path):
        head = file.read(_HEAD_CHARACTERS)
        if not head.strip():
            raise InputError("is empty")
        if "\0" in head or not (match := re.match(start, head)):
            raise InputError(f"is not {kind} in plain ASCII or UTF-8 text")
        atoms = int(match.groupdict().get("atoms") or 0)
        check_atom_count(atoms)
        if atoms > path.stat().st_size and not is_packed(path):
            raise InputError(f"is damaged or cut short: it is too small for the {atoms:,} atoms that it counts")
        file.seek(0)
        yield file


def read_text(path: Path, kind: str, start: str = "") -> str:
    """Return the whole text of a file, after the checks of `open_text`."""
    with open_text(path, kind, start) as file:
        return file.read()
