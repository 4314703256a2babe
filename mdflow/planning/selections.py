"""The atom selections of a job, whose trajectory may hold only some of the topology's atoms."""

from collections.abc import Callable
from functools import partial

import numpy as np

from mdflow.io.selection import Selector, Snapshot
from mdflow.model.arrays import Ints
from mdflow.model.errors import InputError, error_context
from mdflow.model.frames import MAX_COORDINATE, FrameIndex, Frames
from mdflow.model.system import System
from mdflow.model.warnings import Warn
from mdflow.physics.geometry.box import check_boxes, fill_missing_boxes, periodic_box


class Selections:
    """A callable that evaluates selections on the whole topology, and numbers their atoms as the job's frames do."""

    def __init__(self, origin: str, selector: Selector, atoms: int, trajectory_atoms: str | None) -> None:
        self._origin, self._selector = origin, selector
        self.summary: list[str] = []
        """A line of text for each selection that has been made, with its number of atoms."""
        self.present: Ints = np.arange(atoms, dtype=np.int32)
        """The indices in the topology of the atoms that the trajectory holds, in ascending order."""
        self.file_atoms = atoms
        """The number of atoms in a frame of the file, counting any repeats."""
        self.file_order: Ints | None = None
        """The index in the file of each atom of `present`, or None if the file has just those atoms in that order."""
        if trajectory_atoms is not None:
            # `gmx trjconv -n` writes an index group in its own order, with any repeats.
            with error_context(f"{origin}: 'input.trajectory_atoms'"):
                written = selector(trajectory_atoms, as_listed=True)
            self.present, indices = np.unique(written, return_index=True)
            self.file_atoms = len(written)
            self.file_order = None if np.array_equal(written, self.present) else indices
            self.summary.append(f"input.trajectory_atoms = {trajectory_atoms!r}: {len(written)}")
        self.stripped = len(self.present) < atoms
        """Whether the trajectory lacks some of the topology's atoms."""
        self._snapshot: Callable[[], Snapshot] | None = None
        self._note: Callable[[str], None] = lambda _: None

    def use_first_frame(self, system: System, frames: FrameIndex, first_frame: Frames, warn: Warn) -> None:
        """Take geometric selections on the job's first frame from now on, and record a warning for each."""
        location = frames.locations[0]
        where = f"frame {location['frame']} of {frames.files[location['file']].name}"
        unit = "the simulation's unit" if system.reduced_units else "angstroms"
        self._snapshot = partial(_snapshot, system, self.present, frames, first_frame)
        self._note = lambda selection: warn(
            "first-frame-selection",
            f"{selection} is taken once, on the job's first frame ({where}) and with distances in {unit}; "
            "the same atoms are used in every frame",
        )

    def __call__(self, key: str, selection: str) -> Ints:
        """Return the selected atoms as indices into `present`. Messages name the workflow's `key`."""
        is_geometric = False

        def snapshot() -> Snapshot:
            nonlocal is_geometric
            assert self._snapshot, "`use_first_frame` comes before any selection."
            is_geometric = True
            return self._snapshot()

        with error_context(f"{self._origin}: '{key}'"):
            atoms = self._selector(selection, snapshot=snapshot)
            indices = np.searchsorted(self.present, atoms).astype(np.int32)
            if (missing := self.present.take(indices, mode="clip") != atoms).any():
                raise InputError(
                    f"the selection {selection!r} has {missing.sum():,} atoms that 'input.trajectory_atoms' leaves out "
                    f"of the trajectory, the first with index {atoms[missing][0]}"
                )
        if is_geometric:
            self._note(f"{key} = {selection!r}")
        self.summary.append(f"{key} = {selection!r}: {len(atoms)}" + (" in the first frame" if is_geometric else ""))
        return indices


def _snapshot(system: System, present: Ints, frames: FrameIndex, first_frame: Frames) -> Snapshot:
    """Return the checked first frame, with a box that has images only along the axes that the run took as periodic."""
    if not (np.abs(first_frame.positions) < MAX_COORDINATE).all():
        raise InputError(f"{frames.describe(0)} has a position that is not finite, or absurd")
    if system.periodicity == "screw":
        raise InputError("a geometric selection cannot be taken with pbc = screw")
    box = periodic_box(None, first_frame.positions, first_frame.box, system.periodicity)
    check_boxes(frames, fill_missing_boxes(box, np.eye(3)), 0.0)
    return Snapshot(present, first_frame.positions[0], box[0])
