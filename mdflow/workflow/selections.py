"""A job's selections. They refer to the whole topology, and give places among the atoms that the trajectory holds."""

from collections.abc import Callable

import numpy as np

from mdflow.model.arrays import Ints
from mdflow.model.errors import InputError, blaming


class Selections:
    def __init__(self, origin: str, selector: Callable[[str], Ints], atoms: int, trajectory_atoms: str | None) -> None:
        self._origin, self._selector = origin, selector
        self.listed: list[str] = []
        """A line for each selection that has been made."""
        self.present: Ints = np.arange(atoms, dtype=np.int32)
        """The trajectory's atoms, in the topology's numbering."""
        if trajectory_atoms is not None:
            self.present = self("input.trajectory_atoms", trajectory_atoms)
        self.stripped = len(self.present) < atoms

    def __call__(self, key: str, selection: str) -> Ints:
        with blaming(f"{self._origin}: '{key}'"):
            atoms = self._selector(selection)
            places = np.searchsorted(self.present, atoms).astype(np.int32)
            if (missing := self.present.take(places, mode="clip") != atoms).any():
                raise InputError(
                    f"the selection {selection!r} has {missing.sum():,} atoms that 'input.trajectory_atoms' leaves out "
                    f"of the trajectory, the first with index {atoms[missing][0]}"
                )
        self.listed.append(f"{key} = {selection!r}: {len(atoms)}")
        return places
