"""The reader of GROMACS index (.ndx) files, which list named groups of atoms."""

import re
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import TextIO

import numpy as np

from mdflow.io.signatures import INDEX, expect_format
from mdflow.model.arrays import Ints, Reals
from mdflow.model.errors import InputError, error_context, reading_file

_NUMBERS = re.compile(r"([0-9\s]*(?:(?<!\S)-[0-9][0-9\s]*)*)(?:;.*)?", re.ASCII | re.DOTALL)
_NAME_END = re.compile(r"\]\s*(?:;|$)")
_LONG_LINE = 1 << 14


class IndexFile:
    """The named atom groups of an index file.

    The file's syntax is checked when it is opened, and a group's atoms only when they are asked for.
    """

    def __init__(self, path: Path):
        self.path = path
        with (
            expect_format(path, INDEX),
            reading_file(path),
            path.open(encoding="utf-8-sig", errors="replace") as file,
            error_context(path),
        ):
            self._groups = _read_groups(file)

    @property
    def names(self) -> list[str]:
        return list(self._groups)

    def atoms(self, name: str, atom_count: int, *, as_listed: bool = False) -> Ints:
        """Return a group's 0-based atom indices, checked against a topology of `atom_count` atoms.

        They are sorted and unique, unless `as_listed` keeps them as the file has them.
        """
        (line, numbers), *repeats = (
            (line, _parse_numbers(rows, as_listed)) for line, rows in self._groups[name].items()
        )
        group = f"the group {name!r} on line {line} of {self.path}"
        for other_line, others in repeats:
            if not np.array_equal(numbers, others):
                difference = "other atoms or in another order" if as_listed else "other atoms"
                raise InputError(f"{group} comes again on line {other_line}, with {difference}")
        if len(numbers) == 0:
            raise InputError(f"{group} is empty")
        for number in numbers.min(), numbers.max():
            if not 1 <= number <= atom_count:
                raise InputError(f"{group} lists atom {number:.15g}, but the topology has atoms 1 to {atom_count}")
        return numbers.astype(np.int32) - 1


def _parse_numbers(rows: list[str], as_listed: bool) -> Reals:
    """Parse rows of atom numbers as floats, so that a number of any length is read without overflow."""
    numbers = np.fromstring(" ".join(rows), sep=" ")
    if as_listed:
        return numbers
    numbers.sort()
    return np.delete(numbers, np.flatnonzero(numbers[1:] == numbers[:-1]))


def _read_groups(file: TextIO) -> dict[str, dict[int, list[str]]]:
    """Return `{group name: {line number of a heading with that name: rows of atom numbers}}`."""
    groups: dict[str, dict[int, list[str]]] = {}
    rows: list[str] = []
    for number, line in _numbered_lines(file):
        if match := _NUMBERS.fullmatch(line):
            if match[1]:
                if not groups:
                    raise _format_error(number, "numbers come before the first [ name ]")
                rows.append(match[1])
        elif (name := _group_name(line)) is not None:
            rows = groups.setdefault(name, {})[number] = []
        elif "\0" in line:
            raise _format_error(number, "this is not UTF-8 text")
        else:
            raise _format_error(number, f"expected [ name ] or atom numbers, found {line[:100]!r}")
    if not groups:
        raise InputError("not a GROMACS index file: no line holds a [ name ]")
    return groups


def _numbered_lines(file: TextIO) -> Iterator[tuple[int, str]]:
    """Yield each line's number and stripped text.

    Only atom numbers and comments may make a long line, so a large file of another kind is never loaded.
    """
    for number in count(1):
        line = file.readline(_LONG_LINE)
        if not line:
            return
        while not line.endswith("\n") and (more := file.readline(len(line))):
            if not _NUMBERS.fullmatch(line.removesuffix("-")):
                raise _format_error(number, "it is too long for a [ name ], and holds more than atom numbers")
            line += more
        yield number, line.strip()


def _group_name(line: str) -> str | None:
    """Return the name in a `[ name ]` heading, or None if the line is not a heading.

    A name and a comment may both hold brackets and semicolons, so a name with balanced brackets is preferred.
    """
    names = [line[1 : end.start()] for end in _NAME_END.finditer(line) if line.startswith("[")]
    return min(names, key=lambda name: name.count("[") > name.count("]")).strip() if names else None


def _format_error(line: int, cause: str) -> InputError:
    return InputError(f"not a GROMACS index file: line {line}: {cause}")
