"""Decode indexed frames into a batch."""

from functools import partial
from itertools import pairwise

import numpy as np

from mdflow.backends.protocol import Backend
from mdflow.io.trajectory import xtc
from mdflow.io.trajectory.formats import opened
from mdflow.model.frames import FrameIndex, Frames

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
