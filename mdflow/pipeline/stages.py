"""What happens to a batch before and after its sums, whether one task computes those or many."""

from typing import NamedTuple

import numpy as np

from mdflow.analyses.base import Batch, Fault, Viewer
from mdflow.backends.protocol import Backend, DeviceFrames
from mdflow.model.arrays import Array, Reals
from mdflow.model.frames import FrameIndex, Frames
from mdflow.model.variable import Variable
from mdflow.physics.constraints.rigid_water import LARGEST_MOVE, RigidWaterProjector
from mdflow.physics.forcefield.hamiltonian import ForceFieldEvaluator
from mdflow.physics.geometry.box import fill_missing_boxes, periodic_box
from mdflow.physics.partition.summation import Summation
from mdflow.pipeline.frame_checks import FrameChecker
from mdflow.pipeline.plan import BOX, Plan
from mdflow.pipeline.vacuum import Vacuum

_OVERFLOW = "has atoms so close together that a sum overflowed; such sums read NaN, in this frame and in any other"
_DEFORMED = (
    f"has a water that is more than {LARGEST_MOVE:g} nm from its rigid shape, which 'input.rigid_water' does not "
    "repair; is the trajectory from this topology?"
)
_MAX_POTENTIAL = 100.0
"""In kJ/mol for each atom. Water has -15, and a bead-spring melt 20."""


class Made(NamedTuple):
    """On the host, once the turn on the device has ended."""

    arrays: list[Reals]
    faults: list[Fault]
    box: Reals


class Results(NamedTuple):
    values: dict[str, Reals]
    faults: dict[str, str]
    """For each reason why a value reads NaN or is in doubt, the first such frame."""


class Stages:
    """A plan on a device. Threads may share it. All but `results` belong in a turn on the device."""

    def __init__(self, backend: Backend, plan: Plan) -> None:
        self._backend, self._plan = backend, plan
        self.real = backend.xp.float32 if plan.precision == "mixed" else backend.xp.float64
        self._check, self._vacuum = FrameChecker(backend, plan.checks), None
        if plan.hamiltonian and not plan.hamiltonian.periodic:
            self._vacuum = Vacuum(backend, plan.hamiltonian.cutoff, plan.precision, plan.gathering, self._check)
        self._restore = plan.rigid_water and RigidWaterProjector(backend, plan.rigid_water)
        self._evaluator = plan.hamiltonian and ForceFieldEvaluator(backend, plan.hamiltonian, plan.wanted)
        self._viewers: dict[str, Viewer] = {
            summation.name: analysis.viewer(backend, summation)
            for analysis in plan.analyses
            for summation in analysis.summations
        }
        self._makers = [analysis.load(backend) for analysis in plan.analyses]
        self._variables = [variable for variable in plan.variables if variable != BOX]
        self._stored = None if plan.stored_atoms is None else backend.xp.asarray(plan.stored_atoms)

    def prepare(self, frames: Frames, index: FrameIndex) -> Batch:
        """Upload and check the frames, restore the waters, and rebuild the sites."""
        backend, plan = self._backend, self._plan
        batch = Batch(
            coordinates=backend.upload(frames.positions),
            box=backend.xp.asarray(frames.box),
            host_box=frames.box,
            velocities=None if frames.velocities is None else backend.upload(frames.velocities),
            has_velocities=index.locations["velocities"] & (frames.velocities is not None),
            rounding=index.locations["rounding"],
            real=self.real,
        )
        for analysis in plan.analyses:
            for flags, cause in analysis.doubts(frames, index):
                batch.faults.append(Fault(backend.xp.asarray(flags), cause, fatal=True))
        bond_box = plan.bond_box(periodic_box(backend, batch.coordinates, frames.box, plan.periodicity))
        batch.faults += self._check(batch.coordinates, bond_box)
        if self._restore:
            batch.coordinates, deformed = self._restore(
                batch.coordinates, backend.xp.asarray(fill_missing_boxes(bond_box))
            )
            batch.faults.append(Fault(deformed, _DEFORMED, fatal=True))
        if self._evaluator:
            if self._vacuum:
                placed = self._vacuum(batch)
            else:
                placed = DeviceFrames(backend.wrap_and_cast(batch.coordinates, batch.box), batch.box, frames.box)
            batch.frames = self._evaluator.place_sites(placed)
        return batch

    def view(self, summation: Summation, batch: Batch) -> DeviceFrames:
        return self._viewers[summation.name](batch) if summation.name in self._viewers else batch.frames

    def complete(self, batch: Batch) -> None:
        """Give the batch the whole force field's sums."""
        if self._evaluator:
            batch.sums = self._evaluator.complete(batch.frames, batch.sums_of(self._evaluator.summation))

    def finish(self, batch: Batch) -> Made:
        if any(analysis.uses_sums for analysis in self._plan.analyses):
            batch.doubt(self._backend.xp.sum(batch.sums.energy, axis=1), _MAX_POTENTIAL * self._plan.atoms)
        for make in self._makers:
            batch.outputs |= make(batch)
        arrays = [self._as_stored(variable, batch.outputs[variable.name]) for variable in self._variables]
        copies = self._backend.download(arrays + [fault.frames for fault in batch.faults])
        faults = zip(batch.faults, copies[len(arrays) :], strict=True)
        return Made(copies[: len(arrays)], [fault._replace(frames=flags) for fault, flags in faults], batch.host_box)

    def results(self, made: Made, index: FrameIndex) -> Results:
        values, lost = {}, np.zeros(len(index), bool)
        for variable, array in zip(self._variables, made.arrays, strict=True):
            finite = np.isfinite(array)
            for place in variable.blank:
                finite[:, place] = True
            spoilt = ~finite.reshape(len(index), -1).all(axis=1)
            values[variable.name] = np.where(np.isinf(array), np.nan, array) if spoilt.any() else array
            lost |= spoilt
        explained = np.any([fault.frames for fault in made.faults if fault.blanks], axis=0)
        found = {}
        for fault in (*made.faults, Fault(lost & ~explained, _OVERFLOW)):
            if fault.fatal:
                fault.refuse(index)
            elif fault.frames.any():
                found[fault.cause] = index.describe(int(fault.frames.argmax()))
        return Results(values | {BOX.name: made.box}, found)

    def _as_stored(self, variable: Variable, array: Array) -> Array:
        if "atom" not in variable.dims:
            return array
        xp, axis = self._backend.xp, variable.dims.index("atom")
        if self._stored is not None and array.shape[axis] == self._plan.atoms:
            array = xp.take(array, self._stored, axis=axis)
        return xp.astype(array, self.real, copy=False)
