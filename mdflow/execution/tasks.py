"""The Dask tasks that evaluate a chunk of frames.

Usually one task, `evaluate-frames`, reads, evaluates and writes the whole chunk. If frames are split into tiles or
molecule chunks, the chunk is done in consecutive spans of frames. Each span has these tasks, named as in the dashboard:

                  ┌─> tile-pairs ───┐
    read-frames ──┼─> bonded-terms ─┼─> reduce-sums ──> solve-constraints ──> reduce-sums ──> write-frames
                  └─> ewald-mesh ───┘

Many partitions are added by a tree of `reduce-sums` tasks. Its shape is fixed, so the results have the same bits
whichever worker takes which task. Beside them, `digest-frames` gives `write-frames` the digest of the frames' bytes.
"""

import time
from collections.abc import Callable, Sequence
from contextlib import closing
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from dask.task_spec import Task, TaskRef

from mdflow.execution.plugin import plugin_of, return_errors
from mdflow.execution.spans import Span, SpanSums
from mdflow.execution.status import EVALUATING, READING, WRITING
from mdflow.io.trajectory.digest import RunningDigest, SourceDigest, digest_source
from mdflow.model.arrays import Reals
from mdflow.model.blocks import BlockTotals
from mdflow.model.frames import FrameIndex, Locations
from mdflow.model.partition import Partition
from mdflow.model.sums import reduce_in_tree
from mdflow.model.warnings import JobWarning, first_of_each_code
from mdflow.pipeline.runner import WorkerJob
from mdflow.store.chunks import ChunkWriter, write_span
from mdflow.store.records import Segment
from mdflow.store.write import StoreWriter

READING_TASK_NAMES = "read-frames", "digest-frames"
PARTITION_TASK_NAMES = {"pairs": "tile-pairs", "bonded": "bonded-terms", "mesh": "ewald-mesh"}
_SAVE_SECONDS = {"cpu": 2.0, "gpu": 5.0}
"""The interval at which a task marks its frames so far as done. A GPU's chunks usually take less time than that."""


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
    totals: BlockTotals = field(default_factory=BlockTotals)
    """The sums over the chunk's frames for the blocks whose means the client writes."""
    chunk_to_mark: range | None = None
    """The chunk's frames, if the client has to mark them as done after it has stored their warnings and means."""


def chunk_tasks(
    job_name: str, worker_job: WorkerJob, chunk: range, locations: Locations, attempt: int = 0
) -> list[Task]:
    """Return the tasks of one chunk. The last returns its `ChunkOutcome`. `locations` covers the whole job.

    Each `attempt` at a chunk has its own keys, or Dask would answer with the earlier attempt's error.
    """
    tasks: list[Task] = []

    def task(name: str, key_suffix: tuple[int, ...], function: Callable[..., Any], *arguments: Any) -> Task:
        inputs = (TaskRef(argument.key) if isinstance(argument, Task) else argument for argument in arguments)
        tasks.append(Task((f"{name}-{job_name[-8:]}", *key_suffix, attempt), function, *inputs))
        return tasks[-1]

    def add(frames: range, branches: Sequence[Task]) -> Task:
        return task("reduce-sums", (frames.start, len(tasks)), _reduce_sums, job_name, len(frames), *branches)

    if not worker_job.span_frames:
        task("evaluate-frames", (chunk.start,), _evaluate_chunk, job_name, chunk, locations[chunk.start : chunk.stop])
        return tasks
    previous: Task | ChunkOutcome = ChunkOutcome()
    for start in chunk[:: worker_job.span_frames]:
        frames = range(start, min(start + worker_job.span_frames, chunk.stop))
        span = task("read-frames", (start,), _read_span, job_name, locations[start : frames.stop], previous)
        partitions = [
            task(PARTITION_TASK_NAMES[partition.kind], (start, partition.number), _sum_partition, span, partition)
            for partition in worker_job.partitions
        ]
        totals = reduce_in_tree(partitions, partial(add, frames))
        solved = [
            task("solve-constraints", (start, number), _solve_constraints, span, totals, number)
            for number in worker_job.plan.constraint_chunks(worker_job.split)
            if number is not None
        ]
        constrained = reduce_in_tree(solved, partial(add, frames)) if solved else None
        source = task("digest-frames", (start,), _digest_frames, span)
        inputs = span, chunk, start, totals, constrained, source, previous
        previous = task("write-frames", (start,), _finish_span, *inputs)
    return tasks


@return_errors
def _evaluate_chunk(job_name: str, chunk: range, locations: Locations) -> ChunkOutcome:
    """Read, evaluate and write a chunk whose frames are not split."""
    plugin = plugin_of(job_name)
    runner, store_writer = plugin.load()
    index, job = FrameIndex(plugin.files, locations), plugin.worker_job
    digest = RunningDigest(index, job.plan.reader.file_atoms)
    with runner.task_slots, ChunkWriter(store_writer, chunk, digest, _SAVE_SECONDS[job.device]) as writer:
        started = time.perf_counter()
        for frames, results in runner.evaluate_chunk(index, chunk.start, digest.add):
            plugin.report_seconds(READING, results.reading_seconds)
            plugin.report_seconds(EVALUATING, time.perf_counter() - started - results.reading_seconds)
            with plugin.timing(WRITING):
                writer.append(results.values, results.run_sums, results.warnings)
            plugin.report_progress(chunk.start, frames.stop)
            plugin.check_not_stopped()
            started = time.perf_counter()
    outcome = ChunkOutcome(runner.description, writer.warnings, runner.batcher.shrunk, totals=writer.totals)
    outcome = _mark_if_complete(store_writer, chunk, outcome)
    plugin.report_seconds(WRITING, time.perf_counter() - started)
    return outcome


@return_errors
def _digest_frames(span: Span) -> SourceDigest:
    """Digest the bytes of a span that has been read, and so lies in the cache of the worker's host."""
    plugin = plugin_of(span.job_name)
    with plugin.timing(READING):
        return digest_source(span.index, plugin.worker_job.plan.reader.file_atoms)


def _mark_if_complete(store_writer: StoreWriter, chunk: range, outcome: ChunkOutcome) -> ChunkOutcome:
    """Mark a written chunk as done, or leave that to the client if it has warnings or means to store first.

    Otherwise a run that is killed could lose the warnings of a chunk that is never evaluated again.
    """
    if outcome.warnings or outcome.totals.runs:
        return replace(outcome, chunk_to_mark=chunk)
    store_writer.mark_done(chunk)
    return outcome


@return_errors
def _read_span(job_name: str, locations: Locations, previous: ChunkOutcome) -> Span:
    """Read and prepare a span's frames.

    `previous` only makes this task wait for the previous span, so a long chunk takes no more memory than a short one.
    """
    span = Span(job_name, locations)
    with plugin_of(job_name).timing(READING):
        span.batches()
    return span


@return_errors
def _sum_partition(span: Span, partition: Partition) -> SpanSums:
    runner, _ = (plugin := plugin_of(span.job_name)).load()
    with plugin.timing(EVALUATING):
        return SpanSums(runner.sum_partition(span.batches(), partition), runner.fetch)


@return_errors
def _reduce_sums(job_name: str, frames: int, *branches: SpanSums) -> SpanSums:
    runner, _ = (plugin := plugin_of(job_name)).load()
    with plugin.timing(EVALUATING):
        return SpanSums(runner.add_up([part for branch in branches for part in branch.parts], frames), runner.fetch)


@return_errors
def _solve_constraints(span: Span, totals: SpanSums, number: int) -> SpanSums:
    runner, _ = (plugin := plugin_of(span.job_name)).load()
    with plugin.timing(EVALUATING):
        return SpanSums(runner.solve_constraints(span.batches(), totals.parts, number), runner.fetch)


@return_errors
def _finish_span(
    span: Span,
    chunk: range,
    start: int,
    totals: SpanSums,
    constrained: SpanSums | None,
    source: SourceDigest,
    previous: ChunkOutcome,
) -> ChunkOutcome:
    """Run the analyses on the span that begins at frame `start`, and write it. The last span completes the chunk."""
    plugin = plugin_of(span.job_name)
    warnings, unwritten, stop = previous.warnings, previous.unwritten, start + len(span.locations)
    runner, store_writer = plugin.load()
    sums = totals.parts, constrained.parts if constrained else []
    blocks, block_totals = store_writer.blocks, deepcopy(previous.totals)  # This task may run a second time.
    with closing(runner.finish(span.batches(), *sums, start)) as batches:
        started = time.perf_counter()
        for frames, results in batches:
            plugin.report_seconds(EVALUATING, time.perf_counter() - started)
            plugin.check_not_stopped()
            warnings = first_of_each_code(warnings + results.warnings)
            with plugin.timing(WRITING):
                unwritten = write_span(store_writer, chunk, start + frames.stop, unwritten, results.values)
                if blocks:
                    block_totals.add(blocks, results.run_sums)
            started = time.perf_counter()
    store_writer.record(Segment(range(start, stop), source, warnings))
    plugin.report_progress(chunk.start, stop - chunk.start)
    outcome = ChunkOutcome(runner.description, warnings, runner.batcher.shrunk, unwritten, block_totals)
    return _mark_if_complete(store_writer, chunk, outcome) if stop == chunk.stop else outcome
