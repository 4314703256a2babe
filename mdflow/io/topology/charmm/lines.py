"""The lines of CHARMM's parameter files keep their place, so that a refusal can name them."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, TypeAlias

Types: TypeAlias = tuple[str, ...]


class Place(NamedTuple):
    path: Path
    number: int
    condition: int = 0
    """The line of an IF, GOTO or RETURN by which CHARMM may skip this one, or 0."""

    def __str__(self) -> str:
        return f"line {self.number} of {self.path}"


class Line(NamedTuple):
    numbers: list[float]
    place: Place


Definition: TypeAlias = Sequence[Line]
"""One line or, for a dihedral, the adjoining lines that have the same types."""


def key_of(types: Types) -> Types:
    """Types match in either direction, and each of a CMAP's two dihedrals by itself."""
    return key_of(types[:4]) + key_of(types[4:]) if len(types) > 4 else min(types, types[::-1])


def split_lines(text: str) -> Iterator[tuple[int, list[str]]]:
    """Yield each line's number and words, without titles and comments. A hyphen at its end continues a line."""
    words: list[str] = []
    for number, line in enumerate([*text.upper().split("\n"), ""], 1):
        words += [] if line.startswith("*") else line.partition("!")[0].split()
        if words and words[-1] == "-":
            words.pop()
        elif words:
            yield number, words
            words = []
