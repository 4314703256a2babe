"""From a batch's place in its files to its variables: read, prepare, evaluate, and let each analysis finish."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mdflow.analyses.analysis import Analysis, Batch, Fault
from mdflow.backends.protocol import Backend, DeviceFrames
from mdflow.io.trajectory.read import read_frames
from mdflow.model.arrays import Array, Ints, Reals
from mdflow.model.errors import InputError
from mdflow.model.frames import FrameIndex, Frames
from mdflow.model.sums import Precision, Wanted
from mdflow.model.variable import Variable
from mdflow.physics.box import Enclosure, bounds, check_boxes, enclosure
from mdflow.physics.force_field import Evaluator, Hamiltonian
from mdflow.physics.rigid_water import LARGEST_MOVE, Restorer, RigidWater

_BOX = Variable("box", ("frame", "cell", "xyz"), "nm", "cell vectors")
_OVERFLOW = "has atoms so close together that a sum overflowed; such sums read NaN, in this frame and in any other"
_DEFORMED = (
    f"has a water that is more than {LARGEST_MOVE:g} nm from its rigid shape, which 'input.rigid_water' does not "
    "repair; is the trajectory from this topology?"
)
_MARGIN = 1.0
"""In nm, for virtual sites, which may be rebuilt outside the atoms' bounds."""
_WIDEST_VACUUM = 16.0
_SPREAD = (
    f"has atoms over {_WIDEST_VACUUM:g} nm from its centre in a vacuum, which leaves float32 too few digits for stiff "
    "bonds, in this frame and in any other; use --precision double"
)


@dataclass(frozen=True)
class Plan:
    """All that a worker needs to know of a job."""

    atoms: int
    precision: Precision
    rigid_water: RigidWater | None
    hamiltonian: Hamiltonian | None
    analyses: tuple[Analysis, ...]
    stored_atoms: Ints | None
    """None for all."""

    @property
    def variables(self) -> tuple[Variable, ...]:
        return *(variable for analysis in self.analyses for variable in analysis.variables), _BOX

    @property
    def wanted(self) -> Wanted:
        return Wanted(*map(any, zip(*(analysis.wanted for analysis in self.analyses), strict=True)))

    @property
    def frame_bytes(self) -> int:
        """The device memory that a frame takes besides its variables: that of a protein in water, and some to spare."""
        rows = self.atoms + sum(len(values) for analysis in self.analyses for values in analysis.labels().values())
        return rows * (1200 if self.wanted.per_atom else 600 if self.wanted.forces or self.rigid_water else 300)

    def read(self, index: FrameIndex, backend: Backend | None = None) -> Frames:
        """Refuses frames that cannot serve."""
        velocities = any(analysis.uses_velocities for analysis in self.analyses)
        frames = read_frames(index, self.atoms, backend, velocities=velocities)
        if self.hamiltonian and self.hamiltonian.periodic:
            check_boxes(index, frames.box, self.hamiltonian.cutoff)
        elif any(analysis.uses_box for analysis in self.analyses) or (self.rigid_water and not self.hamiltonian):
            check_boxes(index, frames.box, 0.0)
        for analysis in self.analyses:
            analysis.check_boxes(index, frames.box)
        return frames


class Results(NamedTuple):
    values: dict[str, Reals]
    faults: dict[str, str]
    """For each reason why a value reads NaN or is in doubt, the first such frame."""


class Pipeline:
    """A plan on a device. Threads may share it."""

    def __init__(self, backend: Backend, plan: Plan) -> None:
        self._backend, self._plan = backend, plan
        self._real = backend.xp.float32 if plan.precision == "mixed" else backend.xp.float64
        self._restore = plan.rigid_water and Restorer(backend, plan.rigid_water)
        self._evaluate = plan.hamiltonian and Evaluator(backend, plan.hamiltonian, plan.wanted)
        self._makers = [analysis.load(backend) for analysis in plan.analyses]
        self._variables = [variable for variable in plan.variables if variable != _BOX]
        self._stored = None if plan.stored_atoms is None else backend.xp.asarray(plan.stored_atoms)

    def __call__(self, index: FrameIndex) -> Results:
        frames = self._plan.read(index, self._backend)
        with np.errstate(all="ignore"), self._backend.queue():
            arrays, faults = self._on_device(frames, index)
        values, lost = {}, np.zeros(len(index), bool)
        for variable, array in zip(self._variables, arrays, strict=True):
            finite = np.isfinite(array)
            for place in variable.blank:
                finite[:, place] = True
            spoilt = ~finite.reshape(len(index), -1).all(axis=1)
            values[variable.name] = np.where(np.isinf(array), np.nan, array) if spoilt.any() else array
            lost |= spoilt
        explained = np.any([fault.frames for fault in faults], axis=0)
        found = {}
        for flags, cause, fatal in (*faults, Fault(lost & ~explained, _OVERFLOW)):
            if flags.any():
                found[cause] = index.describe(int(flags.argmax()))
                if fatal:
                    raise InputError(f"{found[cause]} {cause}")
        return Results(values | {_BOX.name: frames.box}, found)

    def _on_device(self, frames: Frames, index: FrameIndex) -> tuple[list[Reals], list[Fault]]:
        """The variables and the faults, on the host."""
        backend, hamiltonian = self._backend, self._plan.hamiltonian
        batch = Batch(
            coordinates=backend.upload(frames.positions),
            box=backend.xp.asarray(frames.box),
            host_box=frames.box,
            velocities=None if frames.velocities is None else backend.upload(frames.velocities),
            has_velocities=index.locations["velocities"] & (frames.velocities is not None),
            real=self._real,
        )
        vacuum = self._enclose(batch, hamiltonian.cutoff) if hamiltonian and not hamiltonian.periodic else None
        box, host_box = (backend.xp.asarray(vacuum.box), vacuum.box) if vacuum else (batch.box, frames.box)
        if self._restore:
            batch.coordinates, deformed = self._restore(batch.coordinates, box)
            batch.faults.append(Fault(deformed, _DEFORMED, fatal=True))
        if self._evaluate:
            inside = batch.coordinates - backend.xp.asarray(vacuum.corner) if vacuum else batch.coordinates
            positions, batch.sums = self._evaluate(DeviceFrames(backend.bring_near(inside, box), box, host_box))
            batch.frames = DeviceFrames(positions, box, host_box)
        for make in self._makers:
            batch.made |= make(batch)
        arrays = [self._as_stored(variable, batch.made[variable.name]) for variable in self._variables]
        copies = backend.download(arrays + [fault.frames for fault in batch.faults])
        faults = zip(batch.faults, copies[len(arrays) :], strict=True)
        return copies[: len(arrays)], [fault._replace(frames=flags) for fault, flags in faults]

    def _enclose(self, batch: Batch, cutoff: float) -> Enclosure:
        xp, (low, high) = self._backend.xp, bounds(self._backend, batch.coordinates)
        vacuum = enclosure(low - _MARGIN, high + _MARGIN, cutoff)
        if self._plan.precision == "mixed":
            centres = xp.mean(batch.coordinates, axis=1, keepdims=True) - xp.asarray(vacuum.corner)
            batch.faults.append(Fault(xp.any(centres > _WIDEST_VACUUM, axis=(1, 2)), _SPREAD))
        return vacuum

    def _as_stored(self, variable: Variable, array: Array) -> Array:
        if "atom" not in variable.dims:
            return array
        xp, axis = self._backend.xp, variable.dims.index("atom")
        if self._stored is not None and array.shape[axis] == self._plan.atoms:
            array = xp.take(array, self._stored, axis=axis)
        return xp.astype(array, self._real, copy=False)
