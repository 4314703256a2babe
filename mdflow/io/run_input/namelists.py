"""Parse the Fortran namelists of an Amber input, which lie among a title and other lines of free text."""

import re
from collections.abc import Iterator

from mdflow.model.errors import InputError

_START = re.compile(r"(?m)^[ \t]*[&$](?!(?i:end)\b)(\w+)")
_TOKEN = re.compile(
    r"""
    !.*
    | (?P<end>/|[&$](?i:end)\b)
    | (?P<name>\w+)[ \t]*(?:\([\d,: ]*\)[ \t]*)?=
    | '(?P<single>[^'\n]*)'? | "(?P<double>[^"\n]*)"?
    | (?P<bare>[^\s,!/]+)
    """,
    re.VERBOSE,
)
"""One part of a namelist. A string ends with its line at the latest, since an mdout cuts long lines off."""


def parse_namelists(text: str) -> Iterator[tuple[str, dict[str, str]]]:
    """Yield each namelist's name and the first value of each of its variables. All names are in lower case."""
    position = 0
    while start := _START.search(text, position):
        values: dict[str, str] = {}
        name = ""
        for token in _TOKEN.finditer(text, start.end()):
            if token["end"]:
                break
            if token["name"]:
                name = token["name"].lower()
            elif token.lastgroup and name:
                values[name], name = token[token.lastgroup].strip(), ""
        else:
            raise InputError(f"is cut short: no '/' ends its namelist &{start[1]}")
        position = token.end()
        yield start[1].lower(), values
