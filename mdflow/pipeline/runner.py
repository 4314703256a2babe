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
"""The prepared batches of a split task, each with its slice of the task's frames."""


@dataclass(frozen=True)
class WorkerJob:
    """Everything that a worker is told about a job."""

    plan: Plan
    device: Device
    split: FrameSplit
    result_bytes: int
    """The bytes of output for each frame."""
    watchers: tuple[FileWatcher, ...]
    """A watcher for each file of the trajectory, which raises if the file changes during the run."""

    @cached_property
    def partitions(self) -> list[Partition]:
        """The partitions of each frame."""
        return partitions_of(self.plan.summations, self.split)

    @property
    def is_split(self) -> bool:
        """Whether a frame's partitions are separate tasks."""
        return self.partitions != [WHOLE_FRAME]


class JobRunner:
    """A job loaded on one device, which runs its tasks in batches that fit in memory. Threads may share it."""

    def __init__(self, job: WorkerJob, host_memory: int, processes_on_gpu: int = 1) -> None:
        """Load the job on its device.

        A task must hold the semaphore `task_slots` while it runs. That keeps the tasks within `host_memory` bytes
        together, though one task is always let through.
        """
        self._job = job
        backend = open_backend(job.device, job.plan.precision)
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
        return list(
            self.batcher(len(index), self._batch_frames(index), lambda frames: self._steps.prepare(index[frames]))
        )

    def sum_partition(self, batches: HostBatches, partition: Partition) -> list[PartialSum]:
        """Evaluate one partition of prepared frames."""
        return _join_batches(self._map(batches, lambda batch, _: self._steps.sum_partition(batch, partition)))

    def solve_constraints(self, batches: HostBatches, sums: HostArrays, chunk: int) -> list[PartialSum]:
        """Solve one molecule chunk's constraints in prepared frames."""

        def solve(batch: HostBatch, frames: slice) -> list[PartialSum]:
            return self._steps.solve_constraints(batch, slice_frames(sums, frames), chunk)

        return _join_batches(self._map(batches, solve))

    def finish(
        self, batches: HostBatches, sums: HostArrays, constraint_sums: HostArrays, index: FrameIndex
    ) -> Iterator[tuple[slice, Results]]:
        """Run the analyses on prepared frames, and yield each batch's slice of the frames and its results."""

        def finish(batch: HostBatch, frames: slice) -> Results:
            return self._steps.finish(
                batch, slice_frames(sums, frames), slice_frames(constraint_sums, frames), index[frames]
            )

        return self._map(batches, finish)

    def _map(self, batches: HostBatches, step: Callable[[HostBatch, slice], T]) -> Iterator[tuple[slice, T]]:
        """Apply a step to each batch. A batch that another worker prepared is cut up if it does not fit on this one."""
        for batch_slice, batch in batches:

            def run_on_part(part: slice, first: int = batch_slice.start, batch: HostBatch = batch) -> tuple[slice, T]:
                frames = slice(first + part.start, first + part.stop)
                return frames, step(batch[part], frames)

            yield from (result for _, result in self.batcher(len(batch), len(batch), run_on_part))

    def _batch_frames(self, index: FrameIndex) -> int:
        job = self._job
        sizes = job.plan.atoms, self._frames_that_fit, job.result_bytes, len(index)
        return batch_frames_for(job.device, *sizes, compressed=index.compressed)


def _join_batches(batches: Iterator[tuple[slice, list[PartialSum]]]) -> list[PartialSum]:
    """Return the batches' partial sums as one list, with their frames counted from the task's first."""
    return [
        partial_sum._replace(first=frames.start + partial_sum.first)
        for frames, partial_sums in batches
        for partial_sum in partial_sums
    ]
