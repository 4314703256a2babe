"""What `--dry-run` says of a job."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from rich.filesize import decimal

from mdflow.model.arrays import Bools
from mdflow.model.frames import FrameIndex
from mdflow.planning.job import Job
from mdflow.store.create import arrays_in
from mdflow.store.schema import StoreSchema
from mdflow.store.space import store_bytes


def preview(job: Job, output: Path | None, done: Bools | None, target: str) -> Iterator[tuple[str, list[str]]]:
    """Titles, each with its lines."""
    yield "Atoms in each selection", list(job.selections)
    for analysis in job.plan.analyses:
        yield from analysis.describe()
    yield "Frames", list(_frames(job.schema.frames, job.schema.time_unit))
    yield "Variables", list(_variables(job.schema))
    yield "Dry run, which has written nothing", [*_outcome(job, output, done), f"It would run on {target}"]


def _outcome(job: Job, output: Path | None, done: Bools | None) -> Iterator[str]:
    yield f"The store takes about {decimal(store_bytes(job.schema))} for {len(job.schema.frames):,} frames"
    if output is None:
        yield "No output is named, so no disk is checked"
    elif done is not None:
        yield f"{output} fits on its disk, and would be resumed with {done.sum():,} frames done"
    else:
        yield f"{output} fits on its disk, and would be {'replaced' if arrays_in(output) else 'created'}"


def _frames(frames: FrameIndex, unit: str) -> Iterator[str]:
    order = np.argsort(frames.locations["file"], kind="stable")
    ends = np.searchsorted(frames.locations["file"][order], np.arange(1, len(frames.files)))
    for source, times in zip(frames.files, np.split(frames.locations["time"][order], ends), strict=True):
        name = f"{source.name} (replica {source.replica})" if source.replica else source.name
        timed = len(times) and not np.isnan(times).any()
        yield f"{name}: {len(times):,} frames" + (f", {times[0]:g} to {times[-1]:g} {unit}" if timed else "")


def _variables(contents: StoreSchema) -> Iterator[str]:
    for variable, layout in contents.layouts.items():
        shape = ", ".join(f"{dim} {size}" for dim, size in zip(variable.dims, layout.shape, strict=True))
        size = f"{decimal(layout.frame_bytes)} a frame"
        if variable.compressed_bytes is not None:
            size += f", or about {decimal(variable.compressed_bytes)} compressed"
        yield f"{variable.name} ({shape}): {size}"
