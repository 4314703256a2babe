"""The job as the workers receive it, with a frame's pairs split into tiles if they would not fit in memory."""

import math

import numpy as np

from mdflow.backends.protocol import Device
from mdflow.io.fingerprint import FileWatcher
from mdflow.model.arrays import Reals
from mdflow.model.partition import MAX_TILES, FrameSplit, Tiles
from mdflow.model.terms import Pairs
from mdflow.physics.partition.tiles import tile_spans
from mdflow.pipeline.runner import WorkerJob
from mdflow.planning.job import Job

_FRAME_BYTES_PER_ATOM, _TILE_BYTES_PER_ATOM = 120, 300
"""The most memory that the pair loops take for each atom of a whole frame, and for each atom or ghost of a tile."""
_MEMORY_DIVISOR = 3
"""The pair loops may take the memory divided by this. The topology, the frame, its sums and the mesh need the rest."""


def worker_job_for(
    job: Job, device: Device, memory: int, tiles: Tiles | None = None, molecule_chunks: int | None = None
) -> WorkerJob:
    """Return what the workers need of a job, with tiles that fit in one device's memory unless some are given.

    The tiles do not depend on the number of workers, since they change the rounding.
    """
    passes = [pairs for summation in job.plan.summations if summation.periodic for pairs in summation.terms.pairs]
    split = FrameSplit(tiles or _fitting(passes, job.first_box, memory // _MEMORY_DIVISOR), molecule_chunks or 1)
    result_bytes = sum(layout.frame_bytes for layout in job.schema.layouts.values())
    parts = zip(job.schema.frames.files, job.schema.identity["trajectory"], strict=True)
    return WorkerJob(
        job.plan, device, split, result_bytes, tuple(FileWatcher(part.path, fingerprint) for part, fingerprint in parts)
    )


def _fitting(passes: list[Pairs], box: Reals, max_bytes: int) -> Tiles:
    """Return the fewest tiles whose pair loops fit in `max_bytes` or, if none do, as many as still save memory.

    A frame without a box is not split, since a tile would need half of all the atoms.
    """
    if not (any(_FRAME_BYTES_PER_ATOM * len(pairs.atoms) > max_bytes for pairs in passes) and np.linalg.det(box)):
        return 1, 1, 1

    def tile_bytes(shape: Tiles) -> float:
        return _TILE_BYTES_PER_ATOM * max(
            len(pairs.atoms) * float(tile_spans(box, pairs.cutoff, shape).prod()) for pairs in passes
        )

    shape = 1, 1, 1
    while tile_bytes(shape) > max_bytes:
        x, y, z = shape
        finer = min((2 * x, y, z), (x, 2 * y, z), (x, y, 2 * z), key=tile_bytes)
        if math.prod(finer) > MAX_TILES or tile_bytes(finer) > 0.9 * tile_bytes(shape):
            break
        shape = finer
    return shape
