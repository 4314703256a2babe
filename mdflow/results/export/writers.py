"""A table as CSV or as XVG. Its users' text stays text in each."""

import csv
import math
import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TextIO

_MAX_GRACE_CHARACTERS = 80


class Table(NamedTuple):
    title: str
    variable: str
    units: str
    """As they follow a name."""
    keys: list[str]
    """The names of the columns that say which row this is."""
    labels: Iterable[str]
    """Of the other columns."""
    rows: Iterable[list[Any]]
    """Keys, then values."""


def _write_csv(file: TextIO, table: Table) -> None:
    """No header can be a formula, since each begins with a variable's name."""
    writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerow([*table.keys, *(table.variable + label + table.units for label in table.labels)])
    writer.writerows(table.rows)


def spreadsheet_text(text: str) -> str:
    """A spreadsheet evaluates a cell that begins like a formula, even within quotes."""
    return f"'{text}" if re.match(r"\s*[-=+@]|[\t\r']", text) else text


def _write_xvg(file: TextIO, table: Table) -> None:
    file.write(
        f"# Written by mdflow export. Show every column with: xmgrace -nxy FILE\n@TYPE xy\n"
        f"@ title {_grace_text(table.title)}\n@ xaxis label {_grace_text(table.keys[0])}\n"
        f"@ yaxis label {_grace_text(table.variable + table.units)}\n@ legend on\n"
    )
    for number, label in enumerate(table.labels):
        file.write(f"@ s{number} legend {_grace_text(label or table.variable)}\n")
    for row in table.rows:
        # To Grace, nan and inf are errors in the file.
        file.write(f"{'' if all(map(math.isfinite, row)) else '# '}{' '.join(map(repr, row))}\n")


def _grace_text(text: str) -> str:
    """Grace's fonts end with Latin-1, a backslash begins its markup, and it draws `\\#{5c}` as that byte."""
    shown = "".join(each if each.isprintable() and each <= "\xff" else ascii(each)[1:-1] for each in text)
    if len(shown) > _MAX_GRACE_CHARACTERS:
        shown = f"{shown[: _MAX_GRACE_CHARACTERS // 2]}...{shown[3 - _MAX_GRACE_CHARACTERS // 2 :]}"
    return '"' + re.sub(r'["\\\x80-\xff]', lambda found: f"\\#{{{ord(found[0]):02x}}}", shown) + '"'


class Format(NamedTuple):
    write: Callable[[TextIO, Table], None]
    most_columns: int
    holds_text: bool


FORMATS = {".csv": Format(_write_csv, 1_000_000, holds_text=True), ".xvg": Format(_write_xvg, 1_000, holds_text=False)}
