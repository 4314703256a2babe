"""Decode indexed frames into a batch."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import TypeAlias

import numpy as np

from mdflow.backends.protocol import Backend
from mdflow.io.trajectory import xtc
from mdflow.io.trajectory.formats import opened
from mdflow.model.arrays import Ints
from mdflow.model.frames import FrameIndex, Frames

ReadFn: TypeAlias = Callable[[FrameIndex], Frames]
"""A function that reads frames into host arrays."""

_PLACEHOLDER = 0.1 * np.eye(3)
"""The cell that PDB files, NAMD and the tools around them write for none."""


@np.errstate(all="ignore")
def read_frames(index: FrameIndex, atoms: int, backend: Backend | None = None, *, velocities: bool = False) -> Frames:
    """Given a back end, ready for its `upload`: if all the frames are compressed, its device has decoded them."""
    locations, empty = index.locations, backend.staging if backend else np.empty
    layout = (len(index), atoms, 3), np.float64 if locations["double"].any() else np.float32
    moving = empty(*layout) if velocities and locations["velocities"].any() else None
    if moving is not None:
        moving[~locations["velocities"]] = 0
    decoder = backend if index.compressed else None
    positions = decoder.xp.empty(layout[0], dtype=decoder.xp.float32) if decoder else empty(*layout)
    frames = Frames(positions, np.empty((len(index), 3, 3)), moving)
    changes = np.flatnonzero(np.diff(locations["file"])) + 1
    for start, stop in pairwise([0, *changes, len(index)]):
        with opened(index.files[locations["file"][start]].path) as (file, kind):
            read = partial(xtc.read, backend=decoder) if decoder else kind.read
            read(file, locations[start:stop], frames[start:stop])
    frames.box[(np.abs(frames.box - _PLACEHOLDER) < 1e-7).all(axis=(1, 2))] = 0
    return frames


@dataclass(frozen=True)
class FrameReader:
    """Reads a job's frames, and puts their atoms in the topology's order."""

    file_atoms: int
    order: Ints | None = None
    """For each of the job's atoms, its place in the file. None if they are the same."""
    use_box: bool = True
    """If false, every frame reads as having no box."""

    def read(self, index: FrameIndex, backend: Backend | None = None, *, velocities: bool = False) -> Frames:
        frames = read_frames(index, self.file_atoms, backend, velocities=velocities)
        if not self.use_box:
            frames.box[:] = 0
        if self.order is None:
            return frames
        moving = None if frames.velocities is None else frames.velocities.take(self.order, axis=1)
        if not backend:
            return Frames(frames.positions.take(self.order, axis=1), frames.box, moving)
        with backend.stream():
            positions = backend.xp.take(backend.upload(frames.positions), backend.xp.asarray(self.order), axis=1)
        return Frames(positions, frames.box, moving)

    def read_to_host(self, index: FrameIndex, backend: Backend) -> Frames:
        """Read frames into host arrays, with the back end's decoder if they are compressed."""
        if not index.compressed:
            return self.read(index)
        frames = self.read(index, backend)
        return Frames(backend.fetch(frames.positions), frames.box)
