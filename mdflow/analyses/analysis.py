"""What a table of the workflow file turns on."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, TypeAlias

from mdflow.backends.protocol import Backend
from mdflow.model.arrays import Array, Bools, Ints
from mdflow.model.errors import blaming
from mdflow.model.frames import FrameIndex, Source
from mdflow.model.kinds import Table
from mdflow.model.sums import Sums, Wanted
from mdflow.model.system import System
from mdflow.model.variable import Variable


@dataclass(frozen=True)
class Setup:
    """What an analysis is planned from."""

    origin: str
    """The workflow, as a message calls it."""
    topology: Source
    system: System
    periodic: bool
    frames: FrameIndex
    analyses: tuple[str, ...]
    selector: Callable[[str], Ints]
    warn: Callable[[str], None]

    def select(self, key: str, selection: str) -> Ints:
        with blaming(f"{self.origin}: '{key}'"):
            return self.selector(selection)


class Fault(NamedTuple):
    frames: Array
    """(frame,) whether each has it."""
    cause: str
    """What follows the frame's name in a message."""
    fatal: bool = False


@dataclass
class Batch:
    """Some frames on the device, and what has been made of them so far."""

    coordinates: Array
    """As the file has them, but for rigid water."""
    box: Array
    velocities: Array
    has_velocities: Bools
    """(frame,), on the host."""
    real: Any
    """The type of stored variables that have an atom dimension."""
    positions: Array = None
    """Those of the sums: in working precision, near the box, and with the virtual sites rebuilt."""
    sums: Sums = field(init=False)
    made: dict[str, Array] = field(default_factory=dict)
    """By name. Those that are no analysis's variable never leave the device."""
    faults: list[Fault] = field(default_factory=list)


Maker: TypeAlias = Callable[[Batch], dict[str, Array]]


class Analysis:
    """Planned on the client from its table's keys. It holds host arrays only, so it can go to any worker."""

    keys: ClassVar[Table] = {}
    implies: ClassVar[tuple[str, ...]] = ()
    uses_force_field: ClassVar[bool] = True
    variables: tuple[Variable, ...]
    wanted = Wanted()
    uses_velocities = False
    uses_box = False
    """Whether it needs one even where the force field does not."""

    def __init__(self, keys: dict[str, Any], setup: Setup) -> None:
        self.settings = keys
        """Those in effect, as JSON."""

    def identity(self) -> dict[str, Any]:
        """What the results depend on, however the workflow spells it."""
        return self.settings

    def labels(self) -> dict[Variable, Any]:
        """The coordinates of its own dimensions."""
        return {}

    def load(self, backend: Backend) -> Maker:
        """Threads may share the result."""
        raise NotImplementedError
