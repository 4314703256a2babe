"""GROMACS index files."""

import re
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import TextIO

import numpy as np

from mdflow.io.signatures import INDEX, expecting
from mdflow.model.arrays import Ints, Reals
from mdflow.model.errors import InputError, error_context, reading_file

_NUMBERS = re.compile(r"([0-9\s]*(?:(?<!\S)-[0-9][0-9\s]*)*)(?:;.*)?", re.ASCII | re.DOTALL)
_NAME_END = re.compile(r"\]\s*(?:;|$)")
_LONG_LINE = 1 << 14


class IndexFile:
    """Its form is checked at once, and a group's atoms only when they are asked for."""

    def __init__(self, path: Path):
        self.path = path
        with (
            expecting(path, INDEX),
            reading_file(path),
            path.open(encoding="utf-8-sig", errors="replace") as file,
            error_context(path),
        ):
            self._groups = _read_groups(file)

    @property
    def names(self) -> list[str]:
        return list(self._groups)

    def atoms(self, name: str, limit: int, *, as_listed: bool = False) -> Ints:
        """Return a group's atoms from 0, in a topology of `limit` atoms. Unless `as_listed`, they ascend, each once."""
        (line, numbers), *repeats = ((line, _numbers(rows, as_listed)) for line, rows in self._groups[name].items())
        group = f"the group {name!r} on line {line} of {self.path}"
        for other_line, others in repeats:
            if not np.array_equal(numbers, others):
                difference = "other atoms or in another order" if as_listed else "other atoms"
                raise InputError(f"{group} comes again on line {other_line}, with {difference}")
        if len(numbers) == 0:
            raise InputError(f"{group} is empty")
        for number in numbers.min(), numbers.max():
            if not 1 <= number <= limit:
                raise InputError(f"{group} lists atom {number:.15g}, but the topology has atoms 1 to {limit}")
        return numbers.astype(np.int32) - 1


def _numbers(rows: list[str], as_listed: bool) -> Reals:
    """As reals, numbers of any length are read without overflow."""
    numbers = np.fromstring(" ".join(rows), sep=" ")
    if as_listed:
        return numbers
    numbers.sort()
    return np.delete(numbers, np.flatnonzero(numbers[1:] == numbers[:-1]))


def _read_groups(file: TextIO) -> dict[str, dict[int, list[str]]]:
    """For each name, the rows of numbers under each line that has it."""
    groups: dict[str, dict[int, list[str]]] = {}
    rows: list[str] = []
    for number, line in _lines(file):
        if match := _NUMBERS.fullmatch(line):
            if match[1]:
                if not groups:
                    raise _foreign(number, "numbers come before the first [ name ]")
                rows.append(match[1])
        elif (name := _name(line)) is not None:
            rows = groups.setdefault(name, {})[number] = []
        elif "\0" in line:
            raise _foreign(number, "this is not UTF-8 text")
        else:
            raise _foreign(number, f"expected [ name ] or atom numbers, found {line[:100]!r}")
    if not groups:
        raise InputError("not a GROMACS index file: no line holds a [ name ]")
    return groups


def _lines(file: TextIO) -> Iterator[tuple[int, str]]:
    """Trimmed. Only numbers and comments may run long, so a large file of another kind is never loaded."""
    for number in count(1):
        line = file.readline(_LONG_LINE)
        if not line:
            return
        while not line.endswith("\n") and (more := file.readline(len(line))):
            if not _NUMBERS.fullmatch(line.removesuffix("-")):
                raise _foreign(number, "it is too long for a [ name ], and holds more than atom numbers")
            line += more
        yield number, line.strip()


def _name(line: str) -> str | None:
    """A name and a comment may both hold brackets and semicolons, so an end that pairs the brackets is preferred."""
    names = [line[1 : end.start()] for end in _NAME_END.finditer(line) if line.startswith("[")]
    return min(names, key=lambda name: name.count("[") > name.count("]")).strip() if names else None


def _foreign(line: int, cause: str) -> InputError:
    return InputError(f"not a GROMACS index file: line {line}: {cause}")
