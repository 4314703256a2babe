"""Boxes from the lengths and angles that DCD and NetCDF files hold."""

import numpy as np
from numpy.typing import NDArray

from mdflow.io.trajectory.binary import BadFrame
from mdflow.model.arrays import Reals
from mdflow.model.frames import MAX_COORDINATE

_RIGHT = 2e-7
"""A smaller cosine is a right angle's: float32 holds 90 degrees in steps of 1.3e-7 radians."""


def cosines_of(degrees: Reals) -> Reals:
    """NaN for what is no angle of a cell."""
    return np.cos(np.radians(np.where((degrees > 0) & (degrees < 180), degrees, np.nan)))


def boxes(lengths: Reals, cosines: Reals, locations: NDArray[np.void]) -> Reals:
    """From rows of a, b, c in nm, and of the cosines of alpha, beta, gamma. Lengths of zero are no box."""
    alpha, beta, gamma = np.where((np.abs(cosines) < _RIGHT) | ~lengths.any(axis=1, keepdims=True), 0, cosines).T
    box = np.zeros((len(lengths), 3, 3))
    box[:, 0, 0], box[:, 1, 0], box[:, 2, 0] = 1, gamma, beta
    box[:, 1, 1] = np.sqrt(1 - gamma**2)
    box[:, 2, 1] = (alpha - beta * gamma) / box[:, 1, 1]
    box[:, 2, 2] = np.sqrt(1 - beta**2 - box[:, 2, 1] ** 2)
    sound = np.isfinite(box).all(axis=(1, 2)) & ((lengths >= 0) & (lengths < MAX_COORDINATE)).all(axis=1)
    if not sound.all():
        raise BadFrame(locations["frame"][sound.argmin()], "is damaged: no cell has its lengths and angles")
    return box * lengths[:, :, None]
