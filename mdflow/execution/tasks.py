"""The Dask tasks that evaluate a chunk of frames.

Usually one task, `evaluate-frames`, reads, evaluates and writes the whole chunk. If frames are split into tiles or
molecule chunks, the chunk is done in consecutive spans of frames. Each span has these tasks, named as in the dashboard:

                  ┌─> tile-pairs ───┐
    read-frames ──┼─> bonded-terms ─┼─> reduce-sums ──> solve-constraints ──> reduce-sums ──> write-frames
                  └─> ewald-mesh ───┘
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, TypeAlias

import numpy as np
from dask.task_spec import Task, TaskRef
from numpy.typing import NDArray

from mdflow.execution.plugin import plugin_of, return_errors
from mdflow.model.arrays import Reals
from mdflow.model.frames import FrameIndex
from mdflow.model.partition import Partition
from mdflow.model.sums import PartialSum, add_up
from mdflow.model.warnings import JobWarning, first_of_each_code
from mdflow.pipeline.runner import HostBatches, WorkerJob
from mdflow.pipeline.split_steps import HostArrays
from mdflow.store.write import ChunkWriter, StoreWriter, write_span

Locations: TypeAlias = NDArray[np.void]
"""A record for each frame that says where it is in the trajectory files, as in `FrameIndex.locations`."""

_PARTITION_TASK_NAMES = {"pairs": "tile-pairs", "bonded": "bonded-terms", "mesh": "ewald-mesh"}


@dataclass(frozen=True)
class ChunkOutcome:
    """The summary that a chunk's last task returns. Each span of a split chunk also passes one to the next."""

    device: str = ""
    """The description of the worker's device and mdflow release."""
    warnings: list[JobWarning] = field(default_factory=list)
    """The warnings about the chunk's frames, one of each kind."""
    ran_short_of_memory: bool = False
    """Whether the worker has had to shrink its batches for lack of memory."""
    unwritten: dict[str, Reals] = field(default_factory=dict)
    """The rows of each variable that do not fill a file of the store yet. A later span writes them."""
    chunk_to_mark: range | None = None
    """The chunk's frames, if the client has to mark them as done after it has stored their warnings."""


def chunk_tasks(
    job_name: str, worker_job: WorkerJob, chunk: range, locations: Locations, span_frames: int
) -> Iterator[Task]:
    """Yield the tasks of one chunk. The last returns its `ChunkOutcome`. `locations` covers the whole job."""

    def task(name: str, key_suffix: tuple[int, ...], function: Callable[..., Any], *arguments: Any) -> Task:
        inputs = (TaskRef(argument.key) if isinstance(argument, Task) else argument for argument in arguments)
        return Task((f"{name}-{job_name[-8:]}", *key_suffix), function, *inputs)

    if not worker_job.is_split:
        chunk_locations = locations[chunk.start : chunk.stop]
        yield task("evaluate-frames", (chunk.start,), _evaluate_chunk, job_name, chunk, chunk_locations)
        return
    previous: Task | ChunkOutcome = ChunkOutcome()
    for start in chunk[::span_frames]:
        span_locations = locations[start : min(start + span_frames, chunk.stop)]
        read = task("read-frames", (start,), _read_span, job_name, span_locations, previous)
        partitions = [
            task(_PARTITION_TASK_NAMES[part.kind], (start, part.number), _sum_partition, job_name, read, part)
            for part in worker_job.partitions
        ]
        totals = task("reduce-sums", (start, 0), _reduce_sums, len(span_locations), *partitions)
        solved = [
            task("solve-constraints", (start, number), _solve_constraints, job_name, read, totals, number)
            for number in worker_job.plan.constraint_chunks(worker_job.split)
            if number is not None
        ]
        constrained = task("reduce-sums", (start, 1), _reduce_sums, len(span_locations), *solved) if solved else None
        previous = task(
            "write-frames",
            (start,),
            _finish_span,
            job_name,
            chunk,
            start,
            span_locations,
            read,
            totals,
            constrained,
            previous,
        )
        yield from filter(None, (read, *partitions, totals, *solved, constrained, previous))


@return_errors
def _evaluate_chunk(job_name: str, chunk: range, locations: Locations) -> ChunkOutcome:
    """Read, evaluate and write a chunk whose frames are not split."""
    plugin = plugin_of(job_name)
    warnings: list[JobWarning] = []
    runner, store_writer = plugin.load()
    with runner.task_slots, ChunkWriter(store_writer, chunk) as writer:

        def write(values: dict[str, Reals]) -> None:
            plugin.check_not_stopped()
            writer.append(values)

        for frames, batch_warnings in runner.evaluate_chunk(FrameIndex(plugin.files, locations), write):
            warnings = first_of_each_code(warnings + batch_warnings)
            plugin.report_progress(chunk.start, frames.stop)
    return _mark_unless_warned(store_writer, chunk, ChunkOutcome(runner.description, warnings, runner.batcher.shrunk))


def _mark_unless_warned(store_writer: StoreWriter, chunk: range, outcome: ChunkOutcome) -> ChunkOutcome:
    """Mark a written chunk as done, or leave that to the client if it has warnings.

    Otherwise a run that is killed could lose the warnings of a chunk that is never evaluated again.
    """
    if outcome.warnings:
        return replace(outcome, chunk_to_mark=chunk)
    store_writer.mark_done(chunk)
    return outcome


@return_errors
def _read_span(job_name: str, locations: Locations, previous: ChunkOutcome) -> HostBatches:
    """Read and prepare a span's frames.

    `previous` only makes this task wait for the previous span, so a long chunk takes no more memory than a short one.
    """
    plugin = plugin_of(job_name)
    runner, _ = plugin.load()
    with runner.task_slots:
        return runner.prepare(FrameIndex(plugin.files, locations))


@return_errors
def _sum_partition(job_name: str, batches: HostBatches, partition: Partition) -> list[PartialSum]:
    runner, _ = plugin_of(job_name).load()
    with runner.task_slots:
        return runner.sum_partition(batches, partition)


@return_errors
def _reduce_sums(frames: int, *partitions: list[PartialSum]) -> HostArrays:
    return add_up(chain(*partitions), frames)


@return_errors
def _solve_constraints(job_name: str, batches: HostBatches, totals: HostArrays, number: int) -> list[PartialSum]:
    runner, _ = plugin_of(job_name).load()
    with runner.task_slots:
        return runner.solve_constraints(batches, totals, number)


@return_errors
def _finish_span(
    job_name: str,
    chunk: range,
    start: int,
    locations: Locations,
    batches: HostBatches,
    totals: HostArrays,
    constrained: HostArrays | None,
    previous: ChunkOutcome,
) -> ChunkOutcome:
    """Run the analyses on the span that begins at frame `start`, and write it. The last span completes the chunk."""
    plugin = plugin_of(job_name)
    warnings, unwritten = previous.warnings, previous.unwritten
    runner, store_writer = plugin.load()
    with runner.task_slots:
        for frames, results in runner.finish(batches, totals, constrained or {}, FrameIndex(plugin.files, locations)):
            plugin.check_not_stopped()
            warnings = first_of_each_code(warnings + results.warnings)
            unwritten = write_span(store_writer, chunk, start + frames.stop, unwritten, results.values)
    plugin.report_progress(chunk.start, start + len(locations) - chunk.start)
    outcome = ChunkOutcome(runner.description, warnings, runner.batcher.shrunk, unwritten)
    return _mark_unless_warned(store_writer, chunk, outcome) if start + len(locations) == chunk.stop else outcome
