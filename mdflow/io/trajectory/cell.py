"""Conversion of the cell lengths and angles in DCD and NetCDF files to box vectors."""

import numpy as np
from numpy.typing import NDArray

from mdflow.io.trajectory.binary import BadFrame
from mdflow.model.arrays import Reals
from mdflow.model.frames import MAX_COORDINATE

_RIGHT_ANGLE_COSINE = 2e-7
"""The cosine below which an angle counts as 90 degrees, which float32 holds in steps of 1.3e-7 radians."""


def cosines_of(degrees: Reals) -> Reals:
    """Return the cosines of cell angles, with NaN for an angle that is not between 0 and 180 degrees."""
    return np.cos(np.radians(np.where((degrees > 0) & (degrees < 180), degrees, np.nan)))


def boxes(lengths: Reals, cosines: Reals, locations: NDArray[np.void]) -> Reals:
    """Return lower-triangular boxes with shape (frame, cell, xyz), in nm. Raise `BadFrame` for an impossible cell.

    Each row of `lengths` is a, b and c in nm, and each row of `cosines` is for alpha, beta and gamma. Three zero
    lengths give a box of zeros, which means no box.
    """
    alpha, beta, gamma = np.where(
        (np.abs(cosines) < _RIGHT_ANGLE_COSINE) | ~lengths.any(axis=1, keepdims=True), 0, cosines
    ).T
    box = np.zeros((len(lengths), 3, 3))
    box[:, 0, 0], box[:, 1, 0], box[:, 2, 0] = 1, gamma, beta
    box[:, 1, 1] = np.sqrt(1 - gamma**2)
    box[:, 2, 1] = (alpha - beta * gamma) / box[:, 1, 1]
    box[:, 2, 2] = np.sqrt(1 - beta**2 - box[:, 2, 1] ** 2)
    valid = np.isfinite(box).all(axis=(1, 2)) & ((lengths >= 0) & (lengths < MAX_COORDINATE)).all(axis=1)
    if not valid.all():
        raise BadFrame(locations["frame"][valid.argmin()], "is damaged: no cell has its lengths and angles")
    return box * lengths[:, :, None]
