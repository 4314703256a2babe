"""Constants of smooth particle-mesh Ewald (Essmann et al., J. Chem. Phys. 103, 8577, 1995)."""

import math
from statistics import NormalDist

import numpy as np

from mdflow.model.arrays import Reals

_MAX_SPACINGS = {3: 0.06, 4: 0.14, 5: 0.25, 6: 0.29, 7: 0.34, 8: 0.37}
"""The largest grid spacing times alpha, for each B-spline order.

With erfc(alpha cutoff) = 1e-5, the Coulomb energy is then good to 1e-5 in the hardest case measured: OPC water, whose
charges are large, at a cutoff of 0.7 nm.
"""
_ALIASES = 50
"""The number of a wave's aliases, on each side, that Amber's influence function takes into account."""


def alpha_for(rtol: float, cutoff: float) -> float:
    """Return the Ewald splitting parameter alpha, in 1/nm, for which erfc(alpha cutoff) = rtol."""
    return -NormalDist().inv_cdf(rtol / 2) / (math.sqrt(2) * cutoff)


def grid_for(box: Reals, alpha: float, order: int) -> tuple[int, int, int]:
    """Return the coarsest PME grid for one (3, 3) box that is accurate enough and has sizes on which FFTs are fast."""
    from scipy.fft import next_fast_len

    min_points = np.maximum(
        np.linalg.norm(box, axis=1) * alpha / _MAX_SPACINGS[min(order, max(_MAX_SPACINGS))], 2 * order
    )
    a, b, c = (next_fast_len(math.ceil(points), real=True) for points in min_points)
    return a, b, c


def deconvolution(points: int, order: int, *, optimal: bool = False) -> Reals:
    """Return the factor on each wave's squared amplitude that undoes the B-splines' smoothing along one axis.

    With `optimal`, it includes Amber's factor, which makes the splines' error least in the sense of least squares.
    """
    knots = np.array([1.0])
    for degree in range(2, order):
        x = np.arange(1, degree + 1)
        knots = (x * np.append(knots, 0) + (degree + 1 - x) * np.append(0, knots)) / degree
    waves = np.exp(2j * np.pi * np.outer(np.arange(points), np.arange(order - 1)) / points)
    power = np.abs((waves * knots).sum(axis=1)) ** 2
    if order % 2 and not points % 2:
        # An odd order has no response at the highest wave, so take that of the neighbouring waves, as GROMACS does.
        power[points // 2] = power[points // 2 - 1]
    return (_least_squares_factor(points, order) ** 2 if optimal else 1) / power


def _least_squares_factor(points: int, order: int) -> Reals:
    """Return, for each wave, the sum of its aliases' amplitudes divided by the sum of their squares."""
    frequency = np.fft.fftfreq(points)[1:, None]
    aliases = (frequency / (frequency + np.arange(-_ALIASES, _ALIASES + 1))) ** order
    return np.append(1.0, aliases.sum(axis=1) / (aliases**2).sum(axis=1))
