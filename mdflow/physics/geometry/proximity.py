"""Find the points near a set of others in one frame, on the host."""

import itertools

import numpy as np

from mdflow.model.arrays import Bools, Reals

_IMAGE_LAYERS = 2
"""The layers of images around a cell that hold every nearest image, for boxes as skewed as engines allow."""


def within_reach(points: Reals, references: Reals, box: Reals, reach: float) -> Bools:
    """Return whether each point is no further than `reach` from some reference, or from a periodic image of one.

    The points and the references have shape (point, xyz). `box` has the cell vectors as rows, or zeros for no box.
    Memory does not grow with the number of pairs within reach.
    """
    from scipy.spatial import KDTree

    if box.any():
        inverse = np.linalg.inv(box)
        points, fractions = points @ inverse % 1 @ box, references @ inverse % 1
        margins = reach * np.linalg.norm(inverse, axis=0)
        layers = np.ceil(margins).clip(0, _IMAGE_LAYERS).astype(int)
        images = (fractions + shift for shift in itertools.product(*(range(-count, count + 1) for count in layers)))
        references = (
            np.concatenate([image[(np.abs(image - 0.5) <= 0.5 + margins).all(axis=1)] for image in images]) @ box
        )
    distances, _ = KDTree(references).query(points, distance_upper_bound=reach * (1 + 1e-9) + 1e-9)
    return np.asarray(distances <= reach)
