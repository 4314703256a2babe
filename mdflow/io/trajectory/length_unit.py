"""Finding the unit of length of a trajectory that states none, from the lengths of the topology's bonds."""

import numpy as np

from mdflow.io.units import ANGSTROM
from mdflow.model.arrays import Reals
from mdflow.model.frames import TrajectoryOptions

_TOLERANCE = 0.15
"""The fraction by which the median bond may miss its rest length. The nearest other unit, the bohr, is 89% off."""


@np.errstate(all="ignore")
def unit_from_bonds(positions: Reals, options: TrajectoryOptions) -> float | None:
    """Return a frame's unit of length in nm, if its bonds show it to be the angstrom or the nanometre, or else None.

    A topology in reduced units takes the numbers as they are. The median ignores the bonds that a face of the box cuts.
    """
    if options.reduced_units:
        return 1.0
    if not options.known_bonds:
        return None
    first, second, lengths = map(np.array, zip(*options.known_bonds, strict=True))
    ratio = np.median(np.linalg.norm(positions[first] - positions[second], axis=1) / lengths)
    return next((unit for unit in (ANGSTROM, 1.0) if abs(ratio * unit - 1) < _TOLERANCE), None)
