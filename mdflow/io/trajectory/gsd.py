"""The reader for HOOMD-blue's GSD files, whose frames hold named chunks. They have steps, but no times or units."""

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

from mdflow.io import signatures
from mdflow.io.trajectory import binary
from mdflow.io.trajectory.base import Format, TrajectoryFile
from mdflow.model.errors import InputError, reading_file
from mdflow.model.frames import Frames, Header

_MAGIC = 0x65DF65DF65DF65DF
_START = struct.Struct("<3Q")  # magic number, and the index's offset and length
_INDEX_ENTRY_BYTES = 32
_GSD_ERRORS = (RuntimeError, OSError, ValueError, OverflowError, MemoryError)
"""The errors that the gsd package raises for a chunk or index that is damaged, or lies beyond the file's end."""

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
_TYPES = {name for name in _TOPOLOGY if name.endswith(("/types", "/typeid", "/charge"))}
"""Those of the chunks that may change after all, if the job has no force field and selects nothing by type."""


@contextmanager
def opened_gsd(path: Path) -> Iterator[Any]:
    """Open a GSD file of the hoomd schema, and yield a `gsd.fl.GSDFile` or its pure-Python equivalent.

    Errors, including those from reading chunks inside the context, become an `InputError` with the path.
    """
    with reading_file(path), path.open("rb") as raw:
        try:
            with _open(path, raw) as file:
                if file.schema != "hoomd" or not (1, 0) <= file.schema_version < (3, 0):
                    schema = f"'{file.schema}' {file.schema_version[0]}"
                    raise InputError(f"{path}: has the GSD schema {schema}, and mdflow reads only 'hoomd' 1 and 2")
                yield file
        except InputError:
            raise
        except _GSD_ERRORS as fault:
            if str(fault).startswith("Unsupported"):
                raise InputError(f"{path}: has a GSD version that the installed gsd package does not read") from None
            raise InputError(f"{path}: is damaged or cut short: its GSD index or a chunk cannot be read") from None


def _open(path: Path, raw: BufferedReader) -> AbstractContextManager[Any]:
    import gsd.fl

    head = raw.read(_START.size)
    status = path.stat()
    magic, index, entries = _START.unpack(head.ljust(_START.size))
    if magic != _MAGIC:
        raise InputError(f"{path}: {'is damaged, or is not in GSD format' if head else 'is empty'}")
    # An absurd length of the index crashes gsd.fl.
    index_fits = index < index + entries * _INDEX_ENTRY_BYTES <= status.st_size
    fallback = _fallback_reader(path, index_fits, (status.st_ino, status.st_size, status.st_mtime_ns))
    return gsd.fl.open(str(path), "r") if fallback is None else nullcontext(fallback)


@lru_cache(maxsize=8)
def _fallback_reader(path: Path, index_fits: bool, file_identity: tuple[int, ...]) -> Any:
    """Return the gsd package's pure-Python reader if `gsd.fl` refuses the file, and None otherwise.

    `gsd.fl` refuses a file that is cut short, while the Python reader fails only at a missing chunk. The result is
    cached, because each refusal leaks 1.4 MB, and the Python reader takes a second to open 100,000 frames.
    `file_identity` is only part of the cache's key.
    """
    import gsd.fl
    import gsd.pygsd

    if index_fits:
        with suppress(RuntimeError), gsd.fl.open(str(path), "r"):
            return None
    return gsd.pygsd.GSDFile(_SharedFile(path))


class _SharedFile:
    """A read-only file in which each thread has its own position."""

    def __init__(self, path: Path) -> None:
        self._descriptor = os.open(path, os.O_RDONLY)
        self._size = path.stat().st_size
        self._local = threading.local()
        weakref.finalize(self, os.close, self._descriptor)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> None:
        self._local.position = offset + (self._size if whence == os.SEEK_END else 0)

    def read(self, size: int) -> bytes:
        data = os.pread(self._descriptor, min(size, self._size), self._local.position)
        self._local.position += len(data)
        return data


def locate(raw: TrajectoryFile, atoms: int) -> Iterator[NDArray[np.void]]:
    """Yield the frames' locations in blocks. They have no byte ranges, since the library reads a frame by number."""
    return binary.in_blocks(_scan(raw, atoms))


def _scan(raw: TrajectoryFile, atoms: int) -> Iterator[Header]:
    """Yield the header of each whole frame, and then raise `CutShort` if the file's last frames are incomplete."""
    with opened_gsd(raw.path) as file:
        names = file.find_matching_chunk_names("")
        whole_frames = file.nframes
        while whole_frames and not _is_whole(file, whole_frames - 1, names):
            whole_frames -= 1
        if whole_frames:
            fixed = [name for name in names if raw.options.needs_types or name not in _TYPES]
            yield from _headers(file, whole_frames, atoms, fixed)
        if whole_frames < file.nframes:
            raise binary.CutShort(whole_frames)


def _is_whole(file: Any, frame: int, names: list[str]) -> bool:
    try:
        for name in names:
            if file.chunk_exists(frame, name):
                file.read_chunk(frame, name)
    except _GSD_ERRORS:
        return False
    return True


def _headers(file: Any, frames: int, atoms: int, names: list[str]) -> Iterator[Header]:
    """Yield each frame's header, with the step as its time. Refuse a 2D system, and a topology that changes."""
    topology = {name: _topology_chunk(file, 0, name) for name in names if name in _TOPOLOGY}
    for frame in range(frames):
        if (not frame or file.chunk_exists(frame, _COUNT)) and (
            file_atoms := _read_integer(file, frame, _COUNT)
        ) != atoms:
            raise binary.wrong_atom_count(frame, file_atoms, atoms)
        if (not frame or file.chunk_exists(frame, _DIMENSIONS)) and _read_integer(file, frame, _DIMENSIONS) != 3:
            raise binary.BadFrame(frame, "is of a 2D system, and mdflow needs three dimensions")
        for name, first in topology.items():
            if frame and file.chunk_exists(frame, name) and not _equal(_topology_chunk(file, frame, name), first):
                raise binary.BadFrame(frame, f"changes '{name}' from frame 0's, and mdflow has one topology for a run")
        if not frame:
            # The library tells a chunk's type only by reading it, so only the first and last frames are tested.
            double = any(_read_chunk(file, end, _POSITION, (atoms, 3)).dtype == np.float64 for end in (0, frames - 1))
        step = _read_integer(file, frame, _STEP)
        yield Header(frame, 0, 0, step, float(step), double, file.chunk_exists(frame, _VELOCITY))


def _topology_chunk(file: Any, frame: int, name: str) -> Any:
    if not file.chunk_exists(frame, name):
        return _TOPOLOGY[name]
    chunk = file.read_chunk(frame, name)
    return [row.tobytes().rstrip(b"\0").decode() for row in np.asarray(chunk)] if name.endswith("/types") else chunk


def _equal(value: Any, first: Any) -> bool:
    """Return whether a topology chunk equals that of frame 0, which may be a default: one number for all entries."""
    return bool(np.all(value == first)) if isinstance(first, int) else np.array_equal(value, first)


def _read_integer(file: Any, frame: int, name: str) -> int:
    number = _read_chunk(file, frame, name, (1,)).item()
    if not 0 <= number < 2**63:
        raise binary.BadFrame(frame, f"is damaged: its '{name}' is {number}")
    return int(number)


def _read_chunk(file: Any, frame: int, name: str, shape: tuple[int, ...]) -> NDArray[Any]:
    """Return a chunk of a frame. If the frame lacks it, return that of frame 0, or else the schema's default."""
    source = frame if file.chunk_exists(frame, name) else 0
    if not source and not file.chunk_exists(0, name):
        return np.full(shape, _DEFAULTS[name], np.float32)
    try:
        chunk = np.asarray(file.read_chunk(source, name))
    except _GSD_ERRORS:
        raise binary.BadFrame(source, f"is damaged: its '{name}' cannot be read") from None
    if chunk.shape != shape:
        raise binary.BadFrame(source, f"is damaged: its '{name}' has the shape {chunk.shape}, not {shape}")
    return chunk


def read(raw: TrajectoryFile, locations: NDArray[np.void], out: Frames) -> None:
    """Read the positions, boxes and any wanted velocities of these frames into `out`, in the file's own units."""
    shape = out.positions.shape[1:]
    with opened_gsd(raw.path) as file:
        for row, (frame, has_velocities) in enumerate(locations[["frame", "velocities"]].tolist()):
            if frame >= file.nframes:
                raise binary.frame_gone(frame)
            out.positions[row] = _read_chunk(file, frame, _POSITION, shape)
            x, y, z, xy, xz, yz = _read_chunk(file, frame, _BOX, (6,)).tolist()
            out.box[row] = (x, 0, 0), (xy * y, y, 0), (xz * z, yz * z, z)
            if out.velocities is not None and has_velocities:
                out.velocities[row] = _read_chunk(file, frame, _VELOCITY, shape)
    binary.check_vectors(out, locations)


FORMAT = Format(signatures.GSD, (".gsd",), locate, read, time_dtype=np.float64)
