"""The atom selections of a job, whose trajectory may hold only some of the topology's atoms."""

import numpy as np

from mdflow.io.selection import Selector
from mdflow.model.arrays import Ints
from mdflow.model.errors import InputError, error_context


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

    def __call__(self, key: str, selection: str) -> Ints:
        """Return the selected atoms as indices into `present`. Messages name the workflow's `key`."""
        with error_context(f"{self._origin}: '{key}'"):
            atoms = self._selector(selection)
            indices = np.searchsorted(self.present, atoms).astype(np.int32)
            if (missing := self.present.take(indices, mode="clip") != atoms).any():
                raise InputError(
                    f"the selection {selection!r} has {missing.sum():,} atoms that 'input.trajectory_atoms' leaves out "
                    f"of the trajectory, the first with index {atoms[missing][0]}"
                )
        self.summary.append(f"{key} = {selection!r}: {len(atoms)}")
        return indices
