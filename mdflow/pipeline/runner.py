"""A job on one device, whichever tasks it is given."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from mdflow.backends.protocol import Device, open_backend
from mdflow.io.fingerprint import FileWatcher
from mdflow.model.frames import FrameIndex
from mdflow.model.partition import FrameSplit, Partition
from mdflow.model.sums import PartialSum
from mdflow.model.version import VERSION
from mdflow.physics.partition.partitions import partitions_of
from mdflow.pipeline.batches import AdaptiveBatcher
from mdflow.pipeline.pipeline import Pipeline
from mdflow.pipeline.plan import Plan
from mdflow.pipeline.sizes import batch_frames_for
from mdflow.pipeline.split_pipeline import Prepared, SplitPipeline, Totals, cut
from mdflow.pipeline.stages import Results

T = TypeVar("T")


@dataclass(frozen=True)
class WorkerJob:
    """What every worker is told."""

    plan: Plan
    device: Device
    split: FrameSplit
    result_bytes: int
    """A frame's."""
    watches: tuple[FileWatcher, ...]
    """One for each file of the trajectory."""

    @cached_property
    def shares(self) -> list[Partition]:
        """Empty unless there is work to split."""
        return [] if self.split == FrameSplit() else partitions_of(self.plan.summations, self.split)


class JobRunner:
    """Threads may share it. Its tasks take `memory` bytes of the host together, or go one at a time."""

    def __init__(self, order: WorkerJob, memory: int, sharing: int = 1) -> None:
        """`sharing` counts the processes on the same GPU."""
        plan, self._order = order.plan, order
        self._backend = backend = open_backend(order.device, plan.precision)
        self._room = backend.batch_bytes // sharing // (plan.frame_bytes + 2 * order.result_bytes)
        self.batcher, self.description = AdaptiveBatcher(backend), f"{backend.describe()}, mdflow {VERSION}"
        # A task holds up to three frames' results however large they are.
        task_bytes = 3 * order.result_bytes + (plan.frame_bytes if order.device == "cpu" else 0)
        self.turns = threading.Semaphore(max(memory // task_bytes, 1))
        if order.shares:
            self._steps = self._once(lambda: SplitPipeline(backend, plan, order.split))
        else:
            self._whole = self._once(lambda: Pipeline(backend, plan))

    def evaluate(self, index: FrameIndex) -> Iterator[tuple[slice, Results]]:
        """All the work on some frames, batch by batch."""
        work = self._steps if self._order.shares else self._whole
        return self.batcher(len(index), self._batch_frames(index), lambda part: self._watched(work, index[part]))

    def prepare(self, index: FrameIndex) -> list[tuple[slice, Prepared]]:
        work = self._steps.prepare
        return list(self.batcher(len(index), self._batch_frames(index), lambda part: self._watched(work, index[part])))

    def evaluate_share(self, batches: list[tuple[slice, Prepared]], share: Partition) -> list[PartialSum]:
        return _joined(self._each(batches, lambda prepared, _: self._steps.evaluate(prepared, share)))

    def constrain(self, batches: list[tuple[slice, Prepared]], totals: Totals, chunk: int) -> list[PartialSum]:
        return _joined(
            self._each(batches, lambda prepared, at: self._steps.constrain(prepared, cut(totals, at), chunk))
        )

    def finish(
        self, batches: list[tuple[slice, Prepared]], totals: Totals, constrained: Totals, index: FrameIndex
    ) -> Iterator[tuple[slice, Results]]:
        return self._each(
            batches, lambda prepared, at: self._steps.finish(prepared, cut(totals, at), cut(constrained, at), index[at])
        )

    def _watched(self, read: Callable[[FrameIndex], T], index: FrameIndex) -> T:
        """A change also accounts for whatever seemed to be damage."""
        try:
            return read(index)
        finally:
            for file in set(index.locations["file"].tolist()):
                self._order.watches[file].check()

    def _each(
        self, batches: list[tuple[slice, Prepared]], work: Callable[[Prepared, slice], T]
    ) -> Iterator[tuple[slice, T]]:
        """Another worker may have prepared larger batches than this one has room for."""
        for place, prepared in batches:

            def within(part: slice, first: int = place.start, prepared: Prepared = prepared) -> tuple[slice, T]:
                frames = slice(first + part.start, first + part.stop)
                return frames, work(prepared[part], frames)

            yield from (result for _, result in self.batcher(len(prepared), len(prepared), within))

    def _batch_frames(self, index: FrameIndex) -> int:
        order = self._order
        sizes = order.plan.atoms, self._room, order.result_bytes, len(index)
        return batch_frames_for(order.device, *sizes, compressed=index.compressed)

    def _once(self, load: Callable[[], T]) -> T:
        """Loading can run out of memory too."""
        return next(self.batcher(1, 1, lambda _: load()))[1]


def _joined(parts: Iterator[tuple[slice, list[PartialSum]]]) -> list[PartialSum]:
    return [piece._replace(first=frames.start + piece.first) for frames, pieces in parts for piece in pieces]
