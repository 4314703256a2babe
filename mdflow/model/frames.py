"""Where frames lie in their files, and what they hold."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mdflow.model.arrays import Array, Reals

MAX_COORDINATE = 1e9
"""In nm. A coordinate or a box beyond this is damage, and float64 could not wrap it to any useful precision."""

LOCATION = np.dtype(
    {
        "names": ["file", "frame", "offset", "size", "step", "time", "double", "velocities", "rounding"],
        "formats": ["i4", "i8", "i8", "i8", "i8", "f8", "?", "?", "f4"],
    }
)


class Header(NamedTuple):
    """One frame in its file: the fields of `LOCATION` that follow `file`."""

    frame: int
    offset: int
    size: int
    """Up to the end of the positions."""
    step: int
    time: float
    double: bool
    """Whether the positions are float64."""
    velocities: bool = False
    """Whether the frame holds any."""
    rounding: float = 0.0
    """In nm, where the positions are compressed, as only XTC's are."""


@dataclass(frozen=True)
class InputFile:
    """An input file."""

    name: str
    """As the user wrote it."""
    path: Path
    replica: str = ""
    """The one that a trajectory belongs to, where the workflow has several."""


@dataclass(frozen=True)
class FrameIndex:
    """The byte ranges of some frames, in the order in which they are evaluated."""

    files: tuple[InputFile, ...]
    locations: NDArray[np.void]

    def __len__(self) -> int:
        return len(self.locations)

    def __getitem__(self, frames: slice) -> "FrameIndex":
        return FrameIndex(self.files, self.locations[frames])

    @property
    def compressed(self) -> bool:
        """Whether all are, so that a device can decode them."""
        return bool(self.locations["rounding"].all())

    def describe(self, frame: int) -> str:
        """Name a frame for a message."""
        location = self.locations[frame]
        return f"{self.files[location['file']].path}: frame {location['frame']}"


@dataclass(frozen=True)
class Frames:
    """A batch."""

    positions: Array
    """(frame, atom, xyz), float32 unless the file holds more."""
    box: Reals
    """(frame, cell, xyz), float64."""
    velocities: Reals | None = None
    """Like the positions, and zero in a frame without them. None if they are not wanted, or no frame has any."""

    def __getitem__(self, frames: slice) -> "Frames":
        velocities = None if self.velocities is None else self.velocities[frames]
        return Frames(self.positions[frames, ...], self.box[frames], velocities)
