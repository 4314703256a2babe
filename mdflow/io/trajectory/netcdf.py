"""The reader for Amber's NetCDF trajectories and restarts. `netcdf4.py` has those that are HDF5 files.

A trajectory's frame is one NetCDF record, which holds a value of each variable. A restart has no records, and all its
variables together are read as one. A location covers its whole record.
"""

import math
import os
from collections.abc import Callable, Collection, Iterator
from functools import partial
from io import BufferedReader
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mdflow.backends.protocol import Backend
from mdflow.io import signatures
from mdflow.io.trajectory import binary, cell
from mdflow.io.trajectory.base import Format
from mdflow.io.trajectory.netcdf_header import Attributes, NetcdfHeader, Variable, read_header
from mdflow.io.trajectory.read_ahead import HeaderReader
from mdflow.io.trajectory.times import decimal_times, shortest_decimals
from mdflow.io.units import ANGSTROM
from mdflow.model.arrays import Bools, Reals
from mdflow.model.frames import Frames

UNITS: dict[str, dict[str, float]] = {
    "coordinates": {"angstrom": ANGSTROM},
    "velocities": {"angstrom/picosecond": ANGSTROM, "angstrom/femtosecond": 1000 * ANGSTROM},
    "cell_lengths": {"angstrom": ANGSTROM},
    "cell_angles": {"degree": 1},
    "time": {"picosecond": 1, "femtosecond": 0.001},
}
"""The variables that are read, with the factor from each accepted unit to mdflow's.

The first unit is that of the Amber convention, and is assumed if the file states none.
"""
CELL = "cell_lengths", "cell_angles"
FILL_VALUE = 9.969209968386869e36
"""The number that NetCDF stores in place of a value that was never written."""


class _Field(NamedTuple):
    """A NetCDF variable that mdflow reads."""

    variable: Variable
    offset_in_record: int
    scale: float
    """The factor from the stored numbers to mdflow's units."""


class _Layout(NamedTuple):
    """The byte offset of the first record, the size of each record, and the variables in it."""

    start: int
    size: int
    fields: dict[str, _Field]
    stated_frames: int
    is_restart: bool


def locate(file: BufferedReader, atoms: int) -> Iterator[NDArray[np.void]]:
    """Yield the frames' locations in blocks. A float32 time is read as its shortest decimal before it is scaled."""
    start, size, fields, stated_frames, restart = _read_layout(file, atoms)
    frames, extra_bytes = divmod(max(os.fstat(file.fileno()).st_size - start, 0), size)
    if restart and frames:
        frames, extra_bytes = 1, 0

    def is_written(frame: int, name: str) -> bool:
        return not _is_fill(_last_values(partial(os.pread, file.fileno()), [start + frame * size], fields[name])).any()

    # The library fills a new record first, so a writer that is killed leaves one of full size.
    whole_frames = frames
    written = [name for name in fields if name != "time" and frames and is_written(0, name)]
    while whole_frames and not all(is_written(whole_frames - 1, name) for name in written):
        whole_frames -= 1
    plain = fields["coordinates"].variable.type.kind == "f" and size % 4 == 0
    reader = HeaderReader(file)
    for block in binary.even_blocks(start, size, whole_frames):
        block["double"], block["velocities"], block["plain"] = True, "velocities" in fields, plain
        if time := fields.get("time"):
            stored = _last_values(reader.read, block["offset"].tolist(), time)
            stored[_is_fill(stored)] = math.nan
            block["time"] = (
                shortest_decimals(stored) if time.variable.type.str.endswith("f4") else stored
            ) * time.scale
        yield block
    if whole_frames < frames:
        raise binary.CutShort(whole_frames, "is cut short: some of its values were never written")
    binary.check_end(frames, extra_bytes, stated_frames)


@np.errstate(all="ignore")
def _last_values(read: Callable[[int, int], bytes], offsets: list[int], field: _Field) -> Reals:
    """Return a variable's last number in the record at each of these byte offsets, as float64."""
    dtype = field.variable.type
    place = field.offset_in_record + field.variable.size - dtype.itemsize
    stored = b"".join(read(dtype.itemsize, offset + place) for offset in offsets)
    if len(stored) < len(offsets) * dtype.itemsize:
        raise binary.BadFile("has shrunk while it was read")
    return np.frombuffer(stored, dtype).astype(float)


@np.errstate(all="ignore")
def _is_fill(values: Reals) -> Bools:
    """Return for each value whether it was never written."""
    return np.abs(values - FILL_VALUE) <= 1e-6 * FILL_VALUE


def is_restart(attributes: Attributes) -> bool:
    """Return whether a file's global attributes are those of a restart. Refuse a file that is not Amber's."""
    conventions = str(attributes.get("Conventions", ""))
    words = conventions.replace(",", " ").split()
    if not {"AMBER", "AMBERRESTART"} & set(words):
        raise binary.BadFile(f"is not an Amber trajectory: its NetCDF attribute Conventions is {conventions!r}")
    return "AMBERRESTART" in words


def require_variables(names: Collection[str]) -> None:
    """Refuse a file whose frames lack the coordinates, or have only half of a cell."""
    for name in ("coordinates", *(CELL if set(names) & set(CELL) else ())):
        if name not in names:
            raise binary.BadFile(f"has no variable '{name}' along an unlimited dimension of frames")


def _restart_variables(header: NetcdfHeader) -> dict[str, Variable]:
    """Return a restart's variables as those of a record. Some programs give the time a dimension of length 1."""
    return {
        name: variable._replace(shape=(0,) if variable.shape == (1,) else (0, *variable.shape))
        for name, variable in header.fixed_variables.items()
        if name in UNITS
    }


def _read_layout(file: BufferedReader, atoms: int) -> _Layout:
    header = read_header(file)
    restart = is_restart(header.attributes)
    variables = _restart_variables(header) if restart else header.variables
    require_variables(variables)
    if len(shape := variables["coordinates"].shape) == 3 and shape[1] != atoms:
        raise binary.wrong_atom_count(0, shape[1], atoms)

    start = min(variable.offset for variable in variables.values())
    size = max(each.offset + each.size for each in variables.values()) - start if restart else header.record_bytes
    fields = {}
    for name in filter(variables.__contains__, UNITS):
        variable = variables[name]
        shape = (0,) if name == "time" else (0, 3) if name in CELL else (0, atoms, 3)
        if variable.shape != shape or variable.type.kind == "S" or variable.offset + variable.size > start + size:
            raise binary.BadFile(f"is damaged: its variable '{name}' has the wrong shape, type or place")
        fields[name] = _Field(variable, variable.offset - start, scale(name, variable.attributes))
    return _Layout(start, size, fields, header.stated_frames, restart)


def scale(name: str, attributes: Attributes) -> float:
    """Return the factor from a variable's stored numbers to mdflow's units."""
    factor = attributes.get("scale_factor", 1)
    known_units = UNITS[name]
    units = str(attributes.get("units") or next(iter(known_units)))
    if isinstance(factor, str) or not 0 < abs(factor) < math.inf:
        raise binary.BadFile(f"has a scale_factor of {factor!r} for '{name}'")
    if (unit := units.lower().removesuffix("s")) not in known_units:
        raise binary.BadFile(f"has '{name}' in units of {units!r}, and mdflow reads only {' or '.join(known_units)}")
    if name == "time" and factor != 1:
        (factor,) = decimal_times(np.array([factor], float), np.array([False]))
    return factor * known_units[unit]


def read(file: BufferedReader, locations: NDArray[np.void], out: Frames, backend: Backend | None = None) -> None:
    """Read the positions, boxes and any wanted velocities of these frames into `out`, in nm and nm/ps.

    With a back end, the frames must be plain ones, and `out.positions` must be on its device.
    """
    fields = _read_layout(file, out.positions.shape[1]).fields
    records = binary.read_frame_bytes(file, locations, out, backend)[0].reshape(len(locations), -1)
    stored = {
        name: records[:, offset : offset + variable.size].view(variable.type).reshape(-1, *variable.shape[1:])
        for name, (variable, offset, _) in fields.items()
    }
    binary.scale_into(out.positions, stored["coordinates"], fields["coordinates"].scale, locations, backend)
    binary.check_zeroed_blocks(stored["coordinates"], locations)
    if out.velocities is not None and "velocities" in fields:
        binary.scale_into(out.velocities, stored["velocities"], fields["velocities"].scale, locations, what="velocity")
    if "cell_lengths" in fields:
        lengths, angles = (stored[name].astype(float) * fields[name].scale for name in CELL)
        out.box[:] = cell.boxes(lengths, cell.cosines_of(angles), locations)
    else:
        out.box[:] = 0


FORMAT = Format(signatures.NETCDF, (".nc", ".ncdf", ".netcdf", ".ncrst"), locate, read, read_on_device=read)
