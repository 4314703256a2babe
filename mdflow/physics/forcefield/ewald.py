"""Constants of smooth particle-mesh Ewald (Essmann et al., J. Chem. Phys. 103, 8577, 1995)."""

import math
from statistics import NormalDist

import numpy as np

from mdflow.model.arrays import Reals

_SPACINGS = {3: 0.06, 4: 0.14, 5: 0.25, 6: 0.29, 7: 0.34, 8: 0.37}
"""Alpha times the grid's spacing, for each order. With erfc(alpha cutoff) = 1e-5, the Coulomb energy is then good to
1e-5 in the hardest case measured: OPC water, whose charges are large, at a cutoff of 0.7 nm."""


def alpha_for(rtol: float, cutoff: float) -> float:
    """Solve erfc(alpha cutoff) = rtol."""
    return -NormalDist().inv_cdf(rtol / 2) / (math.sqrt(2) * cutoff)


def grid_for(box: Reals, alpha: float, order: int) -> tuple[int, int, int]:
    """The coarsest grid that is accurate enough, among those that FFTs are quick on."""
    from scipy.fft import next_fast_len

    least = np.maximum(np.linalg.norm(box, axis=1) * alpha / _SPACINGS[min(order, max(_SPACINGS))], 2 * order)
    a, b, c = (next_fast_len(math.ceil(points), real=True) for points in least)
    return a, b, c


def deconvolution(points: int, order: int) -> Reals:
    """Along one axis, the factor on each wave's squared amplitude that undoes the B-splines' smoothing."""
    knots = np.array([1.0])
    for degree in range(2, order):
        x = np.arange(1, degree + 1)
        knots = (x * np.append(knots, 0) + (degree + 1 - x) * np.append(0, knots)) / degree
    waves = np.exp(2j * np.pi * np.outer(np.arange(points), np.arange(order - 1)) / points)
    power = np.abs((waves * knots).sum(axis=1)) ** 2
    if order % 2 and not points % 2:
        # An odd order has no response at the highest wave, so GROMACS takes its neighbours'.
        power[points // 2] = power[points // 2 - 1]
    return 1 / power
