"""Parse CHARMM's parameter, stream and topology files, keeping CHARMM's units. The extension plays no part."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from mdflow.io.signatures import PARAMETERS, expect_format
from mdflow.io.topology.charmm.includes import ParameterFile, load_parameter_file
from mdflow.io.topology.charmm.lines import Line, Location, Types, canonical_key, split_lines
from mdflow.io.topology.charmm.script import Script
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
"""The section that each heading opens, by the heading's first four letters."""
_LAYOUTS = {
    "bond": (2, [2]),
    "angle": (3, [2, 4]),
    "dihedral": (4, [3]),
    "improper": (4, [3, 2]),
    "cmap": (8, [1]),
    "nonbonded": (1, [3, 6]),
    "nbfix": (2, [2, 4]),
}
"""For each section, the number of atom types that begin a line, and the possible counts of numbers after them."""
_OPTIONS = ("CUTNB", "CTOFNB", "CTONNB", "EPS", "E14FAC", "WMIN", "NBXMOD")
_NUMERIC_OPTIONS = {"E14F": "E14FAC", "EPS": "EPS", "NBXM": "NBXMOD"}
_CHOICES = {"CDIE": "dielectric", "RDIE": "dielectric", "GEOM": "mixing", "ARIT": "mixing"}


class Mass(NamedTuple):
    """A MASS line, which gives an atom type its name and mass."""

    name: str
    mass: float
    """The mass in amu, or NaN if the line gives none."""
    location: Location


class Option(NamedTuple):
    """One occurrence of an option on a NONBONDED line."""

    value: float | str
    location: Location


@dataclass
class Parameters:
    """Everything that the files state, in their order. Repeated definitions are all kept, for `matching` to resolve."""

    files: Sequence[Path]
    tables: dict[str, dict[Types, list[list[Line]]]] = field(default_factory=lambda: {name: {} for name in _LAYOUTS})
    """Each section's definitions, by the `canonical_key` of their atom types."""
    masses: dict[str, list[Mass]] = field(default_factory=dict)
    """The MASS lines, by their type number."""
    options: dict[str, list[Option]] = field(default_factory=dict)
    """The occurrences of E14FAC, EPS, NBXMOD, "dielectric" and "mixing" on NONBONDED lines."""
    run_options: Path | None = None
    """The last file, if it holds only options. These are then taken as the options that the run set."""


def read_parameters(files: Sequence[Path]) -> Parameters:
    """Read the files in order into one `Parameters`, together with the files that they read."""
    parameters = Parameters(files)
    for path in files:
        _parse_file(parameters, load_parameter_file(path), "")
    return parameters


def _parse_file(parameters: Parameters, file: ParameterFile, condition: str) -> None:
    """Add a file to the parameters. `condition` is the place of a command that may skip the whole file, or ""."""
    parser = _FileParser(parameters, file.path, condition)
    has_text = False
    for number, words in split_lines(file.text):
        has_text = True
        if number in file.includes:
            _parse_file(parameters, file.includes[number], parser.skip_include(number, words))
            continue
        try:
            parser.parse_line(number, words)
        except InputError as error:
            raise InputError(f"{file.path}: line {number} {error}: {' '.join(words)[:100]!r}") from None
    has_content = parser.has_entries or parser.has_read_command
    if has_text and not (has_content or parser.has_options or parser.has_heading or file.includes):
        with expect_format(file.path, PARAMETERS):
            raise InputError(f"{file.path}: is not a CHARMM parameter, stream or topology file")
    if parser.cmap_values_left:
        raise InputError(f"{file.path}: is cut short, within a CMAP grid")
    if has_content or parser.has_options:
        parameters.run_options = None if has_content else file.path


class _FileParser:
    """A parser that adds the lines of one file to `Parameters`. It does not run a stream file's commands."""

    def __init__(self, parameters: Parameters, path: Path, condition: str) -> None:
        self._parameters = parameters
        self._file_condition = condition
        self._path = path
        self._section = "ignored"
        self._script = Script()
        self._grid: list[float] = []
        self._last_dihedral: Types = ()
        self.has_entries = False
        self.has_options = False
        self.has_heading = False
        self.has_read_command = False
        self.cmap_values_left = 0

    def skip_include(self, number: int, words: list[str]) -> str:
        """Pass over a line that reads another file, and return the `Location.condition` of that line."""
        self._script.parse_line(number, words)
        location = self._locate(number)
        self._script.end_block()
        self._section = "script"
        return location.condition

    def _locate(self, number: int) -> Location:
        line = self._script.condition
        return Location(self._path, number, f"line {line} of {self._path.name}" if line else self._file_condition)

    def parse_line(self, number: int, words: list[str]) -> None:
        """Parse the next line, given its number and words."""
        if self._section in ("script", "ignored"):
            words = self._script.parse_line(number, words)
        keyword = words[0][:4]
        location = self._locate(number)
        if self.cmap_values_left:
            self._grid += _parse_numbers(words, "CMAP", range(1, self.cmap_values_left + 1))
            self.cmap_values_left -= len(words)
        elif words[0] == "OPEN":
            self._section = "script"
        elif keyword == "READ":
            self._section = "ignored"
            self.has_read_command = True
        elif words[0] == "END":
            self._section = "script" if self.has_read_command else "ignored"
            self._script.end_block()
        elif keyword == "MASS" and len(words) > 2:
            self._parse_mass(words, location)
        elif keyword in ("RESI", "PRES"):
            self._section = "residues"
            self.has_entries = True
        elif self._section == "residues" or (self._section == "script" and not _is_heading(words)):
            return
        elif keyword in _KEYWORDS or (self._section == "nonbonded" and words[0] in _OPTIONS):
            self._section = _KEYWORDS.get(keyword, "nonbonded")
            self._last_dihedral = ()
            self.has_heading |= _is_heading(words)
            if self._section == "nonbonded":
                self._parse_options(words, location)
        elif self._section != "ignored":
            self._parse_entry(self._section, words, location)

    def _parse_mass(self, words: list[str], location: Location) -> None:
        try:
            (mass,) = _parse_numbers(words[3:4], "MASS", [1])
        except InputError:
            mass = math.nan  # Only a PSF with numbered types needs it.
        self._parameters.masses.setdefault(words[1], []).append(Mass(words[2], mass, location))
        self.has_entries = True

    def _parse_options(self, words: list[str], location: Location) -> None:
        for index, word in enumerate(words):
            if name := _NUMERIC_OPTIONS.get(word[:4]):
                option = Option(_parse_numbers(words[index + 1 : index + 2], name, [1])[0], location)
            elif name := _CHOICES.get(word[:4]):
                option = Option(word[:4], location)
            else:
                continue
            self._parameters.options.setdefault(name, []).append(option)
            self.has_options = True

    def _parse_entry(self, section: str, words: list[str], location: Location) -> None:
        width, counts = _LAYOUTS[section]
        key = canonical_key(tuple(words[:width]))
        numbers = _parse_numbers(words[width:], section.upper(), counts)
        if section == "improper" and len(numbers) == 2:
            numbers.insert(1, 0)
        elif section == "cmap":
            self.cmap_values_left = max(int(numbers[0]), 1) ** 2
            numbers = self._grid = []
        definitions = self._parameters.tables[section].setdefault(key, [])
        if key != self._last_dihedral:
            definitions.append([])
        definitions[-1].append(Line(numbers, location))
        self._last_dihedral = key if section == "dihedral" else ()
        self.has_entries = True


def _is_heading(words: list[str]) -> bool:
    """Return whether a line is a section's heading rather than a command.

    Stream files for NAMD have sections after END, with no READ.
    """
    return words[0].startswith("NONB") or (len(words) == 1 and words[0][:4] in _KEYWORDS and words[0][:4] != "NBON")


def _parse_numbers(words: list[str], what: str, counts: Sequence[int]) -> list[float]:
    try:
        numbers = [float(word.replace("D", "E")) for word in words]
        if len(numbers) in counts and all(map(math.isfinite, numbers)):
            return numbers
    except ValueError:
        pass
    raise InputError(f"is not an entry of {what}")
