"""The base class of the analyses."""

from collections.abc import Callable, Iterable
from typing import Any, ClassVar, NamedTuple, Protocol, TypeAlias, runtime_checkable

from mdflow.analyses.base.batch import Batch, Fault
from mdflow.analyses.base.needs import Requirements
from mdflow.analyses.base.section import Dataset, SectionBuilder
from mdflow.analyses.base.setup import AnalysisSetup
from mdflow.backends.protocol import Backend, DeviceFrames
from mdflow.model.arrays import Array, Bools, Reals
from mdflow.model.frames import FrameIndex, Frames
from mdflow.model.sums import PartialSum
from mdflow.model.validators import KeyTable
from mdflow.model.variable import Variable
from mdflow.physics.partition.summation import Summation

ComputeFn: TypeAlias = Callable[[Batch], dict[str, Array]]
"""A function that computes an analysis's outputs for a batch, by name. Threads may share it."""
FramesFn: TypeAlias = Callable[[Batch], DeviceFrames]
"""A function that returns the points and boxes on which a summation is evaluated."""
ConstraintFn: TypeAlias = Callable[[Batch], Iterable[PartialSum]]
"""A function that solves the constraints of some molecules. Its partial sums add up to entries of `Batch.outputs`."""


class Probe(NamedTuple):
    """The means to evaluate trial frames on the job's device, before the job itself begins."""

    atoms: int
    read: Callable[[FrameIndex], Frames]
    """A function that reads frames to the host."""
    load: Callable[[tuple["Analysis", ...]], Callable[[FrameIndex, Frames], dict[str, Reals]]]
    """A function that loads some analyses, and returns a function from frames to their variables on the host."""


class Analysis:
    """What one table of the workflow file computes.

    An instance is made on the client, from the table's keys. It holds host arrays only, so that it can be sent to any
    worker, where `bind` puts it on the device. A subclass must give `variables` and `bind`; the rest is optional.
    """

    keys: ClassVar[KeyTable] = {}
    """The keys of its table, each with the validator of its value."""
    requires: Requirements = frozenset()
    """What it needs of the job.

    The class's value decides how the topology is read, and which other analyses run before this one. An instance may
    add needs that depend on its keys or its frames, but not the force field or other analyses' outputs.
    """
    provides: ClassVar[frozenset[str]] = frozenset()
    """The outputs that other analyses may require."""
    title: ClassVar[str] = ""
    """The heading of its section in the report."""
    variables: tuple[Variable, ...]
    """The outputs that are stored."""
    summations: tuple[Summation, ...] = ()
    """Its own loops over pairs or bonded terms, whose results it finds in `Batch.sums`."""
    extra_cost = 0
    """The time that it adds to a frame, in evaluations of the whole force field. Chunks are shortened to match."""

    def __init__(self, keys: dict[str, Any], setup: AnalysisSetup) -> None:
        self.settings = keys
        """The keys in effect, as JSON for the store."""

    def bind(self, backend: Backend) -> ComputeFn:
        """Upload the constants that it needs, and return the function that computes its outputs."""
        raise NotImplementedError

    @classmethod
    def report(cls, ds: Dataset, section: SectionBuilder) -> None:
        """Fill its section of the report from a store. A section that stays empty is left out."""

    def identity(self) -> dict[str, Any]:
        """Return what its results depend on, however the workflow spells it. A store resumes only if this is equal."""
        return self.settings

    def labels(self) -> dict[Variable, Any]:
        """Return the coordinates of the dimensions that it adds to the store."""
        return {}

    def describe(self) -> Iterable[tuple[str, list[str]]]:
        """Return what a dry run says about it: titles, each with its lines."""
        return ()

    def check_boxes(self, index: FrameIndex, box: Reals) -> None:
        """Raise `InputError` for boxes, (frame, cell, xyz), that this analysis cannot use."""

    def check_frames(self, frames: Frames, index: FrameIndex) -> Iterable[Fault]:
        """Test the boxes and velocities of frames that have just been read. The faults' flags are on the host."""
        return ()

    def bind_summation(self, backend: Backend, summation: Summation) -> FramesFn:
        """Return the function that gives one of its summations its points. By default they are the atoms."""
        return lambda batch: batch.frames

    def corrections(self, setup: AnalysisSetup) -> tuple["Analysis", ...]:
        """Return further analyses that run after all others, and may replace their outputs."""
        return ()

    def calibrated(self, probe: Probe) -> "Analysis":
        """Return itself, or a copy that knows what it had to measure on the device before `bind`."""
        return self


@runtime_checkable
class SolvesConstraints(Protocol):
    """An analysis with a step that needs the total forces, and that can be split by molecule."""

    def bind_constraints(self, backend: Backend, chosen: Bools | None) -> ConstraintFn:
        """Return that step for the molecules whose atoms are flagged in `chosen`, or for all if that is None."""
