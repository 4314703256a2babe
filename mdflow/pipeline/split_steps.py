"""The pipeline's steps as the separate tasks of a split run. Between two tasks, everything is on the host.

prepare ──> sum each partition ──add up──> solve each molecule chunk's constraints ──add up──> finish
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from mdflow.analyses.base import Batch, Fault
from mdflow.backends.protocol import DeviceFrames
from mdflow.model.arrays import Array, Bools, Reals
from mdflow.model.frames import FrameIndex
from mdflow.model.partition import Partition
from mdflow.model.sums import PartialSum
from mdflow.pipeline.pipeline import Pipeline, Results

HostArrays: TypeAlias = Mapping[str, Reals]
"""Arrays on the host by name, whose first axis is the frame."""


@dataclass(frozen=True)
class HostBatch:
    """A copy on the host of a prepared `Batch`. All tiles read the same copy, so they agree on which owns an atom."""

    arrays: HostArrays
    has_velocities: Bools
    rounding: Reals
    faults: list[Fault]

    def __len__(self) -> int:
        return len(self.has_velocities)

    def __getitem__(self, frames: slice) -> "HostBatch":
        faults = [fault._replace(frames=fault.frames[frames]) for fault in self.faults]
        return HostBatch(slice_frames(self.arrays, frames), self.has_velocities[frames], self.rounding[frames], faults)


def slice_frames(arrays: HostArrays, frames: slice) -> HostArrays:
    """Return some frames of each array."""
    return {name: array[frames] for name, array in arrays.items()}


class SplitSteps:
    """The four kinds of task that a split run gives a pipeline. Each uploads what it needs and downloads its result."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline, self._backend = pipeline, pipeline.backend

    def prepare(self, index: FrameIndex) -> HostBatch:
        """Read and prepare a batch."""
        frames = self._pipeline.read(index)
        with self._pipeline.stream():
            batch = self._pipeline.prepare(frames, index)
            arrays = {name: getattr(batch, name) for name in ("coordinates", "box", "velocities", "gathered")}
            if self._pipeline.plan.hamiltonian:
                arrays |= {"placed_positions": batch.frames.positions, "placed_box": batch.frames.box}
            copies = {name: self._download(array) for name, array in arrays.items() if array is not None}
            faults = [fault._replace(frames=self._download(fault.frames)) for fault in batch.faults]
        return HostBatch(copies, batch.has_velocities, batch.rounding, faults)

    def sum_partition(self, prepared: HostBatch, partition: Partition) -> list[PartialSum]:
        """Evaluate one tile, one molecule chunk or the mesh."""
        partial_sums = self._pipeline.load_partition(partition)
        with self._pipeline.stream():
            return self._download_all(partial_sums(self._upload(prepared)))

    def solve_constraints(self, prepared: HostBatch, sums: HostArrays, chunk: int) -> list[PartialSum]:
        """Solve one molecule chunk's constraints, given the added sums of all partitions."""
        solve = self._pipeline.load_constraints(chunk)
        with self._pipeline.stream():
            return self._download_all(solve(self._upload(prepared, sums)))

    def finish(self, prepared: HostBatch, sums: HostArrays, constraint_sums: HostArrays, index: FrameIndex) -> Results:
        """Run the analyses. Constraints that are not split into chunks have no task, and are solved here."""
        pipeline = self._pipeline
        solvers = [pipeline.load_constraints(None)] if None in pipeline.constraint_chunks else []
        with pipeline.stream():
            batch = self._upload(prepared, sums)
            batch.outputs |= {name: self._backend.xp.asarray(values) for name, values in constraint_sums.items()}
            batch.outputs |= pipeline.add_up(solvers, batch)
            download = pipeline.compute(batch)
        return pipeline.check_results(download, index)

    def _upload(self, prepared: HostBatch, sums: HostArrays | None = None) -> Batch:
        xp = self._backend.xp
        # What has come over the network may be read-only or unaligned, for which Numba would compile anew.
        host = {name: np.require(array, None, ["C", "A", "W"]) for name, array in prepared.arrays.items()}
        arrays = {name: xp.asarray(array) for name, array in host.items()}
        batch = Batch(
            coordinates=arrays["coordinates"],
            box=arrays["box"],
            host_box=host["box"],
            velocities=arrays.get("velocities"),
            has_velocities=prepared.has_velocities,
            rounding=prepared.rounding,
            real=self._pipeline.real,
            gathered=arrays.get("gathered"),
            faults=[fault._replace(frames=xp.asarray(fault.frames)) for fault in prepared.faults],
        )
        if self._pipeline.plan.hamiltonian:
            batch.frames = DeviceFrames(arrays["placed_positions"], arrays["placed_box"], host["placed_box"])
        if sums is not None:
            # The sums are completed in place, and on the CPU other tasks hold the same arrays.
            self._pipeline.complete_sums(batch, {name: xp.asarray(values).copy() for name, values in sums.items()})
        return batch

    def _download(self, array: Array) -> Array:
        return None if array is None else self._backend.download([array])[0]

    def _download_all(self, partial_sums: Iterable[PartialSum]) -> list[PartialSum]:
        return [
            partial_sum._replace(values=self._download(partial_sum.values), atoms=self._download(partial_sum.atoms))
            for partial_sum in partial_sums
        ]
