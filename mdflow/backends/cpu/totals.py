"""`Sums` as kernels take them. An unwanted array has no entries, so that one compiled kernel serves every job."""

from typing import NamedTuple

import numpy as np

from mdflow.model.arrays import Reals
from mdflow.model.forms import TERMS
from mdflow.model.sums import Sums

UPPER = ((0, 0), (0, 1), (0, 2), (1, 1), (1, 2), (2, 2))
"""The entries that make up a symmetric virial."""


class Totals(NamedTuple):
    energy: Reals
    term: int
    """The column of `energy` to add to."""
    virial: Reals
    forces: Reals
    atom_energy: Reals
    atom_virial: Reals


def totals(sums: Sums, term: str) -> Totals:
    arrays = zip((sums.virial, sums.forces, sums.atom_energy, sums.atom_virial), ((3,), (3,), (), (3, 3)), strict=True)
    given = (np.empty((len(sums.energy), 0, *shape)) if array is None else array for array, shape in arrays)
    return Totals(sums.energy, TERMS.index(term), *given)
