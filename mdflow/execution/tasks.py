"""The tasks that make up a chunk, under the names that the dashboard shows.

Unsplit, one task reads, evaluates and writes a chunk. Split, it is done span after span:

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

_PARTITION_TASKS = {"pairs": "tile-pairs", "bonded": "bonded-terms", "mesh": "ewald-mesh"}


@dataclass(frozen=True)
class ChunkOutcome:
    """Of a chunk that is done, or of its spans so far."""

    device: str = ""
    warnings: list[JobWarning] = field(default_factory=list)
    """The warnings about its frames, one of each kind."""
    shrunk: bool = False
    """Whether the worker has been short of memory."""
    unwritten: dict[str, Reals] = field(default_factory=dict)
    unmarked: range | None = None
    """A whole chunk with warnings. The client marks it as done once their warnings are in the store."""


def chunk_tasks(job: str, order: WorkerJob, chunk: range, locations: Locations, span: int) -> Iterator[Task]:
    """The last gives the chunk's `ChunkOutcome`. `locations` are the whole job's."""

    def task(name: str, place: tuple[int, ...], function: Callable[..., Any], *arguments: Any) -> Task:
        given = (TaskRef(argument.key) if isinstance(argument, Task) else argument for argument in arguments)
        return Task((f"{name}-{job[-8:]}", *place), function, *given)

    if not order.is_split:
        yield task("evaluate-frames", (chunk.start,), _evaluate, job, chunk, locations[chunk.start : chunk.stop])
        return
    before: Task | ChunkOutcome = ChunkOutcome()
    for start in chunk[::span]:
        own = locations[start : min(start + span, chunk.stop)]
        read = task("read-frames", (start,), _read, job, own, before)
        partitions = [
            task(_PARTITION_TASKS[s.kind], (start, s.number), _sum_partition, job, read, s) for s in order.partitions
        ]
        totals = task("reduce-sums", (start, 0), _reduce, len(own), *partitions)
        solved = [
            task("solve-constraints", (start, number), _constrain, job, read, totals, number)
            for number in order.plan.constraint_chunks(order.split)
            if number is not None
        ]
        constrained = task("reduce-sums", (start, 1), _reduce, len(own), *solved) if solved else None
        before = task("write-frames", (start,), _finish, job, chunk, start, own, read, totals, constrained, before)
        yield from filter(None, (read, *partitions, totals, *solved, constrained, before))


@return_errors
def _evaluate(job: str, chunk: range, locations: Locations) -> ChunkOutcome:
    plugin, warnings = plugin_of(job), list[JobWarning]()
    runner, store_writer = plugin.load()
    with runner.task_slots, ChunkWriter(store_writer, chunk) as writer:

        def write(values: dict[str, Reals]) -> None:
            plugin.check_open()
            writer.append(values)

        for frames, found in runner.evaluate_chunk(FrameIndex(plugin.files, locations), write):
            warnings = first_of_each_code(warnings + found)
            plugin.report(chunk.start, frames.stop)
    return _ended(store_writer, chunk, ChunkOutcome(runner.description, warnings, runner.batcher.shrunk))


def _ended(store_writer: StoreWriter, chunk: range, outcome: ChunkOutcome) -> ChunkOutcome:
    if outcome.warnings:
        return replace(outcome, unmarked=chunk)
    store_writer.mark(chunk)
    return outcome


@return_errors
def _read(job: str, locations: Locations, before: ChunkOutcome) -> HostBatches:
    """It waits for the span before, so that a long chunk takes no more memory than a short one."""
    runner, _ = (plugin := plugin_of(job)).load()
    with runner.task_slots:
        return runner.prepare(FrameIndex(plugin.files, locations))


@return_errors
def _sum_partition(job: str, batches: HostBatches, partition: Partition) -> list[PartialSum]:
    runner, _ = plugin_of(job).load()
    with runner.task_slots:
        return runner.sum_partition(batches, partition)


@return_errors
def _reduce(frames: int, *partitions: list[PartialSum]) -> HostArrays:
    return add_up(chain(*partitions), frames)


@return_errors
def _constrain(job: str, batches: HostBatches, totals: HostArrays, number: int) -> list[PartialSum]:
    runner, _ = plugin_of(job).load()
    with runner.task_slots:
        return runner.solve_constraints(batches, totals, number)


@return_errors
def _finish(
    job: str,
    chunk: range,
    start: int,
    locations: Locations,
    batches: HostBatches,
    totals: HostArrays,
    constrained: HostArrays | None,
    before: ChunkOutcome,
) -> ChunkOutcome:
    plugin, warnings, unwritten = plugin_of(job), before.warnings, before.unwritten
    runner, store_writer = plugin.load()
    with runner.task_slots:
        for frames, results in runner.finish(batches, totals, constrained or {}, FrameIndex(plugin.files, locations)):
            plugin.check_open()
            warnings = first_of_each_code(warnings + results.warnings)
            unwritten = write_span(store_writer, chunk, start + frames.stop, unwritten, results.values)
    plugin.report(chunk.start, start + len(locations) - chunk.start)
    outcome = ChunkOutcome(runner.description, warnings, runner.batcher.shrunk, unwritten)
    return _ended(store_writer, chunk, outcome) if start + len(locations) == chunk.stop else outcome
