"""GROMACS's compressed trajectories.

A frame is big-endian words: magic number, atoms, step, time, box (9), atoms again. Up to nine atoms follow as floats.
More follow as precision, lowest (3), highest (3), step bits, byte count, and that many bytes padded to a word.
"""

import struct
from collections.abc import Iterator
from functools import partial
from io import BufferedReader

import numpy as np
from numpy.typing import NDArray

from mdflow.backends.protocol import Backend
from mdflow.backends.xtc import FAULTS, SPARE_BYTES, Packed
from mdflow.io.trajectory import binary
from mdflow.model.arrays import Ints, Reals
from mdflow.model.frames import FARTHEST, Frames, Header

_MAGIC, _MAGIC_LARGE = 1995, 2023
_START = struct.Struct(">3if36xi")
_PRECISION = struct.Struct(">56xf")
_BYTE_COUNT = {_MAGIC: struct.Struct(">88xI"), _MAGIC_LARGE: struct.Struct(">88xQ")}
_LONGEST_HEADER = _BYTE_COUNT[_MAGIC_LARGE].size
_SIGNATURE_BYTES = 8  # magic number and atoms
_MOST_PLAIN_ATOMS = 9
_MOST_BYTES_AN_ATOM = 13  # three 32-bit integers and a run's six bits


def scan(file: BufferedReader, atoms: int) -> Iterator[Header]:
    return binary.walk(file, _LONGEST_HEADER, _SIGNATURE_BYTES, partial(_parse, atoms))


def _parse(atoms: int, head: bytes, frame: int, offset: int) -> tuple[int, Header]:
    magic = int.from_bytes(head[:4])
    if len(head) >= 4 and magic not in _BYTE_COUNT:
        raise binary.no_header(frame, "XTC")
    if len(head) < (_START.size if atoms <= _MOST_PLAIN_ATOMS else _LONGEST_HEADER):
        raise binary.CutShort(frame)
    _, found, step, time, again = _START.unpack_from(head)
    if found != again:
        raise binary.BadFrame(frame, "is damaged: its two atom counts differ")
    if found != atoms:
        raise binary.wrong_atom_count(frame, found, atoms)
    if atoms <= _MOST_PLAIN_ATOMS:
        size, precision = _START.size + 12 * atoms, 0.0
    else:
        (precision,) = _PRECISION.unpack_from(head)
        (length,) = _BYTE_COUNT[magic].unpack_from(head)
        if not 0 < length <= _MOST_BYTES_AN_ATOM * atoms:
            raise binary.BadFrame(frame, f"is damaged: it claims {length} bytes for {atoms} atoms")
        size = _BYTE_COUNT[magic].size + (length + 3) // 4 * 4
    return size, Header(
        frame, offset, size, step, time, double=False, rounding=1 / precision if precision > 1e-9 else 0.0
    )


def read(file: BufferedReader, locations: NDArray[np.void], out: Frames, backend: Backend | None = None) -> None:
    """A back end decodes into positions on its device. They must be compressed ones."""
    data, starts = binary.read_ranges(file, locations, SPARE_BYTES, backend.staging if backend else np.empty)
    positions, atoms = out.positions, out.positions.shape[1]
    words = starts[:, None] // 4 + np.arange(max(_LONGEST_HEADER // 4, 14 + 3 * min(atoms, _MOST_PLAIN_ATOMS)))
    integers, floats = data.view(">i4")[words].astype(np.int64), data.view(">f4")[words]
    out.box[:] = floats[:, 4:13].reshape(-1, 3, 3)
    if atoms <= _MOST_PLAIN_ATOMS:
        positions[:] = floats[:, 14 : 14 + 3 * atoms].reshape(-1, atoms, 3)
        binary.check_finite(positions, locations)
        return

    large, counts = integers[:, 0] == _MAGIC_LARGE, integers[:, 22:24] & 0xFFFFFFFF
    first = starts + np.where(large, _LONGEST_HEADER, _BYTE_COUNT[_MAGIC].size)
    length = np.where(large, counts[:, 0] << 32 | counts[:, 1], counts[:, 0])
    stop = np.clip(first + length, first, starts + locations["size"])
    lowest, sizes = integers[:, 15:18], integers[:, 18:21] - integers[:, 15:18] + 1
    units = 1 / floats[:, 14]
    sensible = (units > 0) & (units * np.abs(integers[:, 15:21]).max(axis=1) < FARTHEST)
    units[~(sensible & ((sizes > 0) & (sizes < 1 << 32)).all(axis=1))] = 0
    packed = Packed(data, np.ascontiguousarray(np.column_stack([first, stop, lowest, sizes, integers[:, 21]])), units)
    faults = (backend.unpack_xtc if backend else _unpack_on_host)(packed, positions)
    if faults.any():
        bad = np.flatnonzero(faults)[0]
        raise binary.BadFrame(locations["frame"][bad], f"is damaged: {FAULTS[faults[bad]]}")


def _unpack_on_host(packed: Packed, out: Reals) -> Ints:
    from mdflow.backends.cpu.xtc import unpack  # Numba is slow to import, and scanning does without it.

    return unpack(packed, out)
