"""The reader for LAMMPS's text dumps. A frame is a few items with its step and box, and then a table of atoms.

A location covers all the lines of its frame. NumPy reads the table. The box is worked out here, since MDAnalysis
misplaces scaled coordinates unless the box starts at the origin, and chemfiles misreads a triclinic box.
"""

import math
from collections.abc import Iterator
from itertools import count, islice
from typing import NamedTuple, TypeAlias

import numpy as np

from mdflow.io import signatures
from mdflow.io.trajectory import binary, text
from mdflow.io.trajectory.adapter import NO_BOX, Snapshot, Snapshots, adapted
from mdflow.io.trajectory.base import TrajectoryFile
from mdflow.io.trajectory.length_unit import unit_from_bonds
from mdflow.io.units import ANGSTROM
from mdflow.model import validators
from mdflow.model.arrays import Reals
from mdflow.model.frames import Header, Locations


class _Units(NamedTuple):
    """The units of a dump, in nm and ps. The unit of time is NaN if it is not known."""

    length: float
    time: float = math.nan


_STYLES = {"real": _Units(ANGSTROM, 0.001), "metal": _Units(ANGSTROM, 1), "nano": _Units(1, 1000), "lj": _Units(1, 1)}
_ITEM_LINES = {"UNITS": 1, "TIME": 1, "TIMESTEP": 1, "NUMBER": 1, "BOX": 3, "ATOMS": 0}
"""The number of lines under each item's heading, by the heading's first word."""
_POSITIONS = [[axis + kind for axis in "xyz"] for kind in ("", "u", "s", "su")]
"""The columns that may hold the positions: wrapped, unwrapped, and either as fractions of the box."""
_VELOCITIES = ["vx", "vy", "vz"]

_Items: TypeAlias = dict[str, list[str]]
"""The other words of each item's heading and lines, by the heading's first word."""


def _read_items(file: TrajectoryFile, frame: int) -> _Items:
    """Read a frame up to its table of atoms."""

    def words() -> list[str]:
        if not (line := file.readline()).endswith(b"\n"):
            raise binary.CutShort(frame)
        return line.decode("ascii").split()

    items: _Items = {}
    while "ATOMS" not in items:
        start, name, *rest = [*words(), "", ""]
        if start != "ITEM:" or name not in _ITEM_LINES:
            raise binary.no_header(frame, "LAMMPS dump")
        items[name] = [*filter(None, rest), *(word for _ in range(_ITEM_LINES[name]) for word in words())]
    if missing := [name for name in ("TIMESTEP", "NUMBER", "BOX") if name not in items]:
        raise ValueError(f"it has no item {missing[0]}")
    return items


def _read_frame(file: TrajectoryFile, frame: int, atoms: int) -> tuple[_Items, list[bytes]]:
    """Read a frame's items, and the lines of its table."""
    items = _read_items(file, frame)
    if (stated := int(items["NUMBER"][-1])) != atoms:
        raise binary.wrong_atom_count(frame, stated, atoms)
    rows = list(islice(file, atoms))
    if len(rows) < atoms or not rows[-1].endswith(b"\n"):
        raise binary.CutShort(frame)
    return items, rows


def _units(file: TrajectoryFile, atoms: int) -> _Units:
    """Return the units that the first frame states, that the workflow gives, or that the bonds show."""
    file.seek(0)
    text.skip_byte_order_mark(file)
    items, rows = _read_frame(file, 0, atoms)
    stated, given = " ".join(items.get("UNITS", ())), file.options.lammps_units
    if stated and given and stated != given:
        raise binary.BadFile(f"states LAMMPS's units '{stated}', but 'input.lammps_units' is '{given}'")
    if style := stated or given:
        if style not in _STYLES:
            raise binary.BadFile(f"is in LAMMPS's units '{style}', and mdflow reads only {', '.join(_STYLES)}")
        if (style == "lj") != file.options.reduced_units:
            raise binary.BadFile(f"is in LAMMPS's units '{style}', and only 'lj' and a GSD topology go together")
        return _STYLES[style]
    if not (length := unit_from_bonds(_snapshot(file, items, rows, _Units(1)).positions, file.options)):
        raise binary.BadFile(
            "does not state its units, and the lengths of the topology's bonds do not show them. If the topology is "
            f"the right one, give the run's units ({', '.join(_STYLES)}): --set input.lammps_units=real"
        )
    return _Units(length)


def _scan(file: TrajectoryFile, atoms: int) -> Iterator[Header]:
    units = _units(file, atoms)
    file.seek(0)
    text.skip_byte_order_mark(file)
    for frame in count():
        if text.is_blank_from(file, offset := file.tell()):
            return
        items, _ = _read_frame(file, frame, atoms)
        step, time = int(items["TIMESTEP"][0]), float(items.get("TIME", ["nan"])[0]) * units.time
        has_velocities = set(_VELOCITIES) <= set(items["ATOMS"]) and not math.isnan(units.time)
        yield Header(frame, offset, file.tell() - offset, step, time, True, has_velocities)


def _decode(file: TrajectoryFile, locations: Locations, atoms: int) -> Snapshots:
    units = _units(file, atoms)
    for frame, offset in locations[["frame", "offset"]].tolist():
        file.seek(offset)
        yield _snapshot(file, *_read_frame(file, frame, atoms), units)


def _snapshot(file: TrajectoryFile, items: _Items, rows: list[bytes], units: _Units) -> Snapshot:
    """Return a frame with its atoms in the order of their IDs."""
    names = items["ATOMS"]
    position_names = next((each for each in _POSITIONS if set(each) <= set(names)), None)
    if "id" not in names or not position_names:
        raise binary.BadFile(
            "needs the columns id, and x y z or their unwrapped or scaled forms, in its table of atoms"
        )
    if any(len(row.split()) != len(names) for row in rows):
        raise ValueError(f"an atom's line does not have {len(names)} values")
    wanted = ["id", *position_names, *(name for name in _VELOCITIES if name in names)]
    table = np.loadtxt(rows, usecols=list(map(names.index, wanted)), comments=None, ndmin=2)
    table = table[table[:, 0].argsort()]
    if not (np.diff(table[:, 0]) > 0).all():
        raise ValueError("two atoms have the same ID")
    origin, box, periodic = _box(items["BOX"])
    positions = origin + table[:, 1:4] @ box if "s" in position_names[0] else table[:, 1:4]
    box = box * units.length if binary.uses_box(periodic, file.options) else NO_BOX
    return Snapshot(positions * units.length, box, table[:, 4:] * units.length / units.time)


def _box(words: list[str]) -> tuple[Reals, Reals, list[bool]]:
    """Return the box's origin and vectors, and whether each axis is periodic, from the words of its item."""
    if "abc" in words:
        raise binary.BadFile("has a general triclinic box; dump it without `triclinic/general`")
    tilted = "xy" in words
    bounds = np.array(words[-9 if tilted else -6 :], float).reshape(3, -1)
    xy, xz, yz = bounds[:, 2] if tilted else np.zeros(3)
    # The bounds of a tilted box are those of the rectangular one around it.
    low = bounds[:, 0] - [min(0, xy, xz, xy + xz), min(0, yz), 0]
    x, y, z = bounds[:, 1] - [max(0, xy, xz, xy + xz), max(0, yz), 0] - low
    boundaries = [word for word in words if len(word) == 2 and set(word) <= set("pfsm")] or ["pp"] * 3
    return low, np.array([[x, 0, 0], [xy, y, 0], [xz, yz, z]]), [word == "pp" for word in boundaries]


FORMAT = adapted(
    signatures.LAMMPS,
    (".lammpstrj", ".lammpsdump", ".dump"),
    _scan,
    _decode,
    keys={"lammps_units": validators.one_of(*_STYLES)},
)
