"""The adapter for formats that are decoded one frame at a time, by a library or from text.

Such a format supplies two generators. `scan` yields each frame's `Header`, and `decode` yields a `Snapshot` for each
of some locations. The adapter turns their errors into messages that name the frame, checks the numbers, and fills the
batch. Neither generator may keep state between calls or write beside the file, since many threads and processes run
them at once.
"""

import importlib
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from mdflow.io.trajectory import binary, cell
from mdflow.io.trajectory.base import Format, TrajectoryFile
from mdflow.model.arrays import Reals
from mdflow.model.errors import InputError
from mdflow.model.frames import Frames, Header, Locations

NO_BOX: Reals = np.zeros((3, 3))
_DECODING_ERRORS = ValueError, LookupError, TypeError, ArithmeticError, OSError, RuntimeError, MemoryError
"""The errors that NumPy and the formats' libraries raise for damaged content."""
_MAX_QUOTED_CHARACTERS = 160


class Snapshot(NamedTuple):
    """One decoded frame, in nm and nm/ps."""

    positions: Reals
    box: Reals = NO_BOX
    """The cell vectors as rows, or six numbers: three lengths, and alpha, beta and gamma in degrees."""
    velocities: Reals | None = None


Snapshots: TypeAlias = Generator[Snapshot, None, None]
Scan: TypeAlias = Callable[[TrajectoryFile, int], Iterator[Header]]
Decode: TypeAlias = Callable[[TrajectoryFile, Locations, int], Snapshots]


def adapted(name: str, extensions: tuple[str, ...], scan: Scan, decode: Decode, **more: Any) -> Format:
    """Return the `Format` of these two generators, whose last argument is the number of atoms."""
    return Format(name, extensions, partial(_locate, scan), partial(_read, decode), **more)


def library(module: str, extra: str) -> Any:
    """Import an optional library, or raise `BadFile` with the command that installs it."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise binary.BadFile(f"needs {module}, which is not installed: pip install 'mdflow[{extra}]'") from None


def upright(snapshot: Snapshot) -> Snapshot:
    """Rotate a frame so that its first cell vector lies along x and its second in the xy plane."""
    positions, box, velocities = snapshot
    if not (np.isfinite(box).all() and np.triu(box, 1).any() and np.linalg.det(box) > 0):
        return snapshot
    rotation, triangle = np.linalg.qr(box.T)
    rotation *= np.sign(triangle.diagonal())
    return Snapshot(
        positions @ rotation, np.tril(box @ rotation), None if velocities is None else velocities @ rotation
    )


@contextmanager
def _damage_in(frame: Callable[[], int]) -> Iterator[None]:
    """Turn a decoder's own error into a `BadFrame` for the frame that has been reached."""
    try:
        yield
    except InputError:
        raise
    except _DECODING_ERRORS as error:
        raise binary.BadFrame(frame(), f"is damaged: {str(error)[:_MAX_QUOTED_CHARACTERS]}") from None


def _locate(scan: Scan, file: TrajectoryFile, atoms: int) -> Iterator[Locations]:
    def headers() -> Iterator[Header]:
        frames = 0
        with _damage_in(lambda: frames):
            for header in scan(file, atoms):
                if not -1 <= header.step < 2**63:
                    raise ValueError(f"its step is {header.step}")
                yield header
                frames += 1

    return binary.in_blocks(headers())


def _read(decode: Decode, file: TrajectoryFile, locations: Locations, out: Frames) -> None:
    shape = out.positions.shape[1:]
    with (
        _damage_in(lambda: locations["frame"][row]),
        closing(decode(file, locations, shape[0])) as snapshots,
    ):
        for row in range(len(locations)):
            positions, box, velocities = next(snapshots)
            out.positions[row] = positions.reshape(shape)
            if box.ndim == 1:
                (box,) = cell.boxes(box[None, :3], cell.cosines_of(box[None, 3:]), locations[row : row + 1])
            out.box[row] = box
            if out.velocities is not None and locations["velocities"][row]:
                out.velocities[row] = np.reshape(np.asarray(velocities), shape)
    binary.check_vectors(out, locations)
