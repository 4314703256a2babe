"""The records of where frames lie in their files, and of the arrays that are read from them."""

from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mdflow.model.arrays import Array, Reals

MAX_COORDINATE = 1e9
"""The limit on a coordinate or a box, in nm. A larger one is damage, and float64 could not wrap it precisely."""

LOCATION = np.dtype(
    [
        ("file", "i4"),
        ("frame", "i8"),
        ("offset", "i8"),
        ("size", "i8"),
        ("step", "i8"),
        ("time", "f8"),
        ("double", "?"),
        ("velocities", "?"),
        ("rounding", "f4"),
        ("compressed", "?"),
        ("plain", "?"),
    ]
)
"""The record of one frame in a `FrameIndex`: its file's index in `FrameIndex.files`, and the fields of `Header`."""
Locations: TypeAlias = NDArray[np.void]
"""A record of the type `LOCATION` for each of some frames."""
StoredBytes: TypeAlias = list[NDArray[np.uint8]]
"""The bytes of some frames as their files hold them, in one piece for each file."""


class Header(NamedTuple):
    """The place and the properties of one frame in its file. These are the fields of `LOCATION` that follow `file`."""

    frame: int
    """The frame's number in its file, from 0."""
    offset: int
    """The byte at which the frame begins. This and `size` are 0 where no range holds the frame, as in a GSD file."""
    size: int
    """The number of bytes from `offset` to the end of the positions, or further. Each reader's module says how far."""
    step: int
    time: float
    double: bool
    """Whether the positions are read as float64."""
    velocities: bool = False
    """Whether the frame holds velocities."""
    rounding: float = 0.0
    """The step to which the positions are rounded, in nm, or 0 if they keep about all the digits of a float."""
    compressed: bool = False
    """Whether a back end can decode the frame on its device, through the format's `read_on_device`."""
    plain: bool = False
    """Whether the positions are stored as floats, which a back end can convert in the same way."""


@dataclass(frozen=True)
class TrajectoryOptions:
    """What the workflow and the topology tell the reader of a trajectory, because its format leaves it out."""

    use_box: bool = True
    """Whether the job uses the boxes. If not, a box that cannot be read is no fault."""
    box_angles: tuple[float, ...] | None = None
    """Alpha, beta and gamma in degrees, for a file that has only the lengths of its box."""
    lammps_units: str | None = None
    """The style of units of a LAMMPS dump, such as "real"."""
    reduced_units: bool = False
    """Whether the topology is in the simulation's own units."""
    known_bonds: tuple[tuple[int, int, float], ...] = ()
    """Some bonds that show a file's unit of length, each as its atoms' indices in the file and its length in nm."""
    needs_types: bool = True
    """Whether the results depend on the particles' types, so that no frame may change them."""


@dataclass(frozen=True)
class InputFile:
    """A file that the workflow names."""

    name: str
    """The file's name as the user wrote it."""
    path: Path
    replica: str = ""
    """The name of the replica that a trajectory file belongs to, or an empty string if there are no replicas."""
    options: TrajectoryOptions = TrajectoryOptions()


@dataclass(frozen=True)
class FrameIndex:
    """The byte ranges of some frames, in the order in which they are evaluated."""

    files: tuple[InputFile, ...]
    locations: Locations

    def __len__(self) -> int:
        return len(self.locations)

    def __getitem__(self, frames: slice) -> "FrameIndex":
        return FrameIndex(self.files, self.locations[frames])

    @property
    def compressed(self) -> bool:
        """Whether all the frames are compressed, so that a device can decode them."""
        return bool(self.locations["compressed"].all())

    @property
    def on_device(self) -> bool:
        """Whether a device can make the positions from the frames' bytes, so that the host has only to read those."""
        return self.compressed or bool(self.locations["plain"].all())

    def runs_by_file(self) -> list[tuple[InputFile, slice]]:
        """Return each run of consecutive frames that come from one file, with that file."""
        numbers = self.locations["file"]
        starts = np.flatnonzero(np.diff(numbers, prepend=-1)).tolist()
        return [(self.files[numbers[start]], slice(start, stop)) for start, stop in pairwise([*starts, len(self)])]

    def describe(self, frame: int) -> str:
        """Return the words that name a frame in a message: its file's path, and its number in that file."""
        location = self.locations[frame]
        return f"{self.files[location['file']].path}: frame {location['frame']}"


@dataclass(frozen=True)
class Frames:
    """The positions, boxes and velocities of a batch of frames, as they were read."""

    positions: Array
    """The positions: (frame, atom, xyz), in nm. They are float32 unless the file is more precise."""
    box: Reals
    """The cell vectors as rows: (frame, cell, xyz), in nm and float64. They are zeros in a frame without a box."""
    velocities: Reals | None = None
    """The velocities: (frame, atom, xyz), in nm/ps, and zeros in a frame without them.

    This is None if they were not asked for, or if no frame has any.
    """
    stored_bytes: StoredBytes = field(default_factory=list)
    """The frames' bytes in their files, if a back end has decoded them. Slices of the frames share this list."""

    def __getitem__(self, frames: slice) -> "Frames":
        velocities = None if self.velocities is None else self.velocities[frames]
        return Frames(self.positions[frames, ...], self.box[frames], velocities, self.stored_bytes)
