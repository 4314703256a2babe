"""How a pass that counts each pair once, at its nearest image, goes about a frame. Both back ends share this.

While the cutoff is under half the box, only the nearest image can be within it, and the grid's search serves.
Otherwise every pair is visited, a tile at a time. The lattice is a stack of *layers* along z, each made of *rows*
along x. Rounding finds the nearest image in a row, and only the few nearest rows of the few nearest layers are tried.
"""

import numpy as np

from mdflow.model.arrays import Ints, Reals

MAX_ROWS = 256
"""In all the layers together. An engine's own boxes need at most four, unless they are both flat and tilted."""
_ROUNDING = 1e-5


def images_to_try(box: Reals, cutoff: float) -> Ints:
    """(frame, 2): the layers, and the rows in each. Zeros where the search serves."""
    x, y, z = heights = box.diagonal(axis1=1, axis2=2).T
    # Tilts can take the nearest row's or layer's best image so much farther away, squared, than another's.
    along_row = x * x / 4 * (box[:, 1, 0] != 0)
    in_layer = (x * x + y * y) / 4 * box[:, 2, :2].any(axis=1)
    # Beyond the nearest k at a spacing of h, all are farther away by at least floor(k^2 / 4) h^2.
    excess = np.stack([in_layer / (z * z), along_row / (y * y)], axis=1) * (1 - _ROUNDING)
    counts = np.ceil(2 * np.sqrt(np.ceil(excess))).clip(1, MAX_ROWS + 1)
    searched = 2 * cutoff * (1 + _ROUNDING) < heights.min(axis=0)
    return np.array(np.where(searched[:, None], 0, counts), np.int32, order="C")
