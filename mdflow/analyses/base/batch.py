"""A batch of frames on the device, as an analysis receives it, and the faults that can be found in its frames."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from mdflow.backends.protocol import DeviceFrames
from mdflow.model.arrays import Array, Bools, Reals
from mdflow.model.errors import InputError
from mdflow.model.frames import FrameIndex
from mdflow.model.sums import Sums
from mdflow.model.warnings import JobWarning, WarningCode

SKIP_CHECKS_ADVICE = "add --set input.check_frames=false"
"""The advice that ends an error message about frames which look damaged, but may be sound."""
_CLASH = "has an absurd energy, from atoms that overlap; if the simulation had no such clash, the frame is damaged"
GATHERED_INTO_CLASH = (
    "has molecules that overlap once its box has brought them together, so that box is a placeholder, or the frames "
    "have been fitted. Use the original trajectory or, to take the molecules as the file has them, add "
    "--set input.use_box=false"
)


class Fault(NamedTuple):
    """The outcome of one test of a batch's frames, with what to tell the user about a frame that fails it.

    The flags stay on the device until the batch's results are downloaded, so a test never makes the host wait.
    """

    frames: Array
    """A flag for each frame, which is nonzero if the frame fails.

    If `cause` holds the placeholder `{atom}`, the flag is the index of the atom at fault plus 1.
    """
    cause: str
    """The text that follows the frame's name in the message."""
    code: WarningCode | None = None
    """The code of the warning that a failure gives, or None if a failure raises `InputError`."""
    explains_nan: bool = False
    """Whether a failure makes results read NaN, so that they need no warning of an overflow."""
    judge: Callable[[Array], Bools] | None = None
    """A function that the host applies to `frames` to get the flags, if the device has only measured something."""

    def report(self, index: FrameIndex) -> JobWarning | None:
        """Return a warning about the first frame that fails, or raise `InputError`. The flags must be on the host."""
        flags = self.judge(self.frames) if self.judge else self.frames
        if not flags.any():
            return None
        frame = int(flags.nonzero()[0][0])
        message = f"{index.describe(frame)} {self.cause.replace('{atom}', str(int(flags[frame]) - 1))}"
        if self.code is None:
            raise InputError(message)
        return JobWarning(self.code, message)


@dataclass
class Batch:
    """Some frames on the device, with what has been computed from them so far.

    Arrays are on the device unless a field says otherwise, and their first axis is the frame.
    """

    index: FrameIndex
    """The places of the frames in their files, with their times. It is on the host."""
    coordinates: Array
    """The positions as the file has them, apart from `input.rigid_water`: (frame, atom, xyz), in nm."""
    box: Array
    """The cell vectors as rows: (frame, cell, xyz), in nm. They are zeros in a frame without a box."""
    host_box: Reals
    """A copy of `box` on the host, for choices that must not wait for the device."""
    velocities: Array
    """The velocities, (frame, atom, xyz) in nm/ps, or None if no analysis requires them or no frame has any."""
    has_velocities: Bools
    """Whether each frame has velocities, on the host."""
    rounding: Reals
    """The step to which each frame's coordinates were rounded in the file, in nm, or 0 for none. It is on the host."""
    real: Any
    """The floating-point type of stored variables that have an atom dimension."""
    gathered: Array = None
    """Whether each frame had molecules moved to other periodic images, or None if `Plan.gathering` is None."""
    frames: DeviceFrames = field(init=False)
    """The positions and boxes on which the force field is evaluated. They are set only if it is required.

    The positions are in working precision and near the box, with the virtual sites rebuilt. A system in a vacuum is
    given a large box here.
    """
    totals: Sums = field(init=False)
    """The energies, virial and forces of the whole force field. They are set only if it is required."""
    sums: dict[str, Sums] = field(default_factory=dict)
    """The results of the analyses' own summations, by the summation's name."""
    outputs: dict[str, Array] = field(default_factory=dict)
    """The arrays that the analyses have computed, by name. Only the stored variables among them leave the device.

    An `atom` dimension may have all the atoms, or only those that are stored.
    """
    faults: list[Fault] = field(default_factory=list)
    """The outcomes of the tests that have been made on the frames so far."""

    @property
    def positions(self) -> Array:
        """The positions on which the force field is evaluated: (frame, atom, xyz), in nm."""
        return self.frames.positions

    def warn_if_above(self, energies: Array, limit: float) -> None:
        """Warn of a clash in the frames whose energy is above the limit. An overflow gets a warning of its own.

        If the frame's molecules were gathered, the clash is an error instead, since the box may have caused it.
        """
        if self.gathered is not None:
            self.faults.append(Fault(~(energies <= limit) & self.gathered, GATHERED_INTO_CLASH))
        # The host compares, since CuPy imports much of SciPy when an array first meets a plain number in an operator.
        self.faults.append(Fault(energies, _CLASH, "clash", judge=lambda found: (found > limit) & (found < math.inf)))
