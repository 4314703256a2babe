"""The periodic images that both back ends try in a pass that counts each pair once, at its nearest image.

While the cutoff is under half the box, only the nearest image can be within it, and the grid's search serves.
Otherwise every pair is visited, without a search. The lattice is a stack of *layers* along z, each made of *rows*
along x. Rounding finds the nearest image in a row, and only the few nearest rows of the few nearest layers are tried.
"""

import numpy as np

from mdflow.model.arrays import Ints, Reals

MAX_ROWS = 256
"""The most rows that may be tried, in all the layers together.

An engine's own boxes need at most four, unless they are both flat and tilted.
"""
_ROUNDING = 1e-5


def images_to_try(box: Reals, cutoff: float) -> Ints:
    """Return how many layers to try and how many rows in each, with shape (frame, 2).

    Both are zero for a frame whose cutoff is short enough for the grid search.
    """
    x, y, z = heights = box.diagonal(axis1=1, axis2=2).T
    # With tilts, the best image in the nearest row or layer can have this much more squared distance than another's.
    along_row = x * x / 4 * (box[:, 1, 0] != 0)
    in_layer = (x * x + y * y) / 4 * box[:, 2, :2].any(axis=1)
    # Beyond the nearest k at a spacing of h, all are farther away by at least floor(k^2 / 4) h^2.
    excess = np.stack([in_layer / (z * z), along_row / (y * y)], axis=1) * (1 - _ROUNDING)
    counts = np.ceil(2 * np.sqrt(np.ceil(excess))).clip(1, MAX_ROWS + 1)
    searched = 2 * cutoff * (1 + _ROUNDING) < heights.min(axis=0)
    return np.array(np.where(searched[:, None], 0, counts), np.int32, order="C")
