"""The path that a frame takes, from its bytes in a file to its rows in the store.

`JobRunner.evaluate_chunk` cuts a task's frames into batches, whose results the task hands to the store's writer.
`Pipeline.evaluate` takes one batch through the six steps that follow it in this file, and then checks the results.
Steps 3 and 5 are functions that are loaded beforehand. From step 2 to step 6, everything stays on the device.

A frame's sums are the sums of its partitions. Usually the whole frame is the only one. In a run with tiles or molecule
chunks, different Dask tasks take the same steps for different partitions: see `split_steps.py`.
"""

import threading
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import lru_cache, partial
from itertools import product
from typing import Any, TypeAlias, TypeVar

import numpy as np

from mdflow.analyses.base import Analysis, Batch, ConstraintFn, Fault, Need, Probe, SolvesConstraints
from mdflow.backends.protocol import Backend, DeviceFrames
from mdflow.io.fingerprint import FileWatcher
from mdflow.model.arrays import Array, Reals
from mdflow.model.blocks import Blocks
from mdflow.model.frames import FrameIndex, Frames
from mdflow.model.partition import UNSPLIT, WHOLE_FRAME, FrameSplit, Partition
from mdflow.model.sums import REAL, PartialSum, add_up, reduce_in_tree
from mdflow.model.variable import Variable
from mdflow.physics.algebra import ordered_sum
from mdflow.physics.constraints.rigid_water import MAX_ROUNDING_MOVE, RigidWaterProjector
from mdflow.physics.forcefield.hamiltonian import ForceFieldEvaluator
from mdflow.physics.forcefield.slab import open_along_z
from mdflow.physics.geometry.box import fill_missing_boxes, periodic_box
from mdflow.physics.partition.partitions import Partitioner, molecule_chunks, partitions_of
from mdflow.pipeline.frame_checks import FrameChecker
from mdflow.pipeline.large_frames import LargeFrameQueue
from mdflow.pipeline.plan import BOX, Plan
from mdflow.pipeline.results import Download, Results, checked_results, start_download
from mdflow.pipeline.vacuum import Vacuum
from mdflow.pipeline.walls import wall_faults

T = TypeVar("T")
SumFn: TypeAlias = Callable[[Batch], Iterable[PartialSum]]
"""A function that returns the partial sums of some part of a batch's work."""

_DEFORMED = (
    f"has a water that is more than {MAX_ROUNDING_MOVE:g} nm from its rigid shape, which 'input.rigid_water' does not "
    "repair; is the trajectory from this topology?"
)
_MAX_POTENTIAL = 100.0
"""The potential energy for each atom above which a frame has a clash, in kJ/mol. Water has -15, polymer melts +20."""
_LOADED_WINDOWS = 16
"""The most windows that stay loaded on a device. A run takes them in order, so it needs only a few at a time."""


class Pipeline:
    """A plan that has been loaded on a device. Threads may share it.

    `max_batches` is for frames that take much of a GPU's memory. See `large_frames.py`. `blocks` is for a plan that
    averages variables.
    """

    @np.errstate(all="ignore")
    def __init__(
        self,
        backend: Backend,
        plan: Plan,
        split: FrameSplit = UNSPLIT,
        watchers: Sequence[FileWatcher] = (),
        max_batches: int | None = None,
        blocks: Blocks | None = None,
    ) -> None:
        self.backend, self._split, self.watchers, self.blocks = backend, split, watchers, blocks
        self._queue = LargeFrameQueue(backend, max_batches) if max_batches else None
        uncalibrated = plan.analyses
        self.plan = plan = _calibrated(backend, plan, split)
        self.real = getattr(backend.xp, REAL[plan.precision].__name__)
        self.partitions = partitions_of(plan.summations, split)
        self.constraint_chunks = plan.constraint_chunks(split)

        self._check_frames = FrameChecker(backend, plan.checks)
        self._restore_water = plan.rigid_water and RigidWaterProjector(backend, plan.rigid_water)
        self._vacuum = None
        if plan.hamiltonian and not plan.hamiltonian.periodic:
            self._vacuum = Vacuum(backend, plan.hamiltonian.cutoff, plan.precision, plan.gathering, self._check_frames)
        self._force_field = plan.hamiltonian and ForceFieldEvaluator(backend, plan.hamiltonian, plan.compute_flags)
        self._partitioners = [
            (summation, Partitioner(backend, summation, split, plan.molecules)) for summation in plan.summations
        ]
        self._points_of = {
            summation.name: analysis.bind_summation(backend, summation)
            for analysis in plan.analyses
            for summation in analysis.summations
        }
        self._compute_functions = [analysis.bind(backend) for analysis in plan.analyses]
        self._stored_atoms = None if plan.stored_atoms is None else backend.xp.asarray(plan.stored_atoms)
        self._loaded: dict[Hashable, Any] = {}
        self._loading = threading.Lock()
        self._windows = lru_cache(_LOADED_WINDOWS)(partial(_load_window, backend, plan, uncalibrated, split))

    def for_window(self, index: FrameIndex) -> "Pipeline":
        """Return the pipeline of the lambda state that a batch's frames are in. Call this outside a stream."""
        if not self.plan.windows or (replica := self.plan.window_of(index)) is None:
            return self
        with self._loading:
            window = self._windows(replica)
        window.watchers, window.blocks, window._queue = self.watchers, self.blocks, self._queue
        return window

    def evaluate(self, index: FrameIndex, frames: Frames | None = None, first: int = 0) -> Results:
        """Take one batch through all the steps. Its frames are read from their files, unless they are given.

        `first` is the index in the job of the batch's first frame, which places the frames in their blocks.
        """
        if (window := self.for_window(index)) is not self:
            return window.evaluate(index, frames, first)
        partitions = [self.load_partition(partition) for partition in self.partitions]
        solvers = [self.load_constraints(chunk) for chunk in self.constraint_chunks]
        frames = frames or self.read(index)

        def steps_on_device(frames: Frames) -> Download:
            batch = self.prepare(frames, index)
            self.complete_sums(batch, self.add_up(partitions, batch))
            batch.outputs |= self.add_up(solvers, batch)
            return self.compute(batch, first)

        with self._queue.admit(frames) if self._queue else nullcontext(frames) as admitted:
            download = self.in_stream(partial(steps_on_device, admitted))
        return checked_results(download, index)

    def read(self, index: FrameIndex) -> Frames:
        """Step 1. Read the frames' bytes and decode them, on the device if their format allows it.

        This raises if a file has changed since the job began, and that error replaces any error in decoding.
        """
        try:
            return self.plan.read(index, self.backend, on_host=self._queue is not None)
        finally:
            for file in set(index.locations["file"].tolist()) if self.watchers else ():
                self.watchers[file].check()

    def prepare(self, frames: Frames, index: FrameIndex) -> Batch:
        """Step 2. Upload the frames and test them, restore rigid waters, and place the atoms for the force field."""
        backend, plan, xp = self.backend, self.plan, self.backend.xp
        batch = Batch(
            index=index,
            coordinates=backend.upload(frames.positions),
            box=xp.asarray(frames.box),
            host_box=frames.box,
            velocities=None if frames.velocities is None else backend.upload(frames.velocities),
            has_velocities=index.locations["velocities"] & (frames.velocities is not None),
            rounding=index.locations["rounding"],
            real=self.real,
        )
        for analysis in plan.analyses:
            batch.faults += [f._replace(frames=xp.asarray(f.frames)) for f in analysis.check_frames(frames, index)]
        bond_box = plan.bond_box(periodic_box(backend, batch.coordinates, frames.box, plan.periodicity))
        batch.faults += self._check_frames(batch.coordinates, bond_box)

        if self._restore_water:
            water_box = xp.asarray(fill_missing_boxes(bond_box))
            batch.coordinates, deformed = self._restore_water(batch.coordinates, water_box)
            batch.faults.append(Fault(deformed, _DEFORMED))
        if self._force_field:
            if self._vacuum:
                placed = self._vacuum(batch)
            elif plan.hamiltonian and plan.hamiltonian.slab:
                placed = open_along_z(backend, batch.coordinates, frames.box, plan.hamiltonian.cutoff)
            else:
                placed = DeviceFrames(backend.wrap_and_cast(batch.coordinates, batch.box), batch.box, frames.box)
            batch.frames = self._force_field.place_sites(placed)
            batch.faults += wall_faults(xp, self._force_field.walls, batch.frames)
        return batch

    def load_partition(self, partition: Partition) -> SumFn:
        """Step 3. Return the function that runs the back end's loops over one partition of every summation."""
        loaded = self._load_once(
            partition,
            lambda: [(summation, partitioner.load(partition)) for summation, partitioner in self._partitioners],
        )

        def partial_sums(batch: Batch) -> Iterator[PartialSum]:
            boxless = ~np.asarray(batch.host_box.any(axis=(1, 2)))
            for summation, evaluate in loaded:
                if evaluate:
                    points_of = self._points_of.get(summation.name)
                    points = points_of(batch) if points_of else batch.frames
                    yield from evaluate(points, boxless | (not summation.periodic))

        return partial_sums

    def complete_sums(self, batch: Batch, totals: Mapping[str, Array]) -> None:
        """Step 4. Put the added partial sums in the batch, and add analytic terms such as the dispersion correction."""
        xp, frames = self.backend.xp, len(batch.host_box)
        batch.sums = {summation.name: summation.extract(totals, xp, frames) for summation, _ in self._partitioners}
        if self._force_field:
            sums = batch.sums.pop(self._force_field.summation.name)
            for stand_in, name in product(self.plan.stand_ins, ("energy", "virial", "forces")):
                if (total := getattr(sums, name)) is not None:
                    total += getattr(batch.sums[stand_in.name], name)
            batch.totals = self._force_field.complete(batch.frames, sums)

    def load_constraints(self, molecule_chunk: int | None) -> ConstraintFn:
        """Step 5. Return the function that solves the constraints of one molecule chunk, or of all molecules."""

        def load() -> list[ConstraintFn]:
            molecules, count = self.plan.molecules, self._split.molecule_chunks
            atom_mask = None if molecule_chunk is None else molecule_chunks(molecules, count) == molecule_chunk
            analyses = (analysis for analysis in self.plan.analyses if isinstance(analysis, SolvesConstraints))
            return [analysis.bind_constraints(self.backend, atom_mask) for analysis in analyses]

        solvers = self._load_once(molecule_chunk, load)
        return lambda batch: (partial_sum for solve in solvers for partial_sum in solve(batch))

    def compute(self, batch: Batch, first: int) -> Download:
        """Step 6. Run the analyses, and start to download the stored variables and the flags of the faults."""
        backend, plan = self.backend, self.plan
        if Need.ENERGY in plan.requires:
            # CuPy's own sum would import cupyx, which takes a tenth of a second.
            batch.warn_if_above(ordered_sum(batch.totals.energy), _MAX_POTENTIAL * plan.atoms)
        for compute in self._compute_functions:
            batch.outputs |= compute(batch)
        arrays = {v: self._as_stored(v, batch.outputs[v.name]) for v in plan.variables if v != BOX}
        averaged = {variable: arrays.pop(variable) for variable in [*arrays] if variable.name in plan.averaged}
        if plan.stays_on_device:
            kept = {variable._replace(finite=False): array for variable, array in (*arrays.items(), (BOX, batch.box))}
            return start_download(backend, batch, {}, averaged, self.blocks, first)._replace(values=kept)
        return start_download(backend, batch, arrays, averaged, self.blocks, first)

    def in_stream(self, steps: Callable[[], T], urgent: bool = False) -> T:
        """Run some of steps 2 to 6 in one of the device's streams, where NaN and infinity are no errors, and wait.

        The functions of steps 3 and 5 must have been loaded outside the stream.
        """

        def run() -> T:
            with np.errstate(all="ignore"), self.backend.stream(urgent):
                return steps()

        return self._queue.run(run) if self._queue else run()

    def add_up(self, steps: Sequence[SumFn], batch: Batch) -> dict[str, Array]:
        """Run the functions of step 3 or of step 5, and add their partial sums on the device, as a split run does."""

        def added(group: Sequence[SumFn]) -> SumFn:
            def totals(batch: Batch) -> list[PartialSum]:
                parts = (partial_sum for step in group for partial_sum in step(batch))
                return [PartialSum(*total) for total in add_up(parts, len(batch.host_box), self.backend.xp).items()]

            return totals

        is_whole = self.partitions == [WHOLE_FRAME] and len(steps) == 1
        return {total.name: total.values for total in (steps[0] if is_whole else reduce_in_tree(steps, added))(batch)}

    def _load_once(self, key: Hashable, load: Callable[[], T]) -> T:
        """Load and cache constants. Call this outside a stream, so that all streams see the upload."""
        with self._loading, np.errstate(all="ignore"):
            if key not in self._loaded:
                self._loaded[key] = load()
            return self._loaded[key]

    def _as_stored(self, variable: Variable, array: Array) -> Array:
        """Cut a variable with an `atom` dimension down to the stored atoms, and cast it to working precision."""
        if "atom" not in variable.dims:
            return array
        xp, axis = self.backend.xp, variable.dims.index("atom")
        if self._stored_atoms is not None and array.shape[axis] == self.plan.atoms:
            array = xp.take(array, self._stored_atoms, axis=axis)
        return xp.astype(array, self.real, copy=False)


def _load_window(
    backend: Backend, plan: Plan, uncalibrated: Sequence[Analysis], split: FrameSplit, replica: str
) -> Pipeline:
    """Load a window of a calibrated plan. The analyses that it shares with that plan are not calibrated again."""
    window = plan.windows[replica]
    alternatives = zip(window.analyses, uncalibrated, plan.analyses, strict=True)
    analyses = tuple(calibrated if own is shared else own for own, shared, calibrated in alternatives)
    return Pipeline(backend, plan.in_window(window._replace(analyses=analyses)), split)


def _calibrated(backend: Backend, plan: Plan, split: FrameSplit) -> Plan:
    """Return the plan after its analyses have measured what they need on trial frames, in pipelines of their own."""

    def load(analyses: tuple[Analysis, ...]) -> Callable[[FrameIndex, Frames], dict[str, Reals]]:
        trial = Pipeline(backend, plan.for_probing(analyses), split)
        return lambda index, frames: trial.evaluate(index, frames).values

    probe = Probe(plan.atoms, lambda index: plan.reader.read_to_host(index, backend), load)
    return replace(plan, analyses=tuple(analysis.calibrated(probe) for analysis in plan.analyses))
