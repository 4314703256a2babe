"""What a pair is worth. Each function is a branch-free loop over one atom's neighbours, which LLVM vectorises.

Given the squared distances, it returns the energy, and leaves each pair's U in `first` and -U'/r in `scale`. Pairs not
within the cutoff count zero.
Constants are cast to the working precision, since a Python float would widen the whole loop.
"""

from typing import Any, NamedTuple

import numpy as np

from mdflow.backends.cpu import switches
from mdflow.backends.cpu.jit import inner
from mdflow.model.arrays import Ints, Reals
from mdflow.model.work import Coulomb, LennardJones, Pairs, Rational

_STRIDE = 7
"""Polynomials advance this many powers in a loop, so that one compiled kernel serves any degree."""


class Potential(NamedTuple):
    values: Reals
    """Each atom's charge or type."""
    constants: Reals
    """Coulomb's two polynomials, Lennard-Jones's corrections followed by `switch` and `fade`, or a `Rational`'s
    reals. Empty for a `Step`."""
    table: Reals
    """Empty but for Lennard-Jones."""
    exponents: Ints
    """Empty but for a `Rational`."""


class Scratch(NamedTuple):
    """One entry for each neighbour."""

    r2: Reals
    scale: Reals
    first: Reals
    second: Reals
    spare: Reals
    """Several rows."""


def flatten(pairs: Pairs, real: type[np.floating]) -> Potential:
    values: Any = np.zeros(len(pairs.atoms))
    table: Reals = np.empty((0, 0, 2))
    constants, exponents = np.empty((0, 0)), list[int]()
    match potential := pairs.potential:
        case Coulomb():
            padding = -potential.polynomials.shape[1] % _STRIDE
            values, constants = potential.charges, np.pad(potential.polynomials, ((0, 0), (padding, 0)))
        case LennardJones():
            values, table = potential.types, potential.table
            constants = np.vstack([potential.corrections, [potential.switch, potential.fade, 0]])
        case Rational():
            exponents = [potential.common, potential.low, potential.excess, potential.rising]
            constants = np.array([[potential.r0, potential.d0, potential.offset, potential.gain]])
    values, constants, table = (np.array(array, real, order="C") for array in (values, constants, table))
    return Potential(values, constants, table, np.array(exponents, np.int32))


@inner
def evaluate(potential: Potential, cutoff2: float, own: float, values: Reals, work: Scratch, count: int) -> float:
    _, constants, table, exponents = potential
    if table.size:
        return _lennard_jones(table[int(own)], constants, cutoff2, values, work, count)
    if exponents.size:
        return switches.rational(exponents, constants[0], cutoff2, work.r2, work.first, work.scale, work.spare, count)
    if constants.size:
        return _coulomb(own, constants, cutoff2, values, work, count)
    return switches.step(cutoff2, work.r2, work.first, count)


@inner
def _polynomial(coefficients: Reals, cutoff2: float, r2: Reals, out: Reals, count: int) -> None:
    real = r2.dtype.type
    one, stretch = real(1), real(2) / cutoff2
    for k in range(0, len(coefficients), _STRIDE):
        a, b, c, d, e, f, g = coefficients[k : k + _STRIDE]
        for j in range(count):
            t = r2[j] * stretch - one
            so_far = out[j] if k else real(0)
            out[j] = ((((((so_far * t + a) * t + b) * t + c) * t + d) * t + e) * t + f) * t + g


@inner
def _coulomb(own: float, polynomials: Reals, cutoff2: float, charges: Reals, work: Scratch, count: int) -> float:
    zero, one = work.r2.dtype.type(0), work.r2.dtype.type(1)
    _polynomial(polynomials[0], cutoff2, work.r2, work.first, count)
    _polynomial(polynomials[1], cutoff2, work.r2, work.second, count)
    energy = zero
    for j in range(count):
        inverse = one / np.sqrt(work.r2[j])
        product = own * charges[j]
        product = product if work.r2[j] < cutoff2 else zero
        work.first[j] = pair = product * (inverse - work.first[j])
        energy += pair
        work.scale[j] = product * (inverse * inverse * inverse + work.second[j])
    return float(energy)


@inner
def _lennard_jones(table: Reals, constants: Reals, cutoff2: float, types: Reals, work: Scratch, count: int) -> float:
    real = work.r2.dtype.type
    zero, one = real(0), real(1)
    (a6, b6, shift6), (a12, b12, shift12), (switch, fade, _) = constants[0], constants[1], constants[2]
    for j in range(count):
        kind = np.uint32(np.int32(types[j]))
        work.first[j], work.second[j] = table[kind, 0], table[kind, 1]
    energy = zero
    for j in range(count):
        c6, c12, r = work.first[j], work.second[j], np.sqrt(work.r2[j])
        inverse = one / r
        inverse6 = (inverse * inverse * inverse) * (inverse * inverse * inverse)
        d = max(r - switch, zero)
        a, b, t = c12 * a12 - c6 * a6, c12 * b12 - c6 * b6, fade * d
        u = (c12 * inverse6 - c6) * inverse6 + d * d * d * (a + b * d) + (c12 * shift12 - c6 * shift6)
        pull = (real(12) * c12 * inverse6 - real(6) * c6) * inverse6 * inverse - d * d * (real(3) * a + real(4) * b * d)
        kept = one - t * t * t * (real(10) - t * (real(15) - real(6) * t))
        fading = real(30) * fade * t * t * (one - t) * (one - t)
        # Types that ignore each other may coincide, as a Go site and its bead do.
        within = (work.r2[j] < cutoff2) & ((c6 != zero) | (c12 != zero))
        work.first[j] = pair = kept * u if within else zero
        energy += pair
        work.scale[j] = (kept * pull + fading * u) * inverse if within else zero
    return float(energy)
