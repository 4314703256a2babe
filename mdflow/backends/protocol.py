"""The interface between the physics and a device: the `Backend` protocol, and the types that it uses."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from importlib import import_module
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias

from mdflow.backends.xtc import Packed
from mdflow.model.arrays import Array, Ints, Reals
from mdflow.model.binding import BindingTerms
from mdflow.model.bodies import SmallBodies
from mdflow.model.lines import Lines, SlabPlaces
from mdflow.model.partition import Tile
from mdflow.model.perturbed_terms import BondedSets, SoftPairs
from mdflow.model.sparse import AtomWeights
from mdflow.model.sums import ComputeFlags, Precision, Sums, TileSums
from mdflow.model.system import Bonded
from mdflow.model.terms import BondLimits, ContactSample, SettleWaters, ShakeConstraints, TermSet

Device: TypeAlias = Literal["cpu", "gpu"]


class DeviceFrames(NamedTuple):
    """A batch of frames on the device."""

    positions: Array
    """The positions in working precision, with shape (frame, atom, xyz), in nm."""
    box: Array
    """The boxes in float64, with shape (frame, cell, xyz), in nm."""
    host_box: Array
    """The same boxes on the host, for choices that it makes without waiting for the device."""
    slab_box: Reals | None = None
    """For a slab, the frames' own boxes on the host. `box` is then so high that no atom meets an image along z."""
    slab_places: SlabPlaces | None = None
    """The atoms' places in a profile. If they are given, pair passes also sum `Sums.by_slab`, but no shares."""

    @property
    def own_box(self) -> Reals:
        """The boxes on the host that give the frames' volumes."""
        return self.host_box if self.slab_box is None else self.slab_box


class SettleResult(NamedTuple):
    """The positions and velocities that SETTLE has constrained, and the virial of the constraint forces.

    A water that cannot be solved reads NaN, and so does its frame's virial.
    """

    positions: Array
    velocities: Array | None
    virial: Array
    """The virial in float64, with shape (frame, i, j)."""


SettleSolver: TypeAlias = Callable[[Array, Array, Array, Array | None, float], SettleResult]
"""A SETTLE solver: `(old positions, new positions, boxes, velocities, time step) -> SettleResult`.

Positions and velocities have the same precision.
"""

ShakeSolver: TypeAlias = Callable[[Array, Array], tuple[Array, Array]]
"""A SHAKE solver: `(old constraint vectors, unconstrained moves) -> (constrained moves, multipliers)`, in float64.

A constraint moves its second atom by multiplier * mobility * vector. The multipliers are NaN where SHAKE fails.
"""

BodyOperator: TypeAlias = Callable[[Array, Array, Array], tuple[Array, Array]]
"""A function `(positions, forces, boxes) -> (virial, arms)` for `SmallBodies`. Only the positions may be float32.

The virial is the symmetric part of the sum of arm times force, with shape (frame, i, j). The arms have the shape of the
positions, and are undefined for atoms outside the bodies. They are None unless they were asked for.
"""

WeightedSums: TypeAlias = Callable[[Array, Array | None], Array]
"""A function `(vectors, boxes) -> matrix @ vectors`, for vectors of either precision with shape (frame, atom, xyz).

If boxes are given, the vectors are positions, and each counts in the image that is nearest to the first of its row.
"""

BondedEvaluator: TypeAlias = Callable[[Array, Array], Sums]
"""A function `(positions, boxes) -> Sums`, with the energy in float64, and forces and shares in working precision."""

FrameScan: TypeAlias = Callable[[Array, Array], Array]
"""A check of frames: `(positions, boxes) -> int32 results for each frame`. Positions may have either precision."""

Operator: TypeAlias = Callable[[DeviceFrames, Sums], None]
"""A function that evaluates some interactions for a batch, and adds the results to its `Sums`.

Several threads may call it at once. A frame's result has the same bits in any batch.
"""

TileOperator: TypeAlias = Callable[[DeviceFrames, Tile], TileSums]
"""A function that evaluates one tile of a pair pass for a batch. It is called inside a stream context.

Several threads may call it at once. A frame's result has the same bits in any batch.
"""

SlabOperator: TypeAlias = Callable[[DeviceFrames, SlabPlaces], Array]
"""A function that returns what each slab receives of some interactions, with shape (frame, slab, i, j)."""

StateEnergies: TypeAlias = Callable[[DeviceFrames], Array]
"""A function that returns the sum of some interactions for each of their blends or sets, with shape (frame, value).

It takes positions in float64. Several threads may call it at once. A frame's result has the same bits in any batch.
"""

BindingOperator: TypeAlias = Callable[[Array], Array]
"""A function from a complex's positions, (frame, atom, xyz), to its energies: (frame, atom, 2, contribution), float64.

An atom's second row is its share of the change on binding. The first rows of the receptor's atoms add up to the
receptor's energy, and likewise the ligand's. Threads may call it at once. A frame has the same bits in any batch.
"""


class Backend(Protocol):
    """The operations of one device in one precision. Arrays that it is given must be C-contiguous."""

    xp: Any
    """The Array API namespace: NumPy or CuPy."""
    batch_bytes: int
    """The bytes of memory that one batch may take."""
    streams: int
    """The number of batches that the device evaluates at once. On the CPU it is 1, since each thread counts apart."""

    def describe(self) -> str:
        """Name the kind of device and the library versions, on which the bits of the results depend."""

    def in_double_precision(self) -> "Backend":
        """Return a back end on the same device and streams that loads its terms in float64."""

    def attach_thread(self) -> None:
        """Let the calling thread use this device. The thread that has opened the back end can do so already."""

    def stream(self, urgent: bool = False) -> AbstractContextManager[Any]:
        """Return a *stream context*, within which one batch is uploaded, evaluated and downloaded.

        On a GPU, entering waits for a free CUDA stream, and leaving waits for that stream's work to finish. The
        kernels of an `urgent` stream start before those of the others.
        """

    def is_out_of_memory(self, error: Exception) -> bool:
        """Return whether the error means that the device or the host ran out of memory."""

    def release(self) -> None:
        """Free the memory that is cached for later batches."""

    def staging(self, shape: tuple[int, ...], dtype: Any) -> Reals:
        """Return an uninitialised host array that the device reads quickly: pinned memory, for a GPU."""

    def unpack_xtc(self, packed: Packed, out: Array) -> Ints:
        """Decode XTC frames into the device array `out`, and return each frame's index into `xtc.FAULTS`.

        It opens a stream context of its own.
        """

    def unpack_floats(self, stored: Reals, scale: float, out: Array) -> bool:
        """Write `stored * scale` into the device array `out`, and return whether all is within `MAX_COORDINATE`.

        `stored` is a view of a `staging` array, with shape (frame, atom, xyz). It holds floats in either byte order, at
        strides that are multiples of four bytes. The product is taken in float64. It opens a stream context of its own.
        """

    def upload(self, array: Array) -> Array:
        """Copy an array that `staging` made to the device. An array that is there already is returned as it is."""

    def upload_ahead(self, array: Array) -> Array:
        """Upload an array as `upload` does, while other batches are evaluated. It opens a stream context of its own."""

    def fetch(self, array: Array) -> Reals:
        """Copy an array to the host now, which waits for the device to finish its work."""

    def download(self, arrays: Sequence[Array]) -> list[Reals]:
        """Start copying arrays to the host. The results are filled once the stream context has ended.

        Arrays that are uploaded or downloaded must be kept alive until then.
        """

    def wrap_and_cast(self, positions: Array, box: Array) -> Array:
        """Return the positions in working precision. Atoms far from the box are wrapped before they are rounded."""

    def nearest_image(self, vectors: Array, box: Array) -> Array:
        """Return the shortest periodic image of each float64 vector, with shape (frame, vector, xyz)."""

    def sum_by(self, values: Array, targets: Array, count: int) -> Array:
        """Add each row of float64 `values` (frame, row, ...) to its target row of a new array (frame, count, ...).

        `targets` has shape (row,) or (frame, row).
        """

    def slab_coordinates(self, positions: Array, box: Array, axis: int, origins: Array, slabs: int) -> Array:
        """Return `SlabPlaces.coordinates` for equal slabs along the cell vector `axis`. Positions may be float32.

        `origins` has each frame's fractional coordinate at which the first slab begins.
        """

    def sum_points(self, places: SlabPlaces, tensors: Array) -> Array:
        """Return the sum of the symmetric parts of the atoms' tensors in each slab, with shape (frame, slab, i, j).

        `tensors` is float64, with shape (frame, atom, i, j), or (atom, i, j) if it is the same in all frames.
        """

    def sum_lines(self, places: SlabPlaces, lines: Lines) -> Array:
        """Return what each slab receives of the lines' tensors, with shape (frame, slab, i, j)."""

    def sum_interactions(self, places: SlabPlaces, chains: Array, copies: DeviceFrames, forces: Array) -> Array:
        """Split the forces of bonded interactions into central forces, and sum their lines as `sum_lines` does.

        `chains` is int32, with shape (interaction, atom) and three to five atoms. `copies` and `forces` are float64,
        and have a row for each of its entries.
        """

    def load_bond_lines(self, group: Bonded) -> SlabOperator:
        """Copy a bonded group of two atoms to the device, and return the function that sums its lines."""

    def load_soft_lines(self, pairs: SoftPairs) -> SlabOperator:
        """Copy perturbed pairs to the device, and return the function that sums their lines."""

    def load_settle(self, waters: SettleWaters, atoms: int) -> SettleSolver:
        """Load a SETTLE solver for these waters, in a system of `atoms` atoms."""

    def load_shake(self, constraints: ShakeConstraints) -> ShakeSolver:
        """Load a SHAKE solver for these constraints."""

    def load_bodies(self, bodies: SmallBodies, *, with_arms: bool) -> BodyOperator:
        """Copy small bodies to the device, and return the function that finds their virial and perhaps their arms."""

    def load_weighted_sums(self, matrix: AtomWeights) -> WeightedSums:
        """Copy a matrix to the device, and return the function that multiplies the atoms' vectors by it."""

    def load_binding(self, terms: BindingTerms) -> BindingOperator:
        """Load the MM/GBSA energies of a complex, its receptor and its ligand."""

    def bond_scan(self, bonds: BondLimits) -> FrameScan:
        """Load a search for bonds whose length is outside their limits.

        The scan returns (frame, 2): 1 + the index of an atom of such a bond, or 0 for none. The first column is for
        bonds that lie in one image, and the second for bonds that cross a face of the cell.
        """

    def contact_scan(self, sample: ContactSample) -> FrameScan:
        """Load a count of the sample's contacts.

        The scan returns (frame, 2, bin): the histograms of the pairs that lie in one image, and of the pairs that cross
        a face of the cell. A frame whose box is zeros has no contacts.
        """

    def load_bonded(self, group: Bonded, atoms: int) -> BondedEvaluator:
        """Load one bonded group on its own, in a system of `atoms` atoms."""

    def load(self, terms: TermSet, atoms: int, compute_flags: ComputeFlags) -> list[Operator]:
        """Copy the terms to the device, and return the operators that together evaluate them."""

    def load_state_energies(self, terms: SoftPairs | BondedSets) -> StateEnergies:
        """Copy terms that differ between states to the device, and return the function that sums them in float64."""

    def load_tiles(self, terms: TermSet, compute_flags: ComputeFlags) -> list[TileOperator]:
        """Copy the terms' pair passes to the device, and return the operators that together evaluate a tile of them."""


def open_backend(device: Device, precision: Precision) -> Backend:
    """Import and create the device's back end. The other is not imported: Numba is slow to load, and CuPy optional."""
    package = {"cpu": "cpu", "gpu": "cuda"}[device]
    return import_module(f"mdflow.backends.{package}.backend").Backend(precision)
