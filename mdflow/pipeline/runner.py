"""A job on one worker: its pipeline, the size of its batches, and its limit on the host's memory."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias, TypeVar

from mdflow.backends.protocol import Device, open_backend
from mdflow.io.fingerprint import FileWatcher
from mdflow.model.arrays import Reals
from mdflow.model.frames import FrameIndex
from mdflow.model.partition import WHOLE_FRAME, FrameSplit, Partition
from mdflow.model.sums import PartialSum
from mdflow.model.version import VERSION
from mdflow.model.warnings import JobWarning
from mdflow.physics.partition.partitions import partitions_of
from mdflow.pipeline.batches import AdaptiveBatcher
from mdflow.pipeline.pipeline import Pipeline, Results
from mdflow.pipeline.plan import Plan
from mdflow.pipeline.sizes import batch_frames_for
from mdflow.pipeline.split_steps import HostArrays, HostBatch, SplitSteps, slice_frames

T = TypeVar("T")
HostBatches: TypeAlias = list[tuple[slice, HostBatch]]
"""The prepared batches of a split task, each with its place among the task's frames."""


@dataclass(frozen=True)
class WorkerJob:
    """Everything that a worker is told about a job."""

    plan: Plan
    device: Device
    split: FrameSplit
    result_bytes: int
    """The bytes of output for each frame."""
    watchers: tuple[FileWatcher, ...]
    """A watcher for each file of the trajectory."""

    @cached_property
    def partitions(self) -> list[Partition]:
        """The partitions of each frame."""
        return partitions_of(self.plan.summations, self.split)

    @property
    def is_split(self) -> bool:
        """Whether a frame's partitions are separate tasks."""
        return self.partitions != [WHOLE_FRAME]


class JobRunner:
    """Runs a job's tasks on one device, in batches that fit its memory. Threads may share it."""

    def __init__(self, job: WorkerJob, host_memory: int, processes_on_gpu: int = 1) -> None:
        """Load the job. All tasks that hold `task_slots` together take at most `host_memory` bytes, or run alone."""
        self._job, backend = job, open_backend(job.device, job.plan.precision)
        self.description = f"{backend.describe()}, mdflow {VERSION}"
        self.batcher = AdaptiveBatcher(backend)
        self._frames_that_fit = backend.batch_bytes // processes_on_gpu // (job.plan.frame_bytes + 2 * job.result_bytes)
        # A task holds up to three frames' results however large they are.
        task_bytes = 3 * job.result_bytes + (job.plan.frame_bytes if job.device == "cpu" else 0)
        self.task_slots = threading.Semaphore(max(host_memory // task_bytes, 1))
        # Loading can run out of memory too, so it goes through the batcher, which waits and tries again.
        ((_, self._pipeline),) = self.batcher(1, 1, lambda _: Pipeline(backend, job.plan, job.split, job.watchers))
        self._steps = SplitSteps(self._pipeline)

    def evaluate_chunk(
        self, index: FrameIndex, write: Callable[[dict[str, Reals]], None]
    ) -> Iterator[tuple[slice, list[JobWarning]]]:
        """Do all the work on some frames in this task, as `Pipeline.evaluate_chunk` describes."""
        return self._pipeline.evaluate_chunk(index, self.batcher, self._batch_frames(index), write)

    def prepare(self, index: FrameIndex) -> HostBatches:
        """Read and prepare the frames of a split task."""
        return list(self.batcher(len(index), self._batch_frames(index), lambda at: self._steps.prepare(index[at])))

    def sum_partition(self, batches: HostBatches, partition: Partition) -> list[PartialSum]:
        """Evaluate one partition of prepared frames."""
        return _joined(self._map(batches, lambda batch, _: self._steps.sum_partition(batch, partition)))

    def solve_constraints(self, batches: HostBatches, sums: HostArrays, chunk: int) -> list[PartialSum]:
        """Solve one molecule chunk's constraints in prepared frames."""

        def solve(batch: HostBatch, at: slice) -> list[PartialSum]:
            return self._steps.solve_constraints(batch, slice_frames(sums, at), chunk)

        return _joined(self._map(batches, solve))

    def finish(
        self, batches: HostBatches, sums: HostArrays, constrained: HostArrays, index: FrameIndex
    ) -> Iterator[tuple[slice, Results]]:
        """Run the analyses on prepared frames, and yield each batch's place and results."""

        def finish(batch: HostBatch, at: slice) -> Results:
            return self._steps.finish(batch, slice_frames(sums, at), slice_frames(constrained, at), index[at])

        return self._map(batches, finish)

    def _map(self, batches: HostBatches, step: Callable[[HostBatch, slice], T]) -> Iterator[tuple[slice, T]]:
        """Apply a step to each batch, in pieces if another worker has prepared more frames than fit on this one."""
        for place, batch in batches:

            def on_piece(piece: slice, first: int = place.start, batch: HostBatch = batch) -> tuple[slice, T]:
                frames = slice(first + piece.start, first + piece.stop)
                return frames, step(batch[piece], frames)

            yield from (result for _, result in self.batcher(len(batch), len(batch), on_piece))

    def _batch_frames(self, index: FrameIndex) -> int:
        job = self._job
        sizes = job.plan.atoms, self._frames_that_fit, job.result_bytes, len(index)
        return batch_frames_for(job.device, *sizes, compressed=index.compressed)


def _joined(batches: Iterator[tuple[slice, list[PartialSum]]]) -> list[PartialSum]:
    """Return the batches' partial sums as one list, with their frames counted from the task's first."""
    return [piece._replace(first=place.start + piece.first) for place, pieces in batches for piece in pieces]
