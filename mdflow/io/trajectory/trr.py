"""The reader for GROMACS's uncompressed TRR trajectories.

Each frame's header says which blocks it holds (box, positions, velocities, forces), and in which precision.
"""

import math
import struct
from collections.abc import Iterator
from functools import partial
from io import BufferedReader
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mdflow.io import signatures
from mdflow.io.trajectory import binary
from mdflow.io.trajectory.base import Format
from mdflow.model.frames import Frames, Header

_SIGNATURE = struct.pack(">3i12s", 1993, 13, 12, b"GMX_trn_file")
# Sizes in bytes of the blocks that are still written, then atoms and step. Time and lambda follow as reals.
_COUNTS = struct.Struct(">24x8x3i8x3i2i4x")
_MAX_HEADER_BYTES = _COUNTS.size + 16


class _Layout(NamedTuple):
    """The layout of one frame.

    `box` and `positions` are byte offsets from the frame's start, or None if the frame lacks that block.
    """

    real: np.dtype[np.floating]
    atoms: int
    step: int
    box: int | None
    positions: int | None
    has_velocities: bool
    """Whether a block of velocities follows the positions."""
    size: int


def _layout(head: bytes, frame: int) -> _Layout:
    box, virial, pressure, x, v, f, atoms, step = _COUNTS.unpack_from(head)
    for width in (4, 8):
        if {box, virial, pressure} <= {0, 9 * width} and {x, v, f} <= {0, 3 * atoms * width} and atoms >= 0:
            start = _COUNTS.size + 2 * width
            vectors = start + box + virial + pressure
            real, size = np.dtype(f">f{width}"), vectors + x + v + f
            return _Layout(real, atoms, step, start if box else None, vectors if x else None, v > 0, size)
    raise binary.BadFrame(frame, "is damaged: the sizes in its header do not fit its atom count")


def scan(file: BufferedReader, atoms: int) -> Iterator[Header]:
    """Yield the header of each frame that holds positions."""
    return binary.walk(file, _MAX_HEADER_BYTES, len(_SIGNATURE), partial(_parse, atoms))


def _parse(atoms: int, head: bytes, frame: int, offset: int) -> tuple[int, Header | None]:
    if not _SIGNATURE.startswith(head[: len(_SIGNATURE)]):
        raise binary.no_header(frame, "TRR")
    if len(head) < _MAX_HEADER_BYTES:
        raise binary.CutShort(frame)
    layout = _layout(head, frame)
    if layout.atoms != atoms:
        raise binary.wrong_atom_count(frame, layout.atoms, atoms)
    if layout.positions is None:
        return layout.size, None
    time = float(np.frombuffer(head, layout.real, 1, _COUNTS.size)[0])
    needed = layout.positions + 3 * atoms * layout.real.itemsize
    return layout.size, Header(
        frame, offset, needed, layout.step, time, layout.real.itemsize == 8, layout.has_velocities
    )


def read(file: BufferedReader, locations: NDArray[np.void], out: Frames) -> None:
    """Read the positions, boxes and any wanted velocities of these frames into `out`, in nm and nm/ps."""
    shape = out.positions.shape[1:]
    locations = locations.copy()
    vector_bytes = np.where(locations["double"], 8, 4) * math.prod(shape)
    if out.velocities is not None:
        locations["size"] += vector_bytes * locations["velocities"]
    data, starts = binary.read_ranges(file, locations)
    for row, (start, frame) in enumerate(zip(starts, locations["frame"], strict=True)):
        layout = _layout(data[start : start + _COUNTS.size].tobytes(), frame)
        out.positions[row] = np.ndarray(shape, layout.real, data, start + layout.positions)
        out.box[row] = 0 if layout.box is None else np.ndarray((3, 3), layout.real, data, start + layout.box)
        if out.velocities is not None and layout.has_velocities:
            out.velocities[row] = np.ndarray(shape, layout.real, data, start + layout.positions + vector_bytes[row])
    binary.check_vectors(out, locations)


FORMAT = Format(signatures.TRR, (".trr",), partial(binary.locate_by, scan), read, gromacs=True)
