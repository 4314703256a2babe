"""Sums of a switching function over the pairs of two groups of points, or of one."""

from typing import NamedTuple

import numpy as np

from mdflow.backends.images import MAX_ROWS, images_to_try
from mdflow.backends.protocol import Backend, DeviceFrames
from mdflow.model.arrays import Array, Ints, Reals
from mdflow.model.exclusions import tabulate
from mdflow.model.sums import ComputeFlags, Sums
from mdflow.model.terms import Pairs, TermSet
from mdflow.physics.algebra import matmul
from mdflow.physics.geometry.box import has_no_box
from mdflow.physics.geometry.compaction import compacted
from mdflow.physics.observables.switching import Switching
from mdflow.physics.partition.summation import Summation

NO_SELVES: Ints = np.empty((0, 2), np.int32)


class CoordinationSum(NamedTuple):
    """The points are the first group's, and then the second's."""

    pairs: Pairs
    radius: float
    wanted: ComputeFlags

    def summation(self, name: str) -> Summation:
        return Summation(f"coordination.{name}", TermSet(pairs=(self.pairs,)), len(self.pairs.atoms), self.wanted)


def plan_count(
    switching: Switching,
    first: int,
    second: int,
    *,
    per_point: bool,
    selves: Ints = NO_SELVES,
    axes: Reals | None = None,
) -> CoordinationSum:
    """`first` and `second` are the groups' sizes. If `second` is 0, the pairs lie within the first.

    A row of `selves` is one atom's places in both groups. `axes` turns vectors, from the right, into the radii's axes.
    """
    total, (form, reach), stretch = first + second, switching.form(), switching.stretch
    # A lone point goes first although it is the smaller side: its partners then fill whole vectors and warps.
    turn = second if second == 1 or second > first > 1 else 0
    members = (selves + np.array([0, first]) + turn) % total
    pairs = Pairs(
        term=None,
        atoms=np.roll(np.arange(total, dtype=np.int32), turn),
        exclusions=tabulate(np, members.ravel(), members[:, ::-1].ravel(), total),
        cutoff=reach,
        potential=form,
        split=(turn or first) if second else 0,
        stretch=stretch if stretch is None or axes is None else axes @ stretch,
    )
    return CoordinationSum(pairs, switching.radius, ComputeFlags(forces=switching.gradient, per_atom=per_point))


def unsearchable_box(count: CoordinationSum, box: Reals) -> tuple[int, str] | None:
    """The first frame in whose box nearest images would take too long to find, and why."""
    slow = np.flatnonzero((images_to_try(box, count.pairs.cutoff).prod(axis=1) > MAX_ROWS) & ~has_no_box(box))
    cause = "has a box that is too flat and tilted to find the nearest images of distant pairs in"
    return (int(slow[0]), f"{cause}: {box[slow[0]].round(4).tolist()}") if len(slow) else None


class Counts(NamedTuple):
    """Float64. Those that are not wanted are None."""

    value: Array
    """(frame,)"""
    gradient: Array
    """(frame, point, xyz)"""
    per_point: Array
    """(frame, point): the sum over its partners."""


class CoordinationCounter:
    """What a count needs before and after its summation, on a device. Threads may share it."""

    def __init__(self, backend: Backend, count: CoordinationSum) -> None:
        self._backend, self._count, stretch = backend, count, count.pairs.stretch
        self._unstretch = None if stretch is None else backend.xp.asarray(stretch.T)

    def view(self, points: Array, box: Array, host_box: Reals) -> DeviceFrames:
        """The points may lie anywhere. A frame without a box has `box.NONE`."""
        pairs, radius, _ = self._count
        points, box, host_box = compacted(self._backend, points, box, host_box, pairs.cutoff, radius)
        return DeviceFrames(self._backend.wrap_and_cast(points, box), box, host_box)

    def counts(self, sums: Sums) -> Counts:
        _, radius, wanted = self._count
        gradient = sums.forces / -radius if wanted.forces else None
        if wanted.forces and self._unstretch is not None:
            gradient = matmul(gradient, self._unstretch)
        return Counts(sums.energy[:, 0], gradient, 2 * sums.atom_energy if wanted.per_atom else None)
