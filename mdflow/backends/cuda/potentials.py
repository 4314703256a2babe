"""A pass's potential as its kernel takes it."""

from functools import lru_cache
from typing import Any, NamedTuple

import cupy
import numpy as np

from mdflow.backends.cuda.launch import struct
from mdflow.model.arrays import Array, Reals
from mdflow.model.terms import Coulomb, LennardJones, RationalFunction, ShiftedCoulomb, StepFunction

_PIECES = 64
"""They are as close to Ewald's screening as float32 can hold it, and take 8 kB of a block's shared memory."""
_COEFFICIENTS_TO_CUT = range(5, 16)
"""A shorter polynomial is cheaper as it is. A longer one, from an Ewald tolerance below 1e-6, needs more pieces."""


class Form(NamedTuple):
    """One of the structs in potentials.cuh and switches.cuh."""

    name: str
    fields: Any
    tables: tuple[Array, ...] = ()
    """On the GPU. The fields point to them."""
    charges: Array = None
    types: Array = None


def form_of(
    potential: Coulomb | ShiftedCoulomb | LennardJones | StepFunction | RationalFunction,
    cutoff: float,
    real: type[np.floating],
) -> Form:
    match potential:
        case Coulomb(charges, polynomials) if real is np.float32 and polynomials.shape[1] in _COEFFICIENTS_TO_CUT:
            # Half a piece is to spare, since the kernel rounds a little before it cuts off.
            density = (_PIECES - 0.5) / cutoff**2
            p, q = map(tuple, polynomials)
            cubics = cupy.asarray(_cubics(p, q, cutoff, density), real, "C")
            return Form(f"PiecewiseCoulomb<{_PIECES}>", struct(cubics, real(density)), (cubics,), charges)
        case Coulomb(charges, polynomials):
            fields = struct(real(2 / cutoff**2), polynomials.astype(real))
            return Form(f"Coulomb<{polynomials.shape[1]}>", fields, (), charges)
        case ShiftedCoulomb(charges):
            return Form("ShiftedCoulomb", struct(real(1 / cutoff**2)), (), charges)
        case LennardJones(types, table, switch, fade, corrections):
            table, switches = cupy.asarray(table, real, "C"), f"{int(corrections[:, :2].any())}, {int(fade != 0)}"
            fields = struct(table, table.strides[0], real(switch), real(fade), corrections.astype(real))
            return Form(f"LennardJones<{switches}>", fields, (table,), types=types)
        case RationalFunction(common, low, excess, rising, r0, d0, offset, gain):
            template = f"{common}, {low}, {excess}, {int(rising)}, {int(d0 > 0)}"
            return Form(f"RationalFunction<{template}>", struct(np.array([r0, d0, offset, gain], real)))
        case StepFunction():
            return Form("StepFunction", struct(np.uint8(0)))  # An empty struct takes a byte.


@lru_cache  # Tiles load their passes anew for each frame.
def _cubics(p: tuple[float, ...], q: tuple[float, ...], cutoff: float, density: float) -> Reals:
    """(piece, power) of r^2. A cubic's slope meets Q at three Chebyshev points, and its mean at two Gauss points is
    that of 2 P. Each coefficient makes up for the rounding of the higher ones."""
    middles, half = (np.arange(_PIECES)[:, None] + 0.5) / density, 0.5 / density
    chebyshev, gauss = middles + half * np.polynomial.chebyshev.chebpts1(3), middles + half * np.array([-1, 1]) / 3**0.5
    potential = np.polyval(p, 2 * gauss / cutoff**2 - 1)
    slope = np.polyval(q, 2 * chebyshev / cutoff**2 - 1)
    cubics = np.zeros((_PIECES, 4))
    for column, power in enumerate((3, 2, 1)):
        powers = np.arange(power, 0, -1)
        basis = powers * chebyshev[..., None] ** (powers - 1)
        cubics[:, column] = (np.linalg.pinv(basis, 0) @ slope[..., None])[:, 0, 0].astype(np.float32)
        slope = slope - cubics[:, column, None] * basis[..., 0]
    cubics[:, 3] = (2 * potential - np.polyval(cubics.T[..., None], gauss)).mean(axis=1)
    return cubics
