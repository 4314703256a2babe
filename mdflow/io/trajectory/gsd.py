"""HOOMD-blue's GSD files, whose frames hold named chunks. They have no units, and steps but no time."""

import os
import struct
import threading
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import lru_cache
from io import BufferedReader
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mdflow.io.trajectory import binary
from mdflow.model.errors import InputError, reading_file
from mdflow.model.frames import Frames, Header

_MAGIC = 0x65DF65DF65DF65DF
_START = struct.Struct("<3Q")  # magic number, and the index's offset and length
_INDEX_ENTRY_BYTES = 32
_FAULTS = (RuntimeError, OSError, ValueError, OverflowError, MemoryError)
"""What the library raises for a chunk or an index that is damaged, or lies beyond the end of the file."""

_POSITION, _VELOCITY, _BOX = "particles/position", "particles/velocity", "configuration/box"
_COUNT, _STEP, _DIMENSIONS = "particles/N", "configuration/step", "configuration/dimensions"
_DEFAULTS = {_POSITION: 0, _BOX: (1, 1, 1, 0, 0, 0), _COUNT: 0, _STEP: 0, _DIMENSIONS: 3}
_TOPOLOGY = {
    "particles/types": ["A"],
    "particles/typeid": 0,
    "particles/charge": 0,
    "particles/mass": 1,
    "particles/body": -1,
    "constraints/value": 0,
    **{
        f"{groups}/{name}": default
        for groups in ("bonds", "angles", "dihedrals", "impropers", "pairs", "constraints")
        for name, default in {"N": 0, "types": [], "typeid": 0, "group": 0}.items()
    },
}
"""The chunks that no frame may change, with the schema's defaults."""


@contextmanager
def opened_gsd(path: Path) -> Iterator[Any]:
    """A `gsd.fl.GSDFile` of the hoomd schema. Faults, those of reading its chunks too, are reported with its path."""
    with reading_file(path), path.open("rb") as raw:
        try:
            with _open(path, raw) as file:
                if file.schema != "hoomd" or not (1, 0) <= file.schema_version < (3, 0):
                    schema = f"'{file.schema}' {file.schema_version[0]}"
                    raise InputError(f"{path}: has the GSD schema {schema}, and mdflow reads only 'hoomd' 1 and 2")
                yield file
        except InputError:
            raise
        except _FAULTS as fault:
            if str(fault).startswith("Unsupported"):
                raise InputError(f"{path}: has a GSD version that the installed gsd package does not read") from None
            raise InputError(f"{path}: is damaged or cut short: its GSD index or a chunk cannot be read") from None


def _open(path: Path, raw: BufferedReader) -> AbstractContextManager[Any]:
    import gsd.fl

    head, status = raw.read(_START.size), path.stat()
    magic, index, entries = _START.unpack(head.ljust(_START.size))
    if magic != _MAGIC:
        raise InputError(f"{path}: {'is damaged, or is not in GSD format' if head else 'is empty'}")
    indexed = index < index + entries * _INDEX_ENTRY_BYTES <= status.st_size  # An absurd length crashes gsd.fl.
    stand_in = _stand_in(path, indexed, (status.st_ino, status.st_size, status.st_mtime_ns))
    return gsd.fl.open(str(path), "r") if stand_in is None else nullcontext(stand_in)


@lru_cache(maxsize=8)
def _stand_in(path: Path, indexed: bool, version: tuple[int, ...]) -> Any:
    """For a file that `gsd.fl` refuses, as it does a cut one, its Python twin, which fails only at a missing chunk.

    The answer is kept: each refusal leaks 1.4 MB, and the twin takes a second to open 100,000 frames.
    """
    import gsd.fl
    import gsd.pygsd

    if indexed:
        with suppress(RuntimeError), gsd.fl.open(str(path), "r"):
            return None
    return gsd.pygsd.GSDFile(_SharedFile(path))


class _SharedFile:
    """A file in which each thread has its own position."""

    def __init__(self, path: Path) -> None:
        self._descriptor, self._size, self._own = os.open(path, os.O_RDONLY), path.stat().st_size, threading.local()
        weakref.finalize(self, os.close, self._descriptor)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> None:
        self._own.position = offset + (self._size if whence == os.SEEK_END else 0)

    def read(self, size: int) -> bytes:
        data = os.pread(self._descriptor, min(size, self._size), self._own.position)
        self._own.position += len(data)
        return data


def scan(raw: BufferedReader, atoms: int) -> Iterator[Header]:
    with opened_gsd(Path(raw.name)) as file:
        names, whole = file.find_matching_chunk_names(""), file.nframes
        while whole and not _is_whole(file, whole - 1, names):
            whole -= 1
        if whole:
            yield from _headers(file, whole, atoms, names)
        if whole < file.nframes:
            raise binary.CutShort(whole)


def _is_whole(file: Any, frame: int, names: list[str]) -> bool:
    try:
        for name in names:
            if file.chunk_exists(frame, name):
                file.read_chunk(frame, name)
    except _FAULTS:
        return False
    return True


def _headers(file: Any, frames: int, atoms: int, names: list[str]) -> Iterator[Header]:
    topology = {name: _topology(file, 0, name) for name in names if name in _TOPOLOGY}
    for frame in range(frames):
        if (not frame or file.chunk_exists(frame, _COUNT)) and (found := _number(file, frame, _COUNT)) != atoms:
            raise binary.wrong_atom_count(frame, found, atoms)
        if (not frame or file.chunk_exists(frame, _DIMENSIONS)) and _number(file, frame, _DIMENSIONS) != 3:
            raise binary.BadFrame(frame, "is of a 2D system, and mdflow needs three dimensions")
        for name, first in topology.items():
            if frame and file.chunk_exists(frame, name) and not _equal(_topology(file, frame, name), first):
                raise binary.BadFrame(frame, f"changes '{name}' from frame 0's, and mdflow has one topology for a run")
        if not frame:
            # The library tells a chunk's type only by reading it, so the first and last frames speak for the file.
            double = any(_chunk(file, end, _POSITION, (atoms, 3)).dtype == np.float64 for end in (0, frames - 1))
        step = _number(file, frame, _STEP)
        yield Header(frame, 0, 0, step, float(step), double, file.chunk_exists(frame, _VELOCITY))


def _topology(file: Any, frame: int, name: str) -> Any:
    if not file.chunk_exists(frame, name):
        return _TOPOLOGY[name]
    chunk = file.read_chunk(frame, name)
    return [row.tobytes().rstrip(b"\0").decode() for row in np.asarray(chunk)] if name.endswith("/types") else chunk


def _equal(value: Any, first: Any) -> bool:
    """A default is one number for all entries."""
    return bool(np.all(value == first)) if isinstance(first, int) else np.array_equal(value, first)


def _number(file: Any, frame: int, name: str) -> int:
    number = _chunk(file, frame, name, (1,)).item()
    if not 0 <= number < 2**63:
        raise binary.BadFrame(frame, f"is damaged: its '{name}' is {number}")
    return int(number)


def _chunk(file: Any, frame: int, name: str, shape: tuple[int, ...]) -> NDArray[Any]:
    """What a frame leaves out comes from frame 0, and then from the schema."""
    source = frame if file.chunk_exists(frame, name) else 0
    if not source and not file.chunk_exists(0, name):
        return np.full(shape, _DEFAULTS[name], np.float32)
    try:
        chunk = np.asarray(file.read_chunk(source, name))
    except _FAULTS:
        raise binary.BadFrame(source, f"is damaged: its '{name}' cannot be read") from None
    if chunk.shape != shape:
        raise binary.BadFrame(source, f"is damaged: its '{name}' has the shape {chunk.shape}, not {shape}")
    return chunk


def read(raw: BufferedReader, locations: NDArray[np.void], out: Frames) -> None:
    shape = out.positions.shape[1:]
    with opened_gsd(Path(raw.name)) as file:
        for row, (frame, moving) in enumerate(locations[["frame", "velocities"]].tolist()):
            if frame >= file.nframes:
                raise binary.gone(frame)
            out.positions[row] = _chunk(file, frame, _POSITION, shape)
            x, y, z, xy, xz, yz = _chunk(file, frame, _BOX, (6,)).tolist()
            out.box[row] = (x, 0, 0), (xy * y, y, 0), (xz * z, yz * z, z)
            if out.velocities is not None and moving:
                out.velocities[row] = _chunk(file, frame, _VELOCITY, shape)
    binary.check_frames(out, locations)
