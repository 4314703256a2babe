"""The bonded forms of `FORMS`, each as its energy and the energy's slope along its coordinate.

Numba cannot cache a function passed as an argument, so a form is chosen by its index in `NAMES`. The parameters `p` are
in the order that `FORMS` gives.
"""

import math

import numpy as np

from mdflow.backends.cpu.jit import inner
from mdflow.model.arrays import Reals

NAMES = (
    "harmonic_bond",
    "quartic_bond",
    "morse",
    "lennard_jones",
    "coulomb",
    "ewald_exclusion",
    "field_exclusion",
    "harmonic_angle",
    "cosine_angle",
    "restricted_angle",
    "periodic_dihedral",
    "harmonic_improper",
    "ryckaert_bellemans",
)
(
    HARMONIC_BOND,
    QUARTIC_BOND,
    MORSE,
    LENNARD_JONES,
    COULOMB,
    EWALD_EXCLUSION,
    FIELD_EXCLUSION,
    HARMONIC_ANGLE,
    COSINE_ANGLE,
    RESTRICTED_ANGLE,
    PERIODIC_DIHEDRAL,
    HARMONIC_IMPROPER,
    RYCKAERT_BELLEMANS,
) = range(len(NAMES))


@inner
def _spring(stretch: float, k: float, stretch_slope: float) -> tuple[float, float]:
    """Return k/2 stretch^2 and its slope, given the slope of the stretch along the coordinate."""
    return k * stretch * stretch / 2, k * stretch * stretch_slope


@inner
def _ewald_exclusion(r: float, qq: float, alpha: float) -> tuple[float, float]:
    x, peak = alpha * r, 2 * alpha / math.sqrt(math.pi)
    if x < 0.01:  # The closed form cancels, and is 0/0 where a site lies on its parent.
        x2 = x * x
        return (
            -qq * peak * (1 - x2 * (1 / 3 - x2 * (1 / 10 - x2 / 42))),
            qq * peak * alpha * x * (2 / 3 - x2 * (2 / 5 - x2 / 7)),
        )
    smooth = math.erf(x) / r
    return -qq * smooth, qq * (smooth - peak * math.exp(-x * x)) / r


@inner
def of_distance(form: int, r: float, p: Reals) -> tuple[float, float]:
    """Return U and dU/dr of a form of two atoms."""
    if form == HARMONIC_BOND:
        return _spring(r - p[0], p[1], 1.0)
    if form == QUARTIC_BOND:
        return _spring(r * r - p[0], p[1] / 2, 2 * r)
    if form == MORSE:
        rise = -math.expm1(-p[2] * (r - p[0]))
        return _spring(rise, 2 * p[1], p[2] * (1 - rise))
    if form == LENNARD_JONES:
        inverse6 = 1 / (r * r) ** 3
        return (p[1] * inverse6 - p[0]) * inverse6, (6 * p[0] - 12 * p[1] * inverse6) * inverse6 / r
    if form == COULOMB:
        return p[0] / r, -p[0] / (r * r)
    if r >= p[-1]:
        return 0.0, 0.0
    if form == EWALD_EXCLUSION:
        return _ewald_exclusion(r, p[0], p[1])
    return p[0] * (p[1] * r * r - p[2]), 2 * p[0] * p[1] * r


@inner
def of_angle(form: int, theta: float, p: Reals) -> tuple[float, float]:
    """Return U and dU/dtheta of a form of three atoms."""
    if form == HARMONIC_ANGLE:
        return _spring(theta - p[0], p[1], 1.0)
    cos, sin = math.cos(theta), math.sin(theta)
    if form == COSINE_ANGLE:
        return _spring(cos - p[0], p[1], -sin)
    return _spring((cos - p[0]) / sin, p[1], (p[0] * cos - 1) / (sin * sin))


@inner
def of_dihedral(form: int, phi: float, p: Reals) -> tuple[float, float]:
    """Return U and dU/dphi of a form of four atoms."""
    if form == PERIODIC_DIHEDRAL:
        phase = p[2] * phi - p[0]
        return p[1] * (1 + math.cos(phase)), -p[1] * p[2] * math.sin(phase)
    if form == HARMONIC_IMPROPER:
        return _spring(phi - p[0] - math.tau * np.rint((phi - p[0]) / math.tau), p[1], 1.0)
    x, energy, slope = -math.cos(phi), 0.0, 0.0
    for power in range(5, -1, -1):
        energy, slope = energy * x + p[power], slope * x + energy
    return energy, slope * math.sin(phi)
