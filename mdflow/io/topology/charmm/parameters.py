"""Parameter, stream and topology files, in CHARMM's own units. Their content tells which they are."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path
from typing import Any, TypeAlias

from mdflow.io.signatures import PARAMETERS, expecting
from mdflow.io.topology.text import read_text
from mdflow.model.errors import InputError

Types: TypeAlias = tuple[str, ...]

_KEYWORDS = {
    "ATOM": "ignored",
    "HBON": "ignored",
    "THOL": "ignored",
    "BOND": "bond",
    "ANGL": "angle",
    "THET": "angle",
    "DIHE": "dihedral",
    "PHI": "dihedral",
    "IMPR": "improper",
    "IMPH": "improper",
    "CMAP": "cmap",
    "NONB": "nonbonded",
    "NBON": "nonbonded",
    "NBFI": "nbfix",
}
_LAYOUTS = {
    "bond": (2, [2]),
    "angle": (3, [2, 4]),
    "dihedral": (4, [3]),
    "improper": (4, [3, 2]),
    "cmap": (8, [1]),
    "nonbonded": (1, [3, 6]),
    "nbfix": (2, [2, 4]),
}
"""The atom types that begin a line, and how many numbers may follow."""
_OPTIONS = ("CUTNB", "CTOFNB", "CTONNB", "EPS", "E14FAC", "WMIN", "NBXMOD")


@dataclass
class Parameters:
    """A later line replaces an earlier one for the same types; in a dihedral, only for the same multiplicity."""

    files: Sequence[Path]
    tables: dict[str, dict[Types, Any]] = field(default_factory=lambda: {section: {} for section in _LAYOUTS})
    numbered: dict[str, str] = field(default_factory=dict)
    """The names of the types that an old PSF gives as numbers."""
    options: dict[str, float] = field(default_factory=lambda: {"E14FAC": 1.0, "NBXMOD": 5})
    geometric: bool = False
    """Whether radii mix by their geometric mean."""

    def find(self, section: str, types: Types) -> Any:
        """The line with the fewest wildcards, or None."""
        wildcards = range(4 if section in ("dihedral", "improper") else 1)
        for places in (places for count in wildcards for places in combinations(range(4), count)):
            key = _key(tuple("X" if place in places else name for place, name in enumerate(types)))
            if key in self.tables[section]:
                return self.tables[section][key]
        return None


def _key(types: Types) -> Types:
    """Types match in either direction, and each of a CMAP's two dihedrals by itself."""
    return _key(types[:4]) + _key(types[4:]) if len(types) > 4 else min(types, types[::-1])


def read_parameters(files: Sequence[Path]) -> Parameters:
    parameters = Parameters(files)
    for path in files:
        reader = _Reader(parameters)
        with expecting(path, PARAMETERS):
            text = read_text(path, PARAMETERS)
        for number, words in _lines(text):
            try:
                reader.take(words)
            except InputError as error:
                raise InputError(f"{path}: line {number} {error}: {' '.join(words)[:100]!r}") from None
        if not reader.known:
            raise InputError(f"{path}: is not a CHARMM parameter, stream or topology file")
        if reader.awaited:
            raise InputError(f"{path}: is cut short, within a CMAP grid")
    return parameters


def _lines(text: str) -> Iterator[tuple[int, list[str]]]:
    """Without titles and comments. A line that ends with a hyphen goes on in the next."""
    words: list[str] = []
    for number, line in enumerate([*text.upper().split("\n"), ""], 1):
        words += [] if line.startswith("*") else line.partition("!")[0].split()
        if words and words[-1] == "-":
            words.pop()
        elif words:
            yield number, words
            words = []


class _Reader:
    """Follows one file. Of a script around the blocks that READ opens, nothing is run."""

    def __init__(self, parameters: Parameters) -> None:
        self._parameters, self._section, self._scripted = parameters, "ignored", False
        self._grid: list[float] = []
        self.known, self.awaited = False, 0

    def take(self, words: list[str]) -> None:
        keyword = words[0][:4]
        if self.awaited:
            self._grid += _numbers(words, "CMAP", range(1, self.awaited + 1))
            self.awaited -= len(words)
        elif words[0] in ("STREAM", "OPEN") or (keyword == "READ" and "NAME" in words):
            raise InputError("reads another file, which mdflow does not follow; list that one in its place")
        elif keyword == "READ":
            self._section, self._scripted, self.known = "ignored", True, True
        elif words[0] == "END":
            self._section = "script" if self._scripted else "ignored"
        elif keyword == "MASS" and len(words) > 2:
            self._parameters.numbered[words[1]], self.known = words[2], True
        elif keyword in ("RESI", "PRES"):
            self._section, self.known = "residues", True
        elif self._section in ("script", "residues"):
            return
        elif keyword in _KEYWORDS or (self._section == "nonbonded" and words[0] in _OPTIONS):
            self._section = _KEYWORDS.get(keyword, "nonbonded")
            if self._section == "nonbonded":
                self._take_options(words)
        elif self._section != "ignored":
            self._take_entry(self._section, words)

    def _take_options(self, words: list[str]) -> None:
        self._parameters.geometric |= any(word.startswith("GEOM") for word in words)
        for name in self._parameters.options:
            for place, word in enumerate(words):
                if word[:4] == name[:4]:
                    (self._parameters.options[name],) = _numbers(words[place + 1 : place + 2], name, [1])

    def _take_entry(self, section: str, words: list[str]) -> None:
        width, counts = _LAYOUTS[section]
        table, key, self.known = self._parameters.tables[section], _key(tuple(words[:width])), True
        numbers = _numbers(words[width:], section.upper(), counts)
        if section == "dihedral":
            table.setdefault(key, {})[numbers[1]] = numbers
        elif section == "improper":
            table[key] = {0: numbers if len(numbers) == 3 else [numbers[0], 0, numbers[1]]}
        elif section == "cmap":
            table[key] = self._grid = []
            self.awaited = max(int(numbers[0]), 1) ** 2
        else:
            table[key] = numbers


def _numbers(words: list[str], what: str, counts: Sequence[int]) -> list[float]:
    try:
        numbers = [float(word.replace("D", "E")) for word in words]
        if len(numbers) in counts and all(map(math.isfinite, numbers)):
            return numbers
    except ValueError:
        pass
    raise InputError(f"is not an entry of {what}")
