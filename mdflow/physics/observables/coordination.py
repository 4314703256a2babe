"""Coordination numbers: sums of a switching function over the pairs between two groups of points, or within one."""

from typing import NamedTuple

import numpy as np

from mdflow.backends.images import MAX_ROWS, images_to_try
from mdflow.backends.protocol import Backend, DeviceFrames
from mdflow.model.arrays import Array, Ints, Reals
from mdflow.model.exclusions import tabulate_exclusions
from mdflow.model.sums import ComputeFlags, Sums
from mdflow.model.terms import Pairs, TermSet
from mdflow.physics.algebra import matmul
from mdflow.physics.geometry.box import has_no_box
from mdflow.physics.geometry.compaction import compact_frames
from mdflow.physics.observables.switching import Switching
from mdflow.physics.partition.summation import Summation

NO_COMMON_ATOMS: Ints = np.empty((0, 2), np.int32)
"""The value of `common_atoms` in `plan_coordination` for groups that have no atom in common."""


class CoordinationSum(NamedTuple):
    """The plan of one coordination number. Its points are those of the first group, followed by the second's."""

    pairs: Pairs
    radius: float
    """The switching radius r0, or the largest of the three."""
    compute_flags: ComputeFlags

    def summation(self, name: str) -> Summation:
        """Return the summation that evaluates this plan, under a name that sets it apart from others."""
        return Summation(
            f"coordination.{name}", TermSet(pairs=(self.pairs,)), len(self.pairs.atoms), self.compute_flags
        )


def plan_coordination(
    switching: Switching,
    first: int,
    second: int,
    *,
    per_point: bool,
    common_atoms: Ints = NO_COMMON_ATOMS,
    axes: Reals | None = None,
) -> CoordinationSum:
    """Plan the coordination number of two groups of `first` and `second` points.

    If `second` is 0, the pairs lie within the first group. Each row of `common_atoms` holds the two indices of an
    atom that is in both groups, and is not paired with itself. `axes` rotates vectors, from the right, into the axes
    that the three radii refer to.
    """
    total = first + second
    form, reach = switching.form()
    stretch = switching.stretch
    # Roll the points so that the larger group is the first side. A lone point goes first although it is the smaller
    # side: its partners then fill whole SIMD vectors and warps.
    roll = second if second == 1 or second > first > 1 else 0
    members = (common_atoms + np.array([0, first]) + roll) % total
    pairs = Pairs(
        term=None,
        atoms=np.roll(np.arange(total, dtype=np.int32), roll),
        exclusions=tabulate_exclusions(np, members.ravel(), members[:, ::-1].ravel(), total),
        cutoff=reach,
        potential=form,
        split=(roll or first) if second else 0,
        stretch=stretch if stretch is None or axes is None else axes @ stretch,
    )
    return CoordinationSum(pairs, switching.radius, ComputeFlags(forces=switching.gradient, per_atom=per_point))


def find_unsearchable_box(plan: CoordinationSum, box: Reals) -> tuple[int, str] | None:
    """Return the first frame in whose box nearest images would take too long to find, and the reason, or None."""
    slow = np.flatnonzero((images_to_try(box, plan.pairs.cutoff).prod(axis=1) > MAX_ROWS) & ~has_no_box(box))
    cause = "has a box that is too flat and tilted to find the nearest images of distant pairs in"
    return (int(slow[0]), f"{cause}: {box[slow[0]].round(4).tolist()}") if len(slow) else None


class Counts(NamedTuple):
    """The float64 results of a coordination number. Those that are not wanted are None."""

    value: Array
    """The sum over all pairs, with shape (frame,)."""
    gradient: Array
    """The gradient of `value` with respect to each point, with shape (frame, point, xyz)."""
    per_point: Array
    """The sum over each point's partners, with shape (frame, point)."""


class CoordinationCounter:
    """The steps before and after a coordination number's summation, on a device. Threads may share an instance."""

    def __init__(self, backend: Backend, plan: CoordinationSum) -> None:
        self._backend, self._plan = backend, plan
        stretch = plan.pairs.stretch
        self._stretch_transposed = None if stretch is None else backend.xp.asarray(stretch.T)

    def view(self, points: Array, box: Array, host_box: Reals) -> DeviceFrames:
        """Return the frames for the summation: compacted, near their box, and in working precision.

        The points may lie anywhere. A frame without a box must have `NO_BOX`.
        """
        pairs, radius, _ = self._plan
        points, box, host_box = compact_frames(self._backend, points, box, host_box, pairs.cutoff, radius)
        return DeviceFrames(self._backend.wrap_and_cast(points, box), box, host_box)

    def counts(self, sums: Sums) -> Counts:
        """Convert the summation's energy, forces and per-atom shares to `Counts`."""
        _, radius, compute_flags = self._plan
        gradient = sums.forces / -radius if compute_flags.forces else None
        if compute_flags.forces and self._stretch_transposed is not None:
            gradient = matmul(gradient, self._stretch_transposed)
        return Counts(sums.energy[:, 0], gradient, 2 * sums.atom_energy if compute_flags.per_atom else None)
