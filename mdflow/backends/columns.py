"""The grid of the pair search, which both back ends share.

Atoms are wrapped into the brick whose edges are the box's diagonal. The brick is cut into columns along z, and those
into thin cells. Cells are numbered along a snake that runs up one column and down the next, so any few consecutive
atoms, a *cluster*, lie close together.
"""

import numpy as np

from mdflow.model.arrays import Ints, Reals

CLUSTER = 8
_CELLS_TO_A_WIDTH = 4
_WIDEST = 0.6
"""In cutoffs. Keeps columns narrow where the atoms fill only part of the box."""
_MAX_CELLS_AN_ATOM = 4


def most_cells(atoms: int) -> int:
    return _MAX_CELLS_AN_ATOM * atoms


def grid_shapes(box: Reals, atoms: int, cutoff: float) -> Ints:
    """(frame, xyz) cells. A frame's grid follows from its own box, so its sums do not depend on its batch."""
    edges = box.diagonal(axis1=1, axis2=2)
    cube = np.cbrt(edges[:, 0] * edges[:, 1] * edges[:, 2] / atoms)
    narrowest = cube * np.cbrt(_CELLS_TO_A_WIDTH / _MAX_CELLS_AN_ATOM)
    width = np.maximum(np.minimum(cube * np.cbrt(CLUSTER), _WIDEST * cutoff), narrowest)
    shapes = np.empty((len(box), 3), np.int32)
    room = np.full(len(box), most_cells(atoms))
    for axis, cells in enumerate((1, 1, _CELLS_TO_A_WIDTH)):
        shapes[:, axis] = np.clip(cells * edges[:, axis] / width, 1, room)
        room //= shapes[:, axis]
    return shapes
