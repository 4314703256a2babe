"""Read parameter, stream and topology files, in CHARMM's own units. Their content tells which they are."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from mdflow.io.signatures import PARAMETERS, expecting
from mdflow.io.topology.charmm.lines import Line, Place, Types, key_of, split_lines
from mdflow.io.topology.charmm.script import Script
from mdflow.io.topology.text import read_text
from mdflow.model.errors import InputError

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
_NUMERIC_OPTIONS = {"E14F": "E14FAC", "EPS": "EPS", "NBXM": "NBXMOD"}
_CHOICES = {"CDIE": "dielectric", "RDIE": "dielectric", "GEOM": "mixing", "ARIT": "mixing"}


class Mass(NamedTuple):
    name: str
    mass: float
    """NaN if the line gives none."""
    place: Place


class Option(NamedTuple):
    value: float | str
    place: Place


@dataclass
class Parameters:
    """Parameters hold all that the files state, in their order. Nothing is yet chosen among repeats."""

    files: Sequence[Path]
    tables: dict[str, dict[Types, list[list[Line]]]] = field(default_factory=lambda: {name: {} for name in _LAYOUTS})
    """Each section's definitions, by their types."""
    masses: dict[str, list[Mass]] = field(default_factory=dict)
    """The MASS lines, by their number."""
    options: dict[str, list[Option]] = field(default_factory=dict)
    """What the NONBONDED lines state for E14FAC, EPS, NBXMOD, "dielectric" and "mixing"."""
    run_options: Path | None = None
    """The last file, if it holds only options. Those are then the run's own."""


def read_parameters(files: Sequence[Path]) -> Parameters:
    parameters = Parameters(files)
    for path in files:
        reader = _Reader(parameters, path)
        with expecting(path, PARAMETERS):
            text = read_text(path, PARAMETERS)
        for number, words in split_lines(text):
            try:
                reader.take(number, words)
            except InputError as error:
                raise InputError(f"{path}: line {number} {error}: {' '.join(words)[:100]!r}") from None
        if not (reader.has_entries or reader.has_options or reader.scripted):
            raise InputError(f"{path}: is not a CHARMM parameter, stream or topology file")
        if reader.awaited:
            raise InputError(f"{path}: is cut short, within a CMAP grid")
        parameters.run_options = None if reader.has_entries or reader.scripted else path
    return parameters


class _Reader:
    """A reader follows one file. Of a script around the blocks that READ opens, nothing is run."""

    def __init__(self, parameters: Parameters, path: Path) -> None:
        self._parameters, self._path, self._section, self._script = parameters, path, "ignored", Script()
        self._grid: list[float] = []
        self._last_dihedral: Types = ()
        self.has_entries, self.has_options, self.scripted, self.awaited = False, False, False, 0

    def take(self, number: int, words: list[str]) -> None:
        if self._section in ("script", "ignored"):
            words = self._script.take(number, words)
        keyword, place = words[0][:4], Place(self._path, number, self._script.condition)
        if self.awaited:
            self._grid += _numbers(words, "CMAP", range(1, self.awaited + 1))
            self.awaited -= len(words)
        elif words[0] in ("STRE", "STREAM", "OPEN") or (keyword == "READ" and "NAME" in words):
            raise InputError("reads another file, which mdflow does not follow; list that one in its place")
        elif keyword == "READ":
            self._section, self.scripted = "ignored", True
        elif words[0] == "END":
            self._section = "script" if self.scripted else "ignored"
            self._script.end_block()
        elif keyword == "MASS" and len(words) > 2:
            self._take_mass(words, place)
        elif keyword in ("RESI", "PRES"):
            self._section, self.has_entries = "residues", True
        elif self._section == "residues" or (self._section == "script" and not _is_heading(words)):
            return
        elif keyword in _KEYWORDS or (self._section == "nonbonded" and words[0] in _OPTIONS):
            self._section, self._last_dihedral = _KEYWORDS.get(keyword, "nonbonded"), ()
            if self._section == "nonbonded":
                self._take_options(words, place)
        elif self._section != "ignored":
            self._take_entry(self._section, words, place)

    def _take_mass(self, words: list[str], place: Place) -> None:
        try:
            (mass,) = _numbers(words[3:4], "MASS", [1])
        except InputError:
            mass = math.nan  # Only a PSF with numbered types needs it.
        self._parameters.masses.setdefault(words[1], []).append(Mass(words[2], mass, place))
        self.has_entries = True

    def _take_options(self, words: list[str], place: Place) -> None:
        for index, word in enumerate(words):
            if name := _NUMERIC_OPTIONS.get(word[:4]):
                option = Option(_numbers(words[index + 1 : index + 2], name, [1])[0], place)
            elif name := _CHOICES.get(word[:4]):
                option = Option(word[:4], place)
            else:
                continue
            self._parameters.options.setdefault(name, []).append(option)
            self.has_options = True

    def _take_entry(self, section: str, words: list[str], place: Place) -> None:
        width, counts = _LAYOUTS[section]
        key, numbers = key_of(tuple(words[:width])), _numbers(words[width:], section.upper(), counts)
        if section == "improper" and len(numbers) == 2:
            numbers.insert(1, 0)
        elif section == "cmap":
            self.awaited = max(int(numbers[0]), 1) ** 2
            numbers = self._grid = []
        definitions = self._parameters.tables[section].setdefault(key, [])
        if key != self._last_dihedral:
            definitions.append([])
        definitions[-1].append(Line(numbers, place))
        self._last_dihedral, self.has_entries = key if section == "dihedral" else (), True


def _is_heading(words: list[str]) -> bool:
    """Tell a section's heading from a command. Stream files for NAMD have sections after END, with no READ."""
    return words[0].startswith("NONB") or (len(words) == 1 and words[0][:4] in _KEYWORDS and words[0][:4] != "NBON")


def _numbers(words: list[str], what: str, counts: Sequence[int]) -> list[float]:
    try:
        numbers = [float(word.replace("D", "E")) for word in words]
        if len(numbers) in counts and all(map(math.isfinite, numbers)):
            return numbers
    except ValueError:
        pass
    raise InputError(f"is not an entry of {what}")
