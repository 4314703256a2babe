"""Split a frame's pairs into tiles when they would not fit in memory."""

import math

import numpy as np

from mdflow.backends.protocol import Device
from mdflow.io.fingerprint import FileWatcher
from mdflow.model.arrays import Reals
from mdflow.model.partition import MAX_TILES, FrameSplit, Tiles
from mdflow.model.terms import Pairs
from mdflow.physics.partition.tiles import spans
from mdflow.pipeline.runner import WorkerJob
from mdflow.planning.job import Job

_WHOLE_BYTES, _TILE_BYTES = 120, 300
"""What the pair work takes at most for each atom of a whole frame, and for each atom or ghost of a tile."""
_SHARE = 3
"""Pairs may take one part in so many of the memory. The topology, the frame, its sums and the mesh need the rest."""


def worker_job_for(
    job: Job, device: Device, memory: int, tiles: Tiles | None = None, molecule_chunks: int | None = None
) -> WorkerJob:
    """Return what the workers need of a job, with tiles that fit in one device's memory unless some are given.

    The tiles do not depend on the number of workers, since they change the rounding.
    """
    passes = [pairs for each in job.plan.summations if each.periodic for pairs in each.terms.pairs]
    split = FrameSplit(tiles or _fitting(passes, job.first_box, memory // _SHARE), molecule_chunks or 1)
    result_bytes = sum(layout.frame_bytes for layout in job.schema.layouts.values())
    parts = zip(job.schema.frames.files, job.schema.identity["trajectory"], strict=True)
    return WorkerJob(
        job.plan, device, split, result_bytes, tuple(FileWatcher(part.path, known) for part, known in parts)
    )


def _fitting(passes: list[Pairs], box: Reals, room: int) -> Tiles:
    """The fewest that fit, or else as many as still help. Without a box, a tile would need half of all the atoms."""
    if not (any(_WHOLE_BYTES * len(pairs.atoms) > room for pairs in passes) and np.linalg.det(box)):
        return 1, 1, 1

    def need(shape: Tiles) -> float:
        return _TILE_BYTES * max(len(pairs.atoms) * float(spans(box, pairs.cutoff, shape).prod()) for pairs in passes)

    shape = 1, 1, 1
    while need(shape) > room:
        x, y, z = shape
        finer = min((2 * x, y, z), (x, 2 * y, z), (x, y, 2 * z), key=need)
        if math.prod(finer) > MAX_TILES or need(finer) > 0.9 * need(shape):
            break
        shape = finer
    return shape
