"""`Sums` as kernels take them. An unwanted array has no entries, so that one compiled kernel serves every job."""

from typing import NamedTuple

import numpy as np

from mdflow.model.arrays import Reals
from mdflow.model.forms import TERMS
from mdflow.model.sums import Sums


class Totals(NamedTuple):
    energy: Reals
    term: int
    """The column of `energy` to add to."""
    virial: Reals
    forces: Reals


def totals(sums: Sums, term: str) -> Totals:
    nothing = np.empty((len(sums.energy), 0, 3))
    virial, forces = (nothing if array is None else array for array in (sums.virial, sums.forces))
    return Totals(sums.energy, TERMS.index(term), virial, forces)
