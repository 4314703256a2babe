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

from mdflow.execution.plugin import plugin_of, quiet
from mdflow.model.arrays import Reals
from mdflow.model.frames import FrameIndex
from mdflow.model.partition import Partition
from mdflow.model.sums import PartialSum, add_up
from mdflow.pipeline.runner import WorkerJob
from mdflow.pipeline.split_pipeline import Prepared, Totals, constraint_chunks
from mdflow.store.write import ChunkWriter, StoreWriter, write_span

Locations: TypeAlias = NDArray[np.void]
Batches: TypeAlias = list[tuple[slice, Prepared]]

_SHARE_NAMES = {"pairs": "tile-pairs", "bonded": "bonded-terms", "mesh": "ewald-mesh"}


@dataclass(frozen=True)
class ChunkOutcome:
    """Of a chunk that is done, or of its spans so far."""

    device: str = ""
    faults: dict[str, str] = field(default_factory=dict)
    """For each reason why a value reads NaN or is in doubt, the first such frame."""
    shrunk: bool = False
    """Whether the worker has been short of memory."""
    unwritten: dict[str, Reals] = field(default_factory=dict)
    unmarked: range | None = None
    """A whole chunk with faults. The client marks it as done once their warnings are in the store."""


def chunk_tasks(job: str, order: WorkerJob, chunk: range, locations: Locations, span: int) -> Iterator[Task]:
    """The last gives the chunk's `ChunkOutcome`. `locations` are the whole job's."""

    def task(name: str, place: tuple[int, ...], function: Callable[..., Any], *arguments: Any) -> Task:
        given = (TaskRef(argument.key) if isinstance(argument, Task) else argument for argument in arguments)
        return Task((f"{name}-{job[-8:]}", *place), function, *given)

    if not order.shares:
        yield task("evaluate-frames", (chunk.start,), _evaluate, job, chunk, locations[chunk.start : chunk.stop])
        return
    before: Task | ChunkOutcome = ChunkOutcome()
    for start in chunk[::span]:
        own = locations[start : min(start + span, chunk.stop)]
        read = task("read-frames", (start,), _read, job, own, before)
        shares = [task(_SHARE_NAMES[s.kind], (start, s.number), _evaluate_share, job, read, s) for s in order.shares]
        totals = task("reduce-sums", (start, 0), _reduce, len(own), *shares)
        solved = [
            task("solve-constraints", (start, number), _constrain, job, read, totals, number)
            for number in constraint_chunks(order.plan, order.split)
        ]
        constrained = task("reduce-sums", (start, 1), _reduce, len(own), *solved) if solved else None
        before = task("write-frames", (start,), _finish, job, chunk, start, own, read, totals, constrained, before)
        yield from filter(None, (read, *shares, totals, *solved, constrained, before))


@quiet
def _evaluate(job: str, chunk: range, locations: Locations) -> ChunkOutcome:
    plugin, faults = plugin_of(job), dict[str, str]()
    engine, store_writer = plugin.load()
    with engine.turns, ChunkWriter(store_writer, chunk) as writer:
        for frames, results in engine.evaluate(FrameIndex(plugin.files, locations)):
            plugin.check_open()
            faults = results.faults | faults
            writer.append(results.values)
            plugin.report(chunk.start, frames.stop)
    return _ended(store_writer, chunk, ChunkOutcome(engine.description, faults, engine.batcher.shrunk))


def _ended(store_writer: StoreWriter, chunk: range, outcome: ChunkOutcome) -> ChunkOutcome:
    if outcome.faults:
        return replace(outcome, unmarked=chunk)
    store_writer.mark(chunk)
    return outcome


@quiet
def _read(job: str, locations: Locations, before: ChunkOutcome) -> Batches:
    """It waits for the span before, so that a long chunk takes no more memory than a short one."""
    engine, _ = (plugin := plugin_of(job)).load()
    with engine.turns:
        return engine.prepare(FrameIndex(plugin.files, locations))


@quiet
def _evaluate_share(job: str, batches: Batches, share: Partition) -> list[PartialSum]:
    engine, _ = plugin_of(job).load()
    with engine.turns:
        return engine.evaluate_share(batches, share)


@quiet
def _reduce(frames: int, *shares: list[PartialSum]) -> Totals:
    return add_up(chain(*shares), frames)


@quiet
def _constrain(job: str, batches: Batches, totals: Totals, number: int) -> list[PartialSum]:
    engine, _ = plugin_of(job).load()
    with engine.turns:
        return engine.constrain(batches, totals, number)


@quiet
def _finish(
    job: str,
    chunk: range,
    start: int,
    locations: Locations,
    batches: Batches,
    totals: Totals,
    constrained: Totals | None,
    before: ChunkOutcome,
) -> ChunkOutcome:
    plugin, faults, unwritten = plugin_of(job), before.faults, before.unwritten
    engine, store_writer = plugin.load()
    with engine.turns:
        for frames, results in engine.finish(batches, totals, constrained or {}, FrameIndex(plugin.files, locations)):
            plugin.check_open()
            faults = results.faults | faults
            unwritten = write_span(store_writer, chunk, start + frames.stop, unwritten, results.values)
    plugin.report(chunk.start, start + len(locations) - chunk.start)
    outcome = ChunkOutcome(engine.description, faults, engine.batcher.shrunk, unwritten)
    return _ended(store_writer, chunk, outcome) if start + len(locations) == chunk.stop else outcome
