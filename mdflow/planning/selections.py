"""A job's selections. They refer to the whole topology, and give places among the atoms that the trajectory holds."""

import numpy as np

from mdflow.io.selection import Selector
from mdflow.model.arrays import Ints
from mdflow.model.errors import InputError, error_context


class Selections:
    def __init__(self, origin: str, selector: Selector, atoms: int, trajectory_atoms: str | None) -> None:
        self._origin, self._selector = origin, selector
        self.listed: list[str] = []
        """A line for each selection that has been made."""
        self.present: Ints = np.arange(atoms, dtype=np.int32)
        """The trajectory's atoms, in the topology's numbering."""
        self.file_atoms = atoms
        self.file_order: Ints | None = None
        """Each present atom's place in the file, where that is not its place among them."""
        if trajectory_atoms is not None:
            # `gmx trjconv -n` writes an index group in its own order, with any repeats.
            with error_context(f"{origin}: 'input.trajectory_atoms'"):
                written = selector(trajectory_atoms, as_listed=True)
            self.present, places = np.unique(written, return_index=True)
            self.file_atoms, self.file_order = len(written), None if np.array_equal(written, self.present) else places
            self.listed.append(f"input.trajectory_atoms = {trajectory_atoms!r}: {len(written)}")
        self.stripped = len(self.present) < atoms

    def __call__(self, key: str, selection: str) -> Ints:
        with error_context(f"{self._origin}: '{key}'"):
            atoms = self._selector(selection)
            places = np.searchsorted(self.present, atoms).astype(np.int32)
            if (missing := self.present.take(places, mode="clip") != atoms).any():
                raise InputError(
                    f"the selection {selection!r} has {missing.sum():,} atoms that 'input.trajectory_atoms' leaves out "
                    f"of the trajectory, the first with index {atoms[missing][0]}"
                )
        self.listed.append(f"{key} = {selection!r}: {len(atoms)}")
        return places
