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
    condition: str = ""
    """The place, such as "line 3 of toppar.str", of an IF, GOTO or RETURN by which CHARMM may skip this line."""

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


def split_lines(text: str, *, keep_case: bool = False) -> Iterator[tuple[int, list[str]]]:
    """Yield each line's number and words, without titles and comments. A final hyphen continues a line.

    The words are in upper case, unless `keep_case` is set.
    """
    words: list[str] = []
    for number, line in enumerate([*(text if keep_case else text.upper()).split("\n"), ""], 1):
        words += [] if line.startswith("*") else line.partition("!")[0].split()
        if words and words[-1] == "-":
            words.pop()
        elif words:
            yield number, words
            words = []
