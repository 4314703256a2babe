"""The reader for the DCD trajectories of CHARMM, NAMD, OpenMM and others, in angstroms.

A file is a sequence of Fortran records, each between two copies of its length in 4 or 8 bytes: settings, title, atom
count, and then for each frame an optional cell, all x, all y and all z.
"""

import math
import os
import struct
from collections.abc import Iterator
from io import BufferedReader
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mdflow.backends.protocol import Backend
from mdflow.io import signatures
from mdflow.io.trajectory import binary, cell
from mdflow.io.trajectory.base import Format
from mdflow.io.units import ANGSTROM
from mdflow.model.arrays import Bools, Reals
from mdflow.model.frames import Frames

_AKMA = 0.04888821  # CHARMM's unit of time, in ps.
_MARKERS = {struct.pack(f"{order}{marker}4s", 84, b"CORD"): (order, marker) for order in "<>" for marker in "iq"}
"""The byte order and the type of the records' lengths, by a file's first bytes."""
_LINE_BYTES = 80
_DISK_BLOCK_BYTES = 4096
_HEAD_BYTES = 112 + _LINE_BYTES
# Indices into the header's twenty settings. X-PLOR writes version 0, its time step as a double, and no later setting.
_COUNT, _FIRST_STEP, _INTERVAL = 0, 1, 2
_FIXED, _DELTA, _HAS_CELL, _FOURTH_DIMENSION, _CHARGES = 8, 9, 10, 11, 12
_VERSION = 19
_UNSUPPORTED = {_FIXED: "fixed atoms", _FOURTH_DIMENSION: "a fourth dimension", _CHARGES: "fluctuating charges"}
_FIRST_MATRIX_VERSION = 22
"""The first version of CHARMM that writes the cell as a shape matrix."""
_IMITATED_VERSION = 24
"""The version of CHARMM that other programs claim to be, although they write lengths and angles."""
_LENGTHS, _ANGLES, _MATRIX = [0, 2, 5], [4, 3, 1], [[0, 1, 3], [1, 2, 4], [3, 4, 5]]
"""Indices into a cell's six numbers: a, b and c; alpha, beta and gamma; and the symmetric shape matrix."""
_USUAL_COSINES = [0, 1 / 3, 1 / 2]
"""The sizes of the cosines in hexagonal cells, truncated octahedra and rhombic dodecahedra."""
_FROM_PLAIN_ORDER = [0, 5, 1, 4, 3, 2]
"""The indices that take a, b, c, alpha, beta and gamma to the usual order of a cell's six numbers."""


class _Layout(NamedTuple):
    """What a DCD file's header says about its frames."""

    start: int
    """The byte offset of the first frame."""
    frame: np.dtype[np.void]
    """The dtype of one frame's records."""
    stated_frames: int
    """The number of frames according to the header, which may be out of date."""
    version: int
    by_charmm: bool
    unit: float
    """The file's unit of length, in nm."""
    first_step: int
    interval: int
    """The number of steps between frames, or 0 if it is unknown."""
    period: float
    """The time between frames in ps, or NaN if it is unknown."""


def locate(file: BufferedReader, atoms: int) -> Iterator[NDArray[np.void]]:
    """Yield the whole frames' locations in blocks. All frames have one size, so only the file's header is read."""
    layout = _read_layout(file, atoms)
    end = os.fstat(file.fileno()).st_size
    size = layout.frame.itemsize
    frames, extra_bytes = divmod(end - layout.start, size)
    for block in binary.even_blocks(layout.start, size, frames):
        block["double"] = block["plain"] = True
        if layout.interval:
            block["step"] = layout.first_step + block["frame"] * layout.interval
            block["time"] = block["step"] / layout.interval * layout.period
        yield block
    binary.check_end(frames, extra_bytes, layout.stated_frames)


def _read_layout(file: BufferedReader, atoms: int) -> _Layout:
    head = os.pread(file.fileno(), _HEAD_BYTES, 0).ljust(_HEAD_BYTES, b"\0")
    order, marker = _markers(head)
    before_title, after_title = (
        struct.Struct(f"{order}{marker}4x20i2{marker}I"),
        struct.Struct(f"{order}2{marker}I{marker}"),
    )
    _, *settings, closing, title_bytes, lines = before_title.unpack_from(head)
    title_end = before_title.size + lines * _LINE_BYTES  # Older versions of MDAnalysis misstate the title's bytes.
    tail = os.pread(file.fileno(), after_title.size, title_end)
    if len(tail) < after_title.size:
        raise binary.BadFile("holds no whole frame: its DCD header is cut short, or damaged")
    *markers, file_atoms, last = after_title.unpack(tail)
    if [closing, *markers, last] != [84, title_bytes, 4, 4]:
        raise binary.BadFile("is damaged: the record lengths in its DCD header do not match")
    if file_atoms != atoms:
        raise binary.wrong_atom_count(0, file_atoms, atoms)
    delta_offset = head.index(b"CORD") + 4 * (1 + _DELTA)
    (delta,) = struct.unpack_from(order + ("f" if settings[_VERSION] else "d"), head, delta_offset)
    if not settings[_VERSION]:
        settings[_HAS_CELL:_VERSION] = [0] * (_VERSION - _HAS_CELL)
    for index, feature in _UNSUPPORTED.items():
        if settings[index]:
            raise binary.BadFile(f"is a DCD with {feature}, which mdflow does not read")

    def record(values: str, count: int) -> list[tuple]:
        return [("before", order + marker), ("values", order + values, (count,)), ("after", order + marker)]

    frame = np.dtype([("cell", record("f8", 6), (1 if settings[_HAS_CELL] else 0,)), ("axes", record("f4", atoms), 3)])
    title = head[before_title.size :]
    timing = _frame_timing(settings[_FIRST_STEP], settings[_INTERVAL], delta, title)
    unit = 1.0 if title.startswith(b"Created by HOOMD") else ANGSTROM  # HOOMD-blue's files have no units.
    start = title_end + len(tail)
    return _Layout(start, frame, settings[_COUNT], settings[_VERSION], title.startswith(b"*"), unit, *timing)


def _markers(head: bytes) -> tuple[str, str]:
    """Return the file's byte order and the type of its records' lengths, as `struct` and NumPy spell them."""
    if b"VELD" in (head[4:8], head[8:12]):
        raise binary.BadFile("is a DCD of velocities, not of positions")
    if not (markers := _MARKERS.get(head[:8]) or _MARKERS.get(head[:12])):
        raise binary.no_header(0, "DCD")
    return markers


def _frame_timing(first_step: int, interval: int, delta: float, title: bytes) -> tuple[int, int, float]:
    """Return the first step, and the steps and the ps between frames. Placeholder values become 0, 0 and NaN."""
    # VMD, catdcd and MDTraj write 0, 1 and 1, whatever the run was.
    if first_step < 0 or interval <= 0 or (first_step, interval, delta) == (0, 1, 1):
        return 0, 0, math.nan
    # Unless it is told otherwise, cpptraj writes 1, 1 and 0.001 ps, whatever the run was.
    if title.startswith(b"Cpptraj") and (first_step, interval) == (1, 1) and abs(delta * _AKMA - 0.001) < 1e-9:
        return 0, 0, math.nan
    # LAMMPS writes its time step in the run's own units, and does not say which they were.
    if title.startswith(b"Written by LAMMPS") or not 0 < delta < 1e30:
        return first_step, interval, math.nan
    # A float32 in AKMA units holds 0.25 ps as 0.24999999.
    period = interval * delta * _AKMA
    rounded = float(f"{period:.6g}")
    return first_step, interval, rounded if math.isclose(period, rounded, rel_tol=2e-7) else period


def read(file: BufferedReader, locations: NDArray[np.void], out: Frames, backend: Backend | None = None) -> None:
    """Read the positions and boxes of these frames into `out`, in nm. A back end gets the positions on its device."""
    layout = _read_layout(file, out.positions.shape[1])
    frames = binary.read_frame_bytes(file, locations, out, backend)[0].view(layout.frame)
    for records in frames["cell"], frames["axes"]:
        length = records.dtype["values"].itemsize
        damaged = ((records["before"] != length) | (records["after"] != length)).any(axis=1)
        if damaged.any():
            raise binary.BadFrame(locations["frame"][damaged.argmax()], "is damaged: its record lengths do not match")
    _check_zeroed_blocks(file, layout, locations, frames["axes"]["values"])
    cells = frames["cell"]["values"].astype(float)
    out.box[:], rotations = _read_cells(cells[:, 0], layout, locations) if cells.size else (0, {})
    stored, unit = frames["axes"]["values"].transpose(0, 2, 1), layout.unit
    if rotations:  # The host rotates the atoms, so that all devices get the same bits.
        rotated = (backend.staging if backend else np.empty)(stored.shape, np.float64)
        binary.scale_into(rotated, stored, unit, locations)
        for row, rotation in rotations.items():
            rotated[row] = rotated[row] @ rotation
        stored, unit = rotated, 1.0
    binary.scale_into(out.positions, stored, unit, locations, backend)


def _check_zeroed_blocks(file: BufferedReader, layout: _Layout, locations: NDArray[np.void], axes: Reals) -> None:
    """Raise `BadFrame` for a long run of zeros that comes from a lost disk block.

    A sheet or a lattice may really have many zeros along one axis, but does not get them from one frame to the next. So
    a run counts as damage if the frame before has no zero there.
    """
    for row, places in groupby(binary.zero_runs(axes), itemgetter(0)):
        if frame := locations["frame"][row]:
            earlier = os.pread(file.fileno(), layout.frame.itemsize, locations["offset"][row] - layout.frame.itemsize)
            (before,) = np.frombuffer(earlier, layout.frame)["axes"]["values"]
            if any(before[place[1:]].all() for place in places):
                raise binary.BadFrame(frame, binary.ZEROED_BLOCK)
        elif _has_aligned_zero_run(layout, axes[row]):
            raise binary.BadFrame(frame, binary.ZEROED_BLOCK)


def _has_aligned_zero_run(layout: _Layout, axes: Reals) -> bool:
    """Return whether a run of zeros in the first frame starts and ends exactly on the boundaries of disk blocks."""
    record = layout.frame["axes"].base
    axis, atom = np.nonzero(np.diff(axes == 0, axis=1, prepend=False, append=False))
    edges = layout.start + layout.frame["cell"].itemsize + axis * record.itemsize + record["before"].itemsize + 4 * atom
    return bool((edges.reshape(-1, 2) % _DISK_BLOCK_BYTES == 0).all(axis=1).any())


def _in_plain_order(numbers: Reals) -> Bools:
    """Return a mask of the cells that are three lengths and then three angles, in a file that claims an old version.

    Numbers that are also a rectangular cell in the usual order are taken as that, unless they end in a common angle.
    """
    in_degrees = numbers[:, 3:].min(axis=1) > 1
    return in_degrees & ((numbers[:, _ANGLES] != 90).any(axis=1) | np.isin(numbers[:, 5], (60, 90, 120)))


def _are_cosines(numbers: Reals) -> bool:
    """Return whether these numbers, from -1 to 1, are cosines and not the small entries of a shape matrix.

    cpptraj writes either under the same header. Only cosines give the angles of a usual cell, or angles that were typed
    with two decimals.
    """
    is_usual = np.abs(np.abs(numbers)[..., None] - _USUAL_COSINES).min(axis=-1) < 1e-4
    degrees = np.degrees(np.arccos(numbers))
    return bool((is_usual | (np.abs(degrees - degrees.round(2)) < 1e-5)).all())


def _read_cells(numbers: Reals, layout: _Layout, locations: NDArray[np.void]) -> tuple[Reals, dict[int, Reals]]:
    """Return the box for the six numbers of each frame's cell, and the rotations that some frames' positions need.

    The numbers are a, gamma, b, beta, alpha and c, with the angles in degrees or as cosines. CHARMM instead writes its
    shape matrix, the lower triangle of a symmetric matrix of cell vectors, which is rotated into a triangular box.
    Before version 22 it wrote a, b, c, alpha, beta and gamma, and so does cpptraj when it claims such a version.
    """
    if layout.version < _FIRST_MATRIX_VERSION:
        numbers = np.where(_in_plain_order(numbers)[:, None], numbers[:, _FROM_PLAIN_ORDER], numbers)
    lengths, angles = numbers[:, _LENGTHS], numbers[:, _ANGLES]
    skewed = angles.any(axis=1) & (angles != 90).any(axis=1) & lengths.any(axis=1)
    in_degrees = np.abs(angles).max(axis=1) > 1
    cosines = np.where(in_degrees[:, None], cell.cosines_of(angles), angles)
    may_be_matrix = skewed & (layout.version >= _FIRST_MATRIX_VERSION) & (layout.version != _IMITATED_VERSION)
    if not layout.by_charmm and (in_degrees[may_be_matrix].any() or not _are_cosines(angles[may_be_matrix])):
        raise binary.BadFile(
            "has a skewed cell that may be CHARMM's shape matrix, but no CHARMM title. Other programs may leave the "
            "atoms turned against such a cell, or write cosines in its place. Use the trajectory that it was made from"
        )
    as_matrix = np.flatnonzero(may_be_matrix & layout.by_charmm)
    shapes = numbers[as_matrix][:, _MATRIX]
    lengths[as_matrix] = np.linalg.norm(shapes, axis=2)
    directions = shapes / lengths[as_matrix, :, None]
    cosines[as_matrix] = (directions[:, [1, 0, 0]] * directions[:, [2, 2, 1]]).sum(axis=2)
    box, rotations = cell.boxes(lengths * layout.unit, cosines, locations), {}
    for row, shape in zip(as_matrix, shapes * layout.unit, strict=True):
        if not np.linalg.eigvalsh(shape)[0] > 0:
            raise binary.BadFrame(locations["frame"][row], "is damaged: no cell has its shape matrix")
        # The atoms rotate with the cell, and keep their fractional coordinates.
        rotations[int(row)] = np.linalg.solve(shape, box[row])
    return box, rotations


FORMAT = Format(signatures.DCD, (".dcd",), locate, read, read_on_device=read)
