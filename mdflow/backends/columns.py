"""The grid of the pair search, which both back ends share.

Atoms are wrapped into the *brick*, the rectangular cell whose edges are the diagonal of the box matrix. The brick is
cut into columns along z, and the columns into thin cells. Cells are numbered along a snake that runs up one column and
down the next, so any few consecutive atoms, a *cluster*, lie close together.
"""

import numpy as np

from mdflow.model.arrays import Ints, Reals

CLUSTER = 8
"""The number of atoms in a cluster."""
_CELLS_PER_WIDTH = 4
"""A cell's width divided by its height."""
_MAX_WIDTH = 0.6
"""The greatest width of a column, in cutoffs. It keeps columns narrow where the atoms fill only part of the box."""
_MAX_CELLS_PER_ATOM = 4


def grid_shapes(box: Reals, atoms: int, cutoff: float, cluster: int = CLUSTER) -> Ints:
    """Return the number of cells along each axis, with shape (frame, xyz).

    A frame's grid follows from its own box, so its sums do not depend on its batch.
    """
    edges = box.diagonal(axis1=1, axis2=2)
    spacing = np.cbrt(edges[:, 0] * edges[:, 1] * edges[:, 2] / atoms)
    min_width = spacing * np.cbrt(_CELLS_PER_WIDTH / _MAX_CELLS_PER_ATOM)
    width = np.maximum(np.minimum(spacing * np.cbrt(cluster), _MAX_WIDTH * cutoff), min_width)
    shapes = np.empty((len(box), 3), np.int32)
    cells_left = np.full(len(box), _MAX_CELLS_PER_ATOM * atoms)
    for axis, cells in enumerate((1, 1, _CELLS_PER_WIDTH)):
        shapes[:, axis] = np.clip(cells * edges[:, axis] / width, 1, cells_left)
        cells_left //= shapes[:, axis]
    return shapes
