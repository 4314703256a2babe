"""What a table of the workflow file turns on."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, TypeAlias

from mdflow.backends.protocol import Backend, DeviceFrames
from mdflow.model.arrays import Array, Bools, Ints, Reals
from mdflow.model.errors import InputError
from mdflow.model.frames import FrameIndex, Frames, InputFile
from mdflow.model.sums import ComputeFlags, PartialSum, Precision, Sums
from mdflow.model.system import System
from mdflow.model.units import MOLECULAR, REDUCED, Units
from mdflow.model.validators import KeyTable
from mdflow.model.variable import Variable
from mdflow.physics.partition.summation import Summation

CLASH = "has an absurd energy, from atoms that overlap; if the simulation had no such clash, the frame is damaged"
_GATHERED_INTO_CLASH = (
    "has molecules that overlap once its box has brought them together, so that box is a placeholder, or the frames "
    "have been fitted. Use the original trajectory or, to take the molecules as the file has them, add "
    "--set input.use_box=false"
)


@dataclass(frozen=True)
class AnalysisSetup:
    """What an analysis is planned from."""

    origin: str
    """The workflow, as a message calls it."""
    topology: InputFile
    system: System
    """The trajectory's atoms, under the nonbonded settings in effect."""
    whole: System
    """The same object, unless the trajectory is stripped."""
    present: Ints
    """The atoms of `whole` that `system` has."""
    stored: Ints
    """The atoms of `system` that the `atom` dimension has."""
    precision: Precision
    frames: FrameIndex
    first_frame: Frames
    """On the host, in the order of `system`. Its box has not been checked yet."""
    check_frames: bool
    """False if the user vouches for frames that look damaged."""
    analyses: tuple[str, ...]
    select: Callable[[str, str], Ints]
    """From a key and its selection to atoms of `system`."""
    warn: Callable[[str], None]

    @property
    def units(self) -> Units:
        return REDUCED if self.system.reduced_units else MOLECULAR


class Fault(NamedTuple):
    """Something that is wrong with some frames of a batch."""

    frames: Array
    """(frame,): whether each has it. Where the cause names an `{atom}`, this is 1 more than its index, or 0."""
    cause: str
    """What follows the frame's name in a message."""
    fatal: bool = False
    blanks: bool = True
    """Whether it accounts for the frame's NaNs."""

    def refuse(self, index: FrameIndex) -> None:
        """Raise `InputError` for the first frame that has it. The flags must be on the host."""
        for frame in self.frames.nonzero()[0][:1]:
            cause = self.cause.replace("{atom}", str(int(self.frames[frame]) - 1))
            raise InputError(f"{index.describe(frame)} {cause}")


@dataclass
class Batch:
    """Some frames on the device, and what has been made of them so far."""

    coordinates: Array
    """As the file has them, but for rigid water."""
    box: Array
    host_box: Reals
    velocities: Array
    has_velocities: Bools
    """(frame,), on the host."""
    rounding: Reals
    """(frame,), on the host: the step of the file's coordinates, or 0 if it does not round them."""
    real: Any
    """The type of stored variables that have an atom dimension."""
    frames: DeviceFrames = field(init=False)
    """Those of the sums: in working precision, near the box, and with the virtual sites rebuilt. A vacuum has a box."""
    summer: Callable[[Summation, "Batch"], Sums] = field(init=False)
    sums: Sums = field(init=False)
    """The whole force field's."""
    outputs: dict[str, Array] = field(default_factory=dict)
    """By name. Those that are no analysis's variable never leave the device. An `atom` dimension has all the atoms, or
    only those that are stored."""
    faults: list[Fault] = field(default_factory=list)
    gathered: Array = None
    """(frame,): whether molecules were moved to other images, in a job that gathers them."""

    @property
    def positions(self) -> Array:
        return self.frames.positions

    def sums_of(self, summation: Summation) -> Sums:
        """They are computed now, unless other tasks have done that."""
        return self.summer(summation, self)

    def doubt(self, energies: Array, most: float) -> None:
        """Warn of frames that have more. One that has overflowed gets a warning of its own."""
        if self.gathered is not None:
            self.faults.append(Fault(~(energies <= most) & self.gathered, _GATHERED_INTO_CLASH, fatal=True))
        self.faults.append(Fault((energies > most) & (energies < math.inf), CLASH, blanks=False))


Viewer: TypeAlias = Callable[[Batch], DeviceFrames]
ConstraintSolver: TypeAlias = Callable[[Batch], Iterable[PartialSum]]
ComputeFn: TypeAlias = Callable[[Batch], dict[str, Array]]


class Analysis:
    """Planned on the client from its table's keys. It holds host arrays only, so it can go to any worker."""

    keys: ClassVar[KeyTable] = {}
    implies: ClassVar[tuple[str, ...]] = ()
    uses_force_field: ClassVar[bool] = True
    uses_sums: ClassVar[bool] = True
    """Whether it needs the whole force field's, and so all the atoms."""
    variables: tuple[Variable, ...]
    wanted = ComputeFlags()
    summations: tuple[Summation, ...] = ()
    """Its own loops, besides the force field's."""
    uses_constraints = False
    uses_velocities = False
    uses_box = False
    """Whether it needs one even where the force field does not."""
    uses_images = False
    """Whether it takes periodic images in the frames that have a box."""
    effort = 0
    """What it adds to a frame's time, where that is several times the whole force field's."""

    def __init__(self, keys: dict[str, Any], setup: AnalysisSetup) -> None:
        self.settings = keys
        """Those in effect, as JSON."""

    def identity(self) -> dict[str, Any]:
        """What the results depend on, however the workflow spells it."""
        return self.settings

    def labels(self) -> dict[Variable, Any]:
        """The coordinates of its own dimensions."""
        return {}

    def describe(self) -> Iterable[tuple[str, list[str]]]:
        """What a dry run says of it: titles, each with its lines."""
        return ()

    def check_boxes(self, frames: FrameIndex, box: Reals) -> None:
        """Refuse those that cannot serve, where `uses_box` does not tell."""

    def doubts(self, frames: Frames, index: FrameIndex) -> Iterable[tuple[Bools, str]]:
        """Yield what makes the boxes or velocities unusable: whether each frame has it, and a `Fault.cause`."""
        return ()

    def viewer(self, backend: Backend, summation: Summation) -> Viewer:
        """What one of its summations is to be evaluated on."""
        return lambda batch: batch.frames

    def constrainer(self, backend: Backend, chosen: Bools | None) -> ConstraintSolver:
        """If it `uses_constraints`: the work that needs the total forces, on some molecules' atoms or on all. The
        pieces add up to entries of `Batch.outputs`."""
        raise NotImplementedError

    def load(self, backend: Backend) -> ComputeFn:
        """Threads may share the result."""
        raise NotImplementedError
