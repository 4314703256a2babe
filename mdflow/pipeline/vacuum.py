"""Prepare frames for a nonbonded method that is not periodic."""

import numpy as np

from mdflow.analyses.base import Batch, Fault
from mdflow.analyses.base.batch import GATHERED_INTO_CLASH
from mdflow.backends.protocol import Backend, DeviceFrames
from mdflow.model.arrays import Array
from mdflow.model.sums import Precision
from mdflow.physics.algebra import broadcast_frames
from mdflow.physics.geometry.box import coordinate_bounds, enclosing_box, fill_missing_boxes
from mdflow.physics.geometry.gathering import Gatherer, Gathering
from mdflow.pipeline.frame_checks import FrameChecker

_MARGIN = 1.0
"""The room around the atoms, in nm. Virtual sites may be rebuilt outside the atoms' bounds."""
_MAX_SOLVENT_ATOMS = 5
_MOVED = 1e-3
"""An atom that gathering moves by more than this many nm has gone to another image."""
_WIDE, _TOO_WIDE = 16.0, 256.0
"""The radii in nm beyond which a system gets a warning and a refusal, since float32 holds too few digits.

Within the first, positions are as precise as a mixed-precision engine has them in a box of 32 nm.
"""
_SPREAD = "has atoms over {:g} nm from its centre in a vacuum, which leaves float32 {}; use --precision double"
_APART_AND_FITTED = (
    "has been fitted, which rotates the atoms but not the box, and the molecule of the atom with index {atom} is "
    "broken or lies in another image than its neighbours, where that box cannot fetch it from. Use the trajectory from "
    "before the fit or, to take the molecules as the file has them, add --set input.use_box=false"
)


class Vacuum:
    """Gives each frame a box in which it meets none of its images. Threads may share it.

    With a `Gathering`, the frames of a periodic run first have their molecules mended and brought together.
    """

    def __init__(
        self, backend: Backend, cutoff: float, precision: Precision, gathering: Gathering | None, checker: FrameChecker
    ) -> None:
        self._backend, self._cutoff, self._precision, self._checker = backend, cutoff, precision, checker
        self._gather = gathering and Gatherer(backend, gathering)
        if gathering:
            trees = gathering.molecules.pieces.trees
            # Without solvent, a fit shows in few frames. The others would have their ions moved, so the job must stop.
            is_solute = (np.bincount(trees)[trees] > _MAX_SOLVENT_ATOMS) | checker.stripped
            self._solute_numbers = backend.xp.asarray((np.arange(len(trees)) + 1) * is_solute)

    def __call__(self, batch: Batch) -> DeviceFrames:
        backend, xp = self._backend, self._backend.xp
        positions = self._gathered(batch) if self._gather and batch.host_box.any() else batch.coordinates
        low, high = coordinate_bounds(backend, positions)
        corner, host_box = enclosing_box(low - _MARGIN, high + _MARGIN, self._cutoff)
        inside, box = positions - xp.asarray(corner), xp.asarray(host_box)
        if self._precision == "mixed":
            centres = xp.max(xp.mean(inside, axis=1), axis=1)
            batch.faults += [
                Fault(centres > _TOO_WIDE, _SPREAD.format(_TOO_WIDE, "too few digits")),
                Fault(centres > _WIDE, _SPREAD.format(_WIDE, "few digits for stiff bonds"), "wide-vacuum"),
            ]
        return DeviceFrames(backend.wrap_and_cast(inside, box), box, host_box)

    def _gathered(self, batch: Batch) -> Array:
        """Return the positions with their molecules mended and gathered.

        A fitted frame's box cannot be trusted. Such a frame stays as it is, and is refused if more than its solvent
        would have to move.
        """
        assert self._gather
        xp, given = self._backend.xp, batch.coordinates
        gathered = self._gather(given, xp.asarray(fill_missing_boxes(batch.host_box)))
        fitted = self._checker.fitted(given, batch.host_box)
        moved = xp.any(xp.abs(gathered - given) > _MOVED, axis=2)
        batch.gathered = xp.any(moved, axis=1) & ~fitted
        apart = xp.max(xp.astype(moved & fitted[:, None], xp.int64) * self._solute_numbers, axis=1)
        positions = xp.where(broadcast_frames(fitted, given), xp.astype(given, xp.float64), gathered)
        # A molecule that is bonded to its own images cannot be made whole.
        unmended = self._checker.bond_faults(positions, np.zeros_like(batch.host_box))
        batch.faults += [Fault(apart, GATHERED_INTO_CLASH if self._checker.stripped else _APART_AND_FITTED), *unmended]
        return positions
