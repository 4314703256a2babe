"""Find the files that a parameter file reads, as CHARMM-GUI's `toppar.str` does.

That file is either a list of paths, for OpenMM, or a script of OPEN, READ and STREAM commands, for CHARMM.
"""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from mdflow.io.signatures import PARAMETERS, expect_format
from mdflow.io.topology.charmm.lines import split_lines
from mdflow.io.topology.charmm.script import Script
from mdflow.io.topology.text import read_text
from mdflow.model.errors import InputError, error_context
from mdflow.model.paths import absolute_path

_MAX_DEPTH, _MAX_FILES = 20, 2000
_MAX_VALUE = 4096
_LISTED_PATH = re.compile(r"(?i)(?!(stre|stream|open|read)\s).*\.(rtf|prm|str|par|top|inp|param)")
_MAY_READ_FILES = re.compile(r"(?im)^[^!*\n]*\b(stre|stream|name|unit|set)\b")
"""A quick test that spares most files, which read no other, a second parsing."""
_INPUT_UNIT = "5"
"""The unit of CHARMM's own input, from which READ takes the lines that follow it."""


class ParameterFile(NamedTuple):
    """The text of a parameter file, and the files that it reads."""

    path: Path
    text: str
    includes: "dict[int, ParameterFile]"
    """The file that each line reads, by the number of that line."""

    def included_paths(self) -> Iterator[Path]:
        """Yield the paths of the files that this one reads, directly or through others, in order."""
        for file in self.includes.values():
            yield file.path
            yield from file.included_paths()


def load_parameter_file(path: Path) -> ParameterFile:
    """Read a file, and every file that it reads."""
    return _Loader(path.parent).load(path, 0)


class _Loader:
    """The state of CHARMM's interpreter that the names of files depend on: the open units and the variables."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._units: dict[str, str | None] = {}
        self._variables: dict[str, str | None] = {}
        """The value of each variable. As for a unit's file, None means that it depends on a condition."""
        self._files = 0

    def load(self, path: Path, depth: int) -> ParameterFile:
        self._files += 1
        if depth > _MAX_DEPTH or self._files > _MAX_FILES:
            raise InputError(f"{path}: reads itself, or is one of more than {_MAX_FILES:,} files that are read")
        with expect_format(path, PARAMETERS):
            text = read_text(path, PARAMETERS)
        includes = {}
        for number, name in _listed_names(text) or self._scripted_names(path, text):
            with error_context(f"{path}: line {number}"):
                included = self._find(name, path.parent)
            includes[number] = self.load(included, depth + 1)
        return ParameterFile(path, text, includes)

    def _find(self, name: str, own_folder: Path) -> Path:
        """Return the path of a file that is named. CHARMM puts a name in lower case, unless it is quoted."""
        names = name.strip("\"'"), name.lower()
        paths = [absolute_path(spelling, folder) for folder in (self._folder, own_folder) for spelling in names]
        if found := next(filter(Path.exists, paths), None):
            return found
        raise InputError(f"reads {paths[0]}, which does not exist")

    def _scripted_names(self, path: Path, text: str) -> Iterator[tuple[int, str]]:
        """Yield the number of each line that reads another file, and the name of that file."""
        script = Script()
        for number, typed in split_lines(text, keep_case=True) if _MAY_READ_FILES.search(text) else ():
            command = script.parse_line(number, [word.upper() for word in typed])
            with error_context(f"{path}: line {number}"):
                name = self._follow(
                    command, typed[-len(command) :], certain=not script.condition and len(command) == len(typed)
                )
            if name or command[0] == "END":
                script.end_block()
            if name:
                yield number, name

    def _follow(self, words: Sequence[str], typed: Sequence[str], *, certain: bool) -> str | None:
        """Follow one command, given in upper case and as typed, and return the name of the file that it reads."""
        after = dict(zip(words, typed[1:], strict=False))
        if "SET" in words[:-1] and words[0] in ("SET", "IF"):
            name, _, value = " ".join(typed[words.index("SET") + 1 :]).replace("=", " ", 1).partition(" ")
            self._variables[name.upper()] = self._substituted(value.strip()) if certain and words[0] == "SET" else None
        elif words[0] == "OPEN" and {"UNIT", "NAME"} <= after.keys():
            self._units[after["UNIT"].upper()] = self._substituted(after["NAME"]) if certain else None
        elif _is_stream(words) or (words[0] == "READ" and any(word[:4] in ("RTF", "PARA") for word in words)):
            unit = after.get("UNIT", _INPUT_UNIT).upper()
            if "NAME" in after or (_is_stream(words) and "UNIT" not in after):
                found = self._substituted(after.get("NAME", typed[1]))
            elif unit == _INPUT_UNIT:
                return None
            else:
                found = self._units.get(unit)
            if not found:
                quoted = repr(" ".join(typed)[:100])
                raise InputError(f"reads a file that no plain SET or OPEN names, and mdflow runs no script: {quoted}")
            return found
        return None

    def _substituted(self, text: str) -> str | None:
        """Return the text with its variables replaced by their values, or None if one of them is unknown."""
        parts = re.split(r"@\{?(\w+)\}?", text)
        values = [self._variables.get(part.upper()) if index % 2 else part for index, part in enumerate(parts)]
        known = [value for value in values if value is not None]
        return "".join(known) if len(known) == len(values) and sum(map(len, known)) <= _MAX_VALUE else None


def _is_stream(words: Sequence[str]) -> bool:
    """Return whether the words, which are in upper case, are a STREAM command."""
    return words[0] in ("STRE", "STREA", "STREAM") and len(words) > 1


def _listed_names(text: str) -> list[tuple[int, str]]:
    """Return the paths in a file that holds only paths and comments, each with its line's number, or else nothing."""
    names = []
    for number, line in enumerate(text.split("\n"), 1):
        if (name := line.partition("!")[0].strip()) and name[0] not in "*#":
            if not _LISTED_PATH.fullmatch(name):
                return []
            names.append((number, name))
    return names
