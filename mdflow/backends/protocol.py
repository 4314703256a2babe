"""What physics may ask of a device."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from importlib import import_module
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias

from mdflow.backends.xtc import Packed
from mdflow.model.arrays import Array, Ints, Reals
from mdflow.model.sums import ComputeFlags, Precision, Sums
from mdflow.model.system import Bonded
from mdflow.model.terms import BondLimits, ContactSample, SettleWaters, ShakeConstraints, TermSet

Device: TypeAlias = Literal["cpu", "gpu"]


class DeviceFrames(NamedTuple):
    positions: Array
    """In working precision."""
    box: Array
    host_box: Array
    """For choices that the host makes without waiting for the device."""


class Settled(NamedTuple):
    """A water that cannot be solved reads NaN, and so does its frame's virial."""

    positions: Array
    velocities: Array | None
    virial: Array
    """(frame, i, j), float64."""


Settler: TypeAlias = Callable[[Array, Array, Array, Array | None, float], Settled]
"""Takes old and new positions, boxes, velocities and the time step. Positions and velocities share one precision."""

Shaker: TypeAlias = Callable[[Array, Array], tuple[Array, Array]]
"""Takes the constraints' old vectors and the atoms' free moves, in float64. Gives the constrained moves and the
multipliers: a constraint moves its second atom by multiplier * mobility * vector. They are NaN where SHAKE fails."""

FrameScan: TypeAlias = Callable[[Array, Array], Array]
"""Takes positions (frame, atom, xyz) in either precision and their boxes, and gives some int32 for each frame."""

Operator: TypeAlias = Callable[[DeviceFrames, Sums], None]
"""Adds to the sums of a batch. Threads may share it.

A frame's result has the same bits in any batch.
"""


class Backend(Protocol):
    """One device, in one precision. Arrays that it is given are C-contiguous."""

    xp: Any
    """The Array API namespace: NumPy or CuPy."""
    batch_bytes: int
    """The memory that one batch may take."""

    def describe(self) -> str:
        """The kind of device and the library versions, on which the bits of the results depend."""

    def stream(self) -> AbstractContextManager[Any]:
        """Wait for a turn on the device. A batch is uploaded, evaluated and downloaded within one turn."""

    def is_out_of_memory(self, error: Exception) -> bool:
        """Whether the error means that memory was short."""

    def release(self) -> None:
        """Give back the memory that is kept for later batches."""

    def staging(self, shape: tuple[int, ...], dtype: Any) -> Reals:
        """An empty host array that the device reads quickly."""

    def unpack_xtc(self, packed: Packed, out: Array) -> Ints:
        """Decode into the device's array, in a turn of its own. Gives each frame's index into `xtc.FAULTS`."""

    def upload(self, array: Array) -> Array:
        """From `staging`, unless it is on the device already."""

    def fetch(self, array: Array) -> Reals:
        """A host array at once, for which the device must first finish its work."""

    def download(self, arrays: Sequence[Array]) -> list[Reals]:
        """Host arrays, which are filled by the end of the turn. Like those uploaded, they must live until then."""

    def wrap_and_cast(self, positions: Array, box: Array) -> Array:
        """In working precision. Atoms far from the box are wrapped before they are rounded."""

    def nearest_image(self, vectors: Array, box: Array) -> Array:
        """The shortest equivalent of each float64 vector of (frame, vector, xyz)."""

    def sum_by(self, values: Array, targets: Array, count: int) -> Array:
        """Sum float64 (frame, row, ...) into (frame, count, ...). `targets` is (row,) or (frame, row)."""

    def settler(self, waters: SettleWaters, atoms: int) -> Settler: ...

    def shaker(self, network: ShakeConstraints) -> Shaker: ...

    def bond_scan(self, bonds: BondLimits) -> FrameScan:
        """Load a search for bonds whose length is outside their limits.

        It gives (frame, 2): 1 more than an atom of such a bond, or 0 for none. The first column is for bonds that lie
        in one image, and the second for those that cross a face of the cell.
        """

    def contact_scan(self, sample: ContactSample) -> FrameScan:
        """Load a count of the sample's contacts.

        It gives (frame, 2, bin): the histograms of the pairs that the file has side by side, and of those that cross a
        face of the cell. A frame whose box is zeros has none.
        """

    def evaluate_bonded(self, group: Bonded, positions: Array, box: Array) -> Sums:
        """The energy of one group alone, and its forces and atoms' shares in working precision."""

    def load(self, work: TermSet, atoms: int, wanted: ComputeFlags) -> list[Operator]: ...


def open_backend(device: Device, precision: Precision) -> Backend:
    """Import only the one that is needed: Numba is slow to load, and CuPy may be absent."""
    package = {"cpu": "cpu", "gpu": "cuda"}[device]
    return import_module(f"mdflow.backends.{package}.backend").Backend(precision)
