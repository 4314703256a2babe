"""Amber's NetCDF trajectories. A frame is one record, which holds a value of each variable."""

import math
import os
from collections.abc import Iterator
from io import BufferedReader
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mdflow.io.trajectory import binary, cell
from mdflow.io.trajectory.netcdf_header import Variable, read_header
from mdflow.io.trajectory.times import decimal_times, shortest_decimals
from mdflow.io.units import ANGSTROM
from mdflow.model.arrays import Reals
from mdflow.model.frames import Frames, Header

_UNITS: dict[str, dict[str, float]] = {
    "coordinates": {"angstrom": ANGSTROM},
    "velocities": {"angstrom/picosecond": ANGSTROM, "angstrom/femtosecond": 1000 * ANGSTROM},
    "cell_lengths": {"angstrom": ANGSTROM},
    "cell_angles": {"degree": 1},
    "time": {"picosecond": 1, "femtosecond": 0.001},
}
"""The variables that are read. The first unit is the convention's, and holds where none is stated."""
_CELL = "cell_lengths", "cell_angles"
_FILL = 9.969209968386869e36


class _Field(NamedTuple):
    variable: Variable
    place: int
    """Within a record."""
    scale: float
    """From the stored numbers to mdflow's units."""


class _Layout(NamedTuple):
    start: int
    size: int
    fields: dict[str, _Field]
    counted: int


def locate(file: BufferedReader, atoms: int) -> Iterator[NDArray[np.void]]:
    """Find the frames, some at a time. A float32 time is read as its shortest decimal before it is scaled."""
    layout = _layout(file, atoms)
    time = layout.fields.get("time")
    for block in binary.in_blocks(_scan(file, layout)):
        if time is not None:
            single = time.variable.type.str.endswith("f4")
            block["time"] = (shortest_decimals(block["time"]) if single else block["time"]) * time.scale
        yield block


def _scan(file: BufferedReader, layout: _Layout) -> Iterator[Header]:
    """Yield each frame's header, with its time as the file stores it."""
    start, size, fields, counted = layout
    frames, rest = divmod(max(os.fstat(file.fileno()).st_size - start, 0), size)

    def last(frame: int, name: str) -> float | None:
        return _last_value(file, start + frame * size, fields[name])

    # The library fills a new record first, so a writer that is killed leaves one of full size.
    whole, written = frames, [name for name in fields if name != "time" and frames and last(0, name) is not None]
    while whole and any(last(whole - 1, name) is None for name in written):
        whole -= 1
    for frame in range(whole):
        stated = last(frame, "time") if "time" in fields else None
        time = math.nan if stated is None else stated
        yield Header(frame, start + frame * size, size, -1, time, double=True, velocities="velocities" in fields)
    if whole < frames:
        raise binary.CutShort(whole, "is cut short: some of its values were never written")
    binary.check_end(frames, rest, counted)


def _last_value(file: BufferedReader, offset: int, field: _Field) -> float | None:
    """None if it was never written."""
    kind, end = field.variable.type, offset + field.place + field.variable.size
    stored = np.frombuffer(os.pread(file.fileno(), kind.itemsize, end - kind.itemsize), kind).item()
    return None if math.isclose(stored, _FILL, rel_tol=1e-6) else stored


def _layout(file: BufferedReader, atoms: int) -> _Layout:
    contents = read_header(file)
    conventions, variables = str(contents.attributes.get("Conventions", "")), contents.variables
    if "AMBERRESTART" in conventions:
        raise binary.BadFile("is an Amber restart, not a trajectory; cpptraj converts it")
    if "AMBER" not in conventions.replace(",", " ").split():
        raise binary.BadFile(f"is not an Amber trajectory: its NetCDF attribute Conventions is {conventions!r}")
    for name in ("coordinates", *(_CELL if variables.keys() & _CELL else ())):
        if name not in variables:
            raise binary.BadFile(f"has no variable '{name}' along an unlimited dimension of frames")
    if len(shape := variables["coordinates"].shape) == 3 and shape[1] != atoms:
        raise binary.wrong_atom_count(0, shape[1], atoms)

    start, size, fields = min(variable.offset for variable in variables.values()), contents.record_bytes, {}
    for name in filter(variables.__contains__, _UNITS):
        variable = variables[name]
        shape = (0,) if name == "time" else (0, 3) if name in _CELL else (0, atoms, 3)
        if variable.shape != shape or variable.type.kind == "S" or variable.offset + variable.size > start + size:
            raise binary.BadFile(f"is damaged: its variable '{name}' has the wrong shape, type or place")
        fields[name] = _Field(variable, variable.offset - start, _scale(name, variable))
    return _Layout(start, size, fields, contents.counted)


def _scale(name: str, variable: Variable) -> float:
    factor, known = variable.attributes.get("scale_factor", 1), _UNITS[name]
    units = str(variable.attributes.get("units") or next(iter(known)))
    if isinstance(factor, str) or not 0 < abs(factor) < math.inf:
        raise binary.BadFile(f"has a scale_factor of {factor!r} for '{name}'")
    if (unit := units.lower().removesuffix("s")) not in known:
        raise binary.BadFile(f"has '{name}' in units of {units!r}, and mdflow reads only {' or '.join(known)}")
    if name == "time" and factor != 1:
        (factor,) = decimal_times(np.array([factor], float), np.array([False]))
    return factor * known[unit]


def read(file: BufferedReader, locations: NDArray[np.void], out: Frames) -> None:
    fields = _layout(file, out.positions.shape[1]).fields

    if out.velocities is None:
        fields.pop("velocities", None)
    first = min(field.place for field in fields.values())
    size = max(field.place + field.variable.size for field in fields.values()) - first
    ranges = locations.copy()
    ranges["offset"], ranges["size"] = locations["offset"] + first, size
    for piece in binary.pieces(ranges):
        records = binary.read_ranges(file, ranges[piece])[0].reshape(-1, size)
        stored = {
            name: records[:, place - first :][:, : variable.size].view(variable.type).reshape(-1, *variable.shape[1:])
            for name, (variable, place, _) in fields.items()
        }
        _convert(stored, fields, ranges[piece], out[piece])


def _convert(stored: dict[str, Reals], fields: dict[str, _Field], locations: NDArray[np.void], out: Frames) -> None:
    binary.scale_into(out.positions, stored["coordinates"], fields["coordinates"].scale, locations)
    binary.check_holes(out.positions, locations)
    if out.velocities is not None and "velocities" in fields:
        binary.scale_into(out.velocities, stored["velocities"], fields["velocities"].scale, locations, "velocity")
    if "cell_lengths" in fields:
        lengths, angles = (stored[name].astype(float) * fields[name].scale for name in _CELL)
        out.box[:] = cell.boxes(lengths, cell.cosines_of(angles), locations)
    else:
        out.box[:] = 0
