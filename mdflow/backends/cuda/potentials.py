"""The conversion of a pair potential to the struct that the pair kernel takes."""

from typing import Any, NamedTuple

import cupy
import numpy as np

from mdflow.backends.cuda.launch import struct
from mdflow.model.arrays import Array, Reals
from mdflow.model.histogram import DistanceBins
from mdflow.model.terms import (
    CharmmForceSwitch,
    CharmmSwitch,
    Coulomb,
    EwaldModifier,
    LennardJones,
    PolynomialModifier,
    RationalFunction,
    ShiftedCoulomb,
    StepFunction,
)

_PIECES = 64
"""The number of cubics in `PiecewiseCoulomb`.

They are as close to Ewald's screening as float32 can hold it, and take 8 kB of a block's shared memory.
"""
_PIECEWISE_LENGTHS = range(5, 16)
"""The lengths of polynomial that are replaced by cubics.

A shorter polynomial is cheaper as it is. A longer one, from an Ewald tolerance below 1e-6, needs more pieces.
"""


class KernelPotential(NamedTuple):
    """An instance of one of the structs in potentials.cuh and switches.cuh, with its atoms' charges or types."""

    name: str
    """The struct's C++ type, with its template arguments."""
    fields: Any
    tables: tuple[Array, ...] = ()
    """The device arrays to which the fields point, held here to keep them alive."""
    charges: Array = None
    types: Array = None


def kernel_potential(
    potential: Coulomb | ShiftedCoulomb | LennardJones | StepFunction | RationalFunction | DistanceBins,
    cutoff: float,
    real: type[np.floating],
) -> KernelPotential:
    """Choose the struct for a potential, and fill in its fields."""
    match potential:
        case Coulomb(charges, polynomials):
            return _screened_coulomb(polynomials, cutoff, real)._replace(charges=charges)
        case ShiftedCoulomb(charges):
            return KernelPotential("ShiftedCoulomb", struct(real(1 / cutoff**2)), (), charges)
        case LennardJones(types, table, EwaldModifier(shifts, polynomials)):
            screening = _screened_coulomb(polynomials, cutoff, real, table=1)
            pair_shifts = table[..., 1] * shifts[1] - table[..., 0] * shifts[0]
            table = cupy.asarray(np.dstack([table, pair_shifts]), real, "C")
            fields, tables = struct(_type_table(table), screening.fields), (table, *screening.tables)
            return KernelPotential(f"EwaldLennardJones<{screening.name}>", fields, tables, types=types)
        case LennardJones(types, table, PolynomialModifier(switch, fade, corrections)) if corrections[:, :2].any():
            assert not fade, "No engine has both switches at once."
            # The factors below are those of `SwitchedCoefficients` and `doubled_shift6` in potentials.cuh.
            combined = table[..., 1:] * corrections[1, :2] - table[..., :1] * corrections[0, :2]
            table = cupy.asarray(np.dstack([table, combined]) * (6, 12, 3, 4), real, "C")
            fields = struct(_type_table(table), np.array([switch, *corrections[:, 2] * (2, 1)], real))
            return KernelPotential("ForceSwitchedLennardJones", fields, (table,), types=types)
        case LennardJones(types, table, modifier):
            assert not isinstance(modifier, EwaldModifier)
            table, (name, constants) = cupy.asarray(table, real, "C"), _kernel_modifier(modifier)
            fields = struct(_type_table(table), constants.astype(real))
            return KernelPotential(f"LennardJones<{name}>", fields, (table,), types=types)
        case RationalFunction(common, low, excess, rising, r0, d0, offset, gain):
            template = f"{common}, {low}, {excess}, {int(rising)}, {int(d0 > 0)}"
            return KernelPotential(f"RationalFunction<{template}>", struct(np.array([r0, d0, offset, gain], real)))
        case DistanceBins(count, labels):
            return KernelPotential("DistanceBins", struct(real(count / cutoff), count), types=labels)
        case StepFunction():
            return KernelPotential("StepFunction", struct(np.uint8(0)))  # An empty struct takes a byte.


def _type_table(table: Array) -> Any:
    """Return the `TypeTable` of potentials.cuh for an array on the GPU, with shape (type, type, coefficient)."""
    return struct(table, len(table))


def _screened_coulomb(polynomials: Reals, cutoff: float, real: type[np.floating], table: int = 0) -> KernelPotential:
    """Return the faster of the two Coulomb structs for these polynomials. `table` is `PiecewiseCoulomb`'s TABLE."""
    if real is np.float32 and polynomials.shape[1] in _PIECEWISE_LENGTHS:
        # Half a piece is to spare, since the kernel rounds a little before it cuts off.
        density = (_PIECES - 0.5) / cutoff**2
        cubics = cupy.asarray(_cubics(polynomials, cutoff, density), real, "C")
        return KernelPotential(f"PiecewiseCoulomb<{_PIECES}, {table}>", struct(cubics, real(density)), (cubics,))
    return KernelPotential(f"Coulomb<{polynomials.shape[1]}>", struct(real(2 / cutoff**2), polynomials.astype(real)))


def _kernel_modifier(modifier: PolynomialModifier | CharmmSwitch | CharmmForceSwitch) -> tuple[str, Reals]:
    """Return the C++ type of a modifier's struct in lennard_jones.cuh, and the values of its fields."""
    if not isinstance(modifier, PolynomialModifier):
        return type(modifier).__name__, np.array(modifier)
    fields = np.append([modifier.switch, modifier.fade], modifier.corrections)
    return f"PolynomialModifier<{int(modifier.fade != 0)}>", fields


def _cubics(polynomials: Reals, cutoff: float, density: float) -> Reals:
    """Return the coefficients of the cubics in r^2, with shape (piece, power), highest power first.

    A cubic's slope meets Q at three Chebyshev points, and its mean at two Gauss points is that of 2 P. Each coefficient
    makes up for the rounding of the higher ones.
    """
    p, q = polynomials
    middles, half = (np.arange(_PIECES)[:, None] + 0.5) / density, 0.5 / density
    chebyshev = middles + half * np.polynomial.chebyshev.chebpts1(3)
    gauss = middles + half * np.array([-1, 1]) / 3**0.5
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
