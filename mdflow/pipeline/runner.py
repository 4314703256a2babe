"""A job on one worker: its pipeline, the size of its batches, and its limit on the host's memory."""

import threading
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import TypeAlias, TypeVar

from mdflow.analyses.base import Batch
from mdflow.backends.protocol import Device, open_backend
from mdflow.io.fingerprint import FileWatcher
from mdflow.model.blocks import Blocks
from mdflow.model.errors import RunError
from mdflow.model.frames import FrameIndex, StoredBytes
from mdflow.model.partition import WHOLE_FRAME, FrameSplit, Partition
from mdflow.model.sums import PartialSum
from mdflow.model.version import VERSION
from mdflow.physics.partition.partitions import partitions_of
from mdflow.pipeline.batches import AdaptiveBatcher
from mdflow.pipeline.pipeline import Pipeline
from mdflow.pipeline.plan import Plan
from mdflow.pipeline.readers import ReaderLimit
from mdflow.pipeline.results import Results
from mdflow.pipeline.sizes import SplitSizes, batch_frames_for
from mdflow.pipeline.split_steps import SplitSteps, part_of

T = TypeVar("T")
PreparedBatches: TypeAlias = list[tuple[slice, Batch]]
"""The prepared batches of a span on the device, each with its slice of the span's frames."""

_SPAN_READERS: dict[Device, int] = {"cpu": 1, "gpu": 3}
"""The batches of a span that are read at once. A GPU holds few spans, and evaluates them faster than a thread reads."""
_DECODED_BYTES_PER_ATOM = 32
"""The host's memory for a frame that it decodes: the compressed bytes, the positions, and their pinned copy."""


@dataclass(frozen=True)
class WorkerJob:
    """Everything that a worker is told about a job."""

    plan: Plan
    device: Device
    split: FrameSplit
    split_sizes: SplitSizes | None
    """The sizes of the partitions' tasks, or None if one task takes all the partitions of its frames in turn."""
    result_bytes: int
    """The bytes of output for each frame, on the device."""
    download_bytes: int
    """The bytes for each frame that reach the host. They are fewer if variables are averaged."""
    blocks: Blocks | None
    """The blocks of frames over which variables are averaged, if any are."""
    watchers: tuple[FileWatcher, ...]
    """A watcher for each file of the trajectory, which raises if the file changes during the run."""
    plan_key: str = ""
    """A value that two jobs of one run share if they differ only in their frames."""

    @cached_property
    def partitions(self) -> list[Partition]:
        """The partitions of each frame."""
        plans = self.plan, *map(self.plan.in_window, self.plan.windows.values())
        return partitions_of([summation for plan in plans for summation in plan.summations], self.split)

    @property
    def is_split(self) -> bool:
        """Whether a frame has several partitions."""
        return self.partitions != [WHOLE_FRAME]

    @property
    def span_frames(self) -> int | None:
        """The frames in a span, or None unless the partitions are separate tasks."""
        return self.split_sizes.span_frames if self.split_sizes and self.is_split else None


class JobRunner:
    """A job loaded on one device, which runs its tasks in batches that fit in memory. Threads may share it."""

    def __init__(
        self,
        job: WorkerJob,
        host_memory: int,
        processes_on_gpu: int = 1,
        give_up: Callable[[str], Exception] = RunError,
    ) -> None:
        """Load the job on its device. If not even one frame fits, `give_up` is told so, and returns the error to raise.

        A call of `evaluate_chunk` must hold the semaphore `task_slots`, which the other methods take themselves. That
        keeps the tasks within `host_memory` bytes together, though one task is always let through.
        """
        self._job = job
        backend = open_backend(job.device, job.plan.precision)
        self.description = f"{backend.describe()}, mdflow {VERSION}"
        self.fetch = backend.fetch
        self.batcher = AdaptiveBatcher(backend, give_up)
        frames_per_batch = backend.batch_bytes / processes_on_gpu / (job.plan.frame_bytes + 2 * job.result_bytes)
        self._frames_that_fit = int(frames_per_batch)
        max_batches = None
        # A task holds up to three frames' results however large they are.
        task_bytes = 3 * job.result_bytes
        if job.device == "cpu":
            task_bytes += job.plan.frame_bytes
        elif not self._frames_that_fit:
            max_batches = max(int(backend.streams * frames_per_batch), 1)
            task_bytes += _DECODED_BYTES_PER_ATOM * job.plan.atoms
        self._readers = ReaderLimit()
        self._limits_readers = job.device == "gpu" and not max_batches
        self._first_batcher = AdaptiveBatcher(backend, give_up)
        """The batcher of the job's first frame. If that runs out of memory, the later batches need not be so small."""
        self._first_batch = threading.Lock()
        """The lock that the task with the job's first batch takes, and never releases."""
        self.task_slots = threading.Semaphore(max(host_memory // task_bytes, 1))
        self._tile_slots = threading.Semaphore(job.split_sizes.tiles_at_once if job.split_sizes else 1)
        # Loading can run out of memory too, so it goes through the batcher, which waits and tries again.
        self._pipeline = self._retrying(
            lambda: Pipeline(backend, job.plan, job.split, job.watchers, max_batches, job.blocks)
        )
        self._steps = SplitSteps(self._pipeline)

    def take_over(self, job: WorkerJob) -> bool:
        """Serve another job of the same run if only its frames differ, and return whether they do."""
        if fits := (job.plan_key, job.split) == (self._job.plan_key, self._job.split):
            self._pipeline.watchers, self._pipeline.blocks = job.watchers, job.blocks
        return fits

    def evaluate_chunk(
        self, index: FrameIndex, first: int = 0, on_read: Callable[[slice, StoredBytes], None] = lambda *_: None
    ) -> Iterator[tuple[slice, Results]]:
        """Do all the work on some frames in this task, and yield each batch's slice of `index` and its results.

        `first` is the index in the job of the first of the frames. `on_read` is shown each batch's slice and bytes,
        before their buffers are used again. Frames are read a second time if their batch runs out of memory.
        """

        def evaluate(rows: slice) -> Results:
            batch = index[rows]
            pipeline = self._pipeline.for_window(batch)
            started = time.perf_counter()
            with self._readers.reading() if self._limits_readers and batch.on_device else nullcontext():
                frames = pipeline.read(batch)
                on_read(rows, frames.stored_bytes)
                frames.stored_bytes.clear()
                seconds = time.perf_counter() - started
            with self._readers.evaluating():
                return pipeline.evaluate(batch, frames, first + rows.start)._replace(reading_seconds=seconds)

        for run in self._job.plan.window_runs(index):
            start = run.start
            if self._job.device == "gpu" and self._first_batch.acquire(blocking=False):
                # A single frame is read at once, and so loads the kernels while the other tasks read whole batches.
                yield from self._first_batcher(start + 1, 1, evaluate, start)
                start += 1
            yield from self.batcher(run.stop, self._batch_frames(index[run]), evaluate, start)

    def prepare(self, index: FrameIndex) -> PreparedBatches:
        """Read and prepare the frames of a span."""
        size = self._batch_frames(index)

        def prepare_part(part: range) -> PreparedBatches:
            return [*self.batcher(part.stop, size, lambda frames: self._steps.prepare(index[frames]), part.start)]

        runs = (range(run.start, run.stop) for run in self._job.plan.window_runs(index))
        parts = [run[first : first + size] for run in runs for first in range(0, len(run), size)]
        readers = ThreadPoolExecutor(_SPAN_READERS[self._job.device], initializer=self._pipeline.backend.attach_thread)
        with self.task_slots, readers:
            return [*chain.from_iterable(readers.map(prepare_part, parts))]

    def sum_partition(self, batches: PreparedBatches, partition: Partition) -> list[PartialSum]:
        """Evaluate one partition of a span."""
        with self._tile_slots if partition.kind == "pairs" else self.task_slots:
            return _join_batches(self._map(batches, lambda batch, _: self._steps.sum_partition(batch, partition)))

    def add_up(self, partial_sums: Sequence[PartialSum], frames: int) -> list[PartialSum]:
        """Add the partial sums of a span on the device, in the order given."""
        return self._retrying(lambda: self._steps.add_up(partial_sums, frames))

    def solve_constraints(self, batches: PreparedBatches, totals: list[PartialSum], chunk: int) -> list[PartialSum]:
        """Solve one molecule chunk's constraints in a span."""

        def solve(batch: Batch, frames: slice) -> list[PartialSum]:
            return self._steps.solve_constraints(batch, _of_frames(totals, frames), chunk)

        with self.task_slots:
            return _join_batches(self._map(batches, solve))

    def finish(
        self, batches: PreparedBatches, totals: list[PartialSum], constraint_totals: list[PartialSum], first: int
    ) -> Generator[tuple[slice, Results], None, None]:
        """Run the analyses on the span that begins at frame `first`, and yield each batch's slice and results."""

        def finish(batch: Batch, frames: slice) -> Results:
            sums = _of_frames(totals, frames), _of_frames(constraint_totals, frames)
            return self._steps.finish(batch, *sums, first + frames.start)

        with self.task_slots:
            yield from self._map(batches, finish)

    def _retrying(self, step: Callable[[], T]) -> T:
        """Run a step that cannot be cut into batches. If memory runs out, wait for other tasks and try again."""
        ((_, result),) = self.batcher(1, 1, lambda _: step())
        return result

    def _map(self, batches: PreparedBatches, step: Callable[[Batch, slice], T]) -> Iterator[tuple[slice, T]]:
        """Apply a step to each batch, which is cut up if memory runs out."""
        for batch_slice, batch in batches:

            def run_on_part(part: slice, first: int = batch_slice.start, batch: Batch = batch) -> tuple[slice, T]:
                frames = slice(first + part.start, first + part.stop)
                return frames, step(part_of(batch, part), frames)

            count = batch_slice.stop - batch_slice.start
            yield from (result for _, result in self.batcher(count, count, run_on_part))

    def _batch_frames(self, index: FrameIndex) -> int:
        job = self._job
        sizes = job.plan, self._frames_that_fit, job.download_bytes
        return batch_frames_for(job.device, *sizes, index, in_span=job.span_frames is not None)


def _of_frames(totals: list[PartialSum], frames: slice) -> list[PartialSum]:
    return [total._replace(values=total.values[frames]) for total in totals]


def _join_batches(batches: Iterator[tuple[slice, list[PartialSum]]]) -> list[PartialSum]:
    """Return the batches' partial sums as one list, with their frames counted from the span's first."""
    return [
        partial_sum._replace(first=frames.start + partial_sum.first)
        for frames, partial_sums in batches
        for partial_sum in partial_sums
    ]
