"""The pipeline in steps that different tasks can take. Between them, everything is on the host.

prepare ──> a share's pieces ──add up──> totals ──> a molecule chunk's constraints ──add up──> finish
"""

import threading
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import numpy as np

from mdflow.analyses.base import Batch, ConstraintSolver, Fault
from mdflow.analyses.pressure.rounding_bias import with_measured_bias
from mdflow.backends.protocol import Backend, DeviceFrames
from mdflow.model.arrays import Array, Bools, Reals
from mdflow.model.frames import FrameIndex, Frames
from mdflow.model.partition import FrameSplit, Partition
from mdflow.model.sums import PartialSum, add_up
from mdflow.physics.partition.partitions import Partitioner, molecule_chunks, partitions_of
from mdflow.pipeline.plan import Plan
from mdflow.pipeline.stages import Results, Stages

Totals: TypeAlias = Mapping[str, Reals]
T = TypeVar("T")


@dataclass(frozen=True)
class Prepared:
    """A `Batch` on the host. All tiles cut the same copy, so they agree on which owns an atom."""

    arrays: dict[str, Array]
    """The frame is each one's first axis."""
    has_velocities: Bools
    rounding: Reals
    faults: list[Fault]

    def __len__(self) -> int:
        return len(self.has_velocities)

    def __getitem__(self, frames: slice) -> "Prepared":
        faults = [fault._replace(frames=fault.frames[frames]) for fault in self.faults]
        return Prepared(cut(self.arrays, frames), self.has_velocities[frames], self.rounding[frames], faults)


def cut(arrays: Totals, frames: slice) -> dict[str, Array]:
    return {name: array[frames] for name, array in arrays.items()}


def constraint_chunks(plan: Plan, split: FrameSplit) -> range:
    """Those that have a step of their own. A lone one is part of `finish`."""
    several = split.molecule_chunks > 1 and any(analysis.uses_constraints for analysis in plan.analyses)
    return range(split.molecule_chunks if several else 0)


class SplitPipeline:
    """A plan on a device. Threads may share it, and it loads only the shares that they ask for."""

    def __init__(self, backend: Backend, plan: Plan, split: FrameSplit) -> None:
        plan = with_measured_bias(plan, lambda probe: SplitPipeline(backend, probe, split))
        self._backend, self._plan, self._split, self._stages = backend, plan, split, Stages(backend, plan)
        self._shares = [(each, Partitioner(backend, each, split, plan.molecules)) for each in plan.summations]
        self._loaded: dict[Hashable, Any] = {}
        self._loading = threading.Lock()

    def __call__(self, index: FrameIndex, frames: Frames | None = None) -> Results:
        """Take all the steps, one after the other. The frames are read unless they are given."""
        prepared, shares = self.prepare(index, frames), partitions_of(self._plan.summations, self._split)
        totals = add_up((piece for share in shares for piece in self.evaluate(prepared, share)), len(index))
        chunks = constraint_chunks(self._plan, self._split)
        constrained = add_up((piece for n in chunks for piece in self.constrain(prepared, totals, n)), len(index))
        return self.finish(prepared, totals, constrained, index)

    def prepare(self, index: FrameIndex, frames: Frames | None = None) -> Prepared:
        frames = frames or self._plan.read(index, self._backend)
        with self._turn():
            batch = self._stages.prepare(frames, index)
            arrays = {"coordinates": batch.coordinates, "box": batch.box}
            if batch.velocities is not None:
                arrays["velocities"] = batch.velocities
            if batch.gathered is not None:
                arrays["gathered"] = batch.gathered
            if self._plan.hamiltonian:
                arrays |= {"positions": batch.frames.positions, "enclosure": batch.frames.box}
            copies = dict(zip(arrays, self._backend.download(list(arrays.values())), strict=True))
            faults = [fault._replace(frames=self._download(fault.frames)) for fault in batch.faults]
        return Prepared(copies, batch.has_velocities, batch.rounding, faults)

    def evaluate(self, prepared: Prepared, share: Partition) -> list[PartialSum]:
        sharers = self._once(share, lambda: [(summation, shares.load(share)) for summation, shares in self._shares])
        boxless, pieces = ~prepared.arrays["box"].any(axis=(1, 2)), []
        with self._turn():
            batch = self._upload(prepared, {})
            for summation, sharer in sharers:
                if sharer:
                    pieces += self._on_host(
                        sharer(self._stages.view(summation, batch), boxless | (not summation.periodic))
                    )
        return pieces

    def constrain(self, prepared: Prepared, totals: Totals, chunk: int) -> list[PartialSum]:
        constrainers = self._constrainers(chunk)
        with self._turn():
            self._stages.complete(batch := self._upload(prepared, totals))
            return self._on_host(piece for constrain in constrainers for piece in constrain(batch))

    def finish(self, prepared: Prepared, totals: Totals, constrained: Totals, index: FrameIndex) -> Results:
        constrainers = [] if constraint_chunks(self._plan, self._split) else self._constrainers(None)
        with self._turn():
            self._stages.complete(batch := self._upload(prepared, totals))
            batch.outputs |= {name: self._backend.xp.asarray(values) for name, values in constrained.items()}
            batch.outputs |= {piece.name: piece.values for constrain in constrainers for piece in constrain(batch)}
            made = self._stages.finish(batch)
        return self._stages.results(made, index)

    @contextmanager
    def _turn(self) -> Iterator[None]:
        with np.errstate(all="ignore"), self._backend.stream():
            yield

    def _once(self, key: Hashable, load: Callable[[], T]) -> T:
        """Not in a turn, whose uploads other turns would not wait for."""
        with self._loading, np.errstate(all="ignore"):
            if key not in self._loaded:
                self._loaded[key] = load()
            return self._loaded[key]

    def _constrainers(self, chunk: int | None) -> list[ConstraintSolver]:
        def load() -> list[ConstraintSolver]:
            plan, count = self._plan, self._split.molecule_chunks
            chosen = None if chunk is None else molecule_chunks(plan.molecules, count) == chunk
            return [each.constrainer(self._backend, chosen) for each in plan.analyses if each.uses_constraints]

        return self._once(chunk, load)

    def _upload(self, prepared: Prepared, totals: Totals) -> Batch:
        # What has come over the network may be read-only or unaligned, for which Numba would compile anew.
        xp, host = self._backend.xp, {name: np.require(a, None, ["C", "A", "W"]) for name, a in prepared.arrays.items()}
        arrays = {name: xp.asarray(array) for name, array in host.items()}
        batch = Batch(
            coordinates=arrays["coordinates"],
            box=arrays["box"],
            host_box=host["box"],
            velocities=arrays.get("velocities"),
            has_velocities=prepared.has_velocities,
            rounding=prepared.rounding,
            real=self._stages.real,
            gathered=arrays.get("gathered"),
            faults=[fault._replace(frames=xp.asarray(fault.frames)) for fault in prepared.faults],
        )
        if self._plan.hamiltonian:
            batch.frames = DeviceFrames(arrays["positions"], arrays["enclosure"], host["enclosure"])
        batch.summer = lambda summation, _: summation.among(totals, xp, len(prepared))
        return batch

    def _download(self, array: Array) -> Array:
        return None if array is None else self._backend.download([array])[0]

    def _on_host(self, pieces: Iterable[PartialSum]) -> list[PartialSum]:
        return [
            piece._replace(values=self._download(piece.values), atoms=self._download(piece.atoms)) for piece in pieces
        ]
