"""Decode indexed frames into a batch."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from mdflow.io.trajectory.formats import opened
from mdflow.model.arrays import Reals
from mdflow.model.frames import FrameIndex, Frames


def read_frames(
    index: FrameIndex,
    atoms: int,
    empty: Callable[[tuple[int, ...], Any], Reals] = np.empty,
    *,
    velocities: bool = False,
) -> Frames:
    """`empty` allocates, in memory that suits the device."""
    locations = index.locations
    layout = (len(index), atoms, 3), np.float64 if locations["double"].any() else np.float32
    moving = empty(*layout) if velocities and locations["velocities"].any() else None
    if moving is not None:
        moving[~locations["velocities"]] = 0
    frames = Frames(empty(*layout), np.empty((len(index), 3, 3)), moving)
    changes = np.flatnonzero(np.diff(locations["file"])) + 1
    for start, stop in pairwise([0, *changes, len(index)]):
        with opened(index.files[locations["file"][start]].path) as (file, kind):
            kind.read(file, locations[start:stop], frames[start:stop])
    return frames
