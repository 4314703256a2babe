"""The lines of CHARMM's parameter files, each with its location so that an error can point to it."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, TypeAlias

Types: TypeAlias = tuple[str, ...]
"""The names of the atom types of one term."""


class Location(NamedTuple):
    """The location of a line in a file."""

    path: Path
    number: int
    condition: int = 0
    """The line number of an IF, GOTO or RETURN by which CHARMM may skip this line, or 0 if there is none."""

    def __str__(self) -> str:
        return f"line {self.number} of {self.path}"


class Line(NamedTuple):
    """The numbers on one line of parameters, and its location."""

    numbers: list[float]
    location: Location


Definition: TypeAlias = Sequence[Line]
"""One definition of a term's parameters: a line or, for a dihedral, adjoining lines that have the same types."""


def canonical_key(types: Types) -> Types:
    """Return the key under which these atom types are stored, which is the same for either direction.

    Each of a CMAP's two dihedrals is ordered separately.
    """
    return canonical_key(types[:4]) + canonical_key(types[4:]) if len(types) > 4 else min(types, types[::-1])


def split_lines(text: str) -> Iterator[tuple[int, list[str]]]:
    """Yield each line's number and upper-case words, without titles and comments. A final hyphen continues a line."""
    words: list[str] = []
    for number, line in enumerate([*text.upper().split("\n"), ""], 1):
        words += [] if line.startswith("*") else line.partition("!")[0].split()
        if words and words[-1] == "-":
            words.pop()
        elif words:
            yield number, words
            words = []
