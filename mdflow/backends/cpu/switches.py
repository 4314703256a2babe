"""The switching functions of coordination numbers: `StepFunction` and `RationalFunction`, as vectorised loops.

Exponents are known only at run time, so each of their bits is one pass over the neighbours.
"""

import numpy as np

from mdflow.backends.cpu.jit import inner
from mdflow.model.arrays import Ints, Reals

SPARE_ROWS = 7
"""The rows of scratch space that `rational` needs."""


@inner
def step(cutoff2: float, r2: Reals, values: Reals, count: int) -> float:
    """Set `values` to 1 for the pairs within the cutoff and to 0 for the others, and return their sum."""
    total = 0
    for j in range(count):
        values[j] = within = r2[j] < cutoff2
        total += within
    return float(total)


@inner
def _series(terms: int, t: Reals, power: Reals, total: Reals, mean: Reals, count: int) -> None:
    """Fill in t^terms, the sum 1 + t + ... of so many terms, and their mean exponent.

    For each bit of `terms`, the series is doubled, and then gains a term if the bit is set.
    """
    real = t.dtype.type
    bits = 0
    while terms >> (bits + 1):
        bits += 1
    for j in range(count):
        power[j], total[j], mean[j] = t[j], 1, 0
    for bit in range(bits - 1, -1, -1):
        previous_terms, odd = real(terms >> (bit + 1)), real(terms >> bit & 1)
        for j in range(count):
            p, g = power[j], total[j]
            last = odd * p * p
            mean[j] += p * (mean[j] + previous_terms * g) + real(2) * previous_terms * last
            total[j] = g + p * g + last
            power[j] = last * t[j] if odd else p * p
    for j in range(count if bits else 0):
        mean[j] /= total[j]


@inner
def rational(
    exponents: Ints, constants: Reals, cutoff2: float, r2: Reals, values: Reals, scale: Reals, spare: Reals, count: int
) -> float:
    """Fill `values` with each pair's U and `scale` with -r0 U'/r, and return the sum of U.

    `RationalFunction` in `model/terms.py` defines the symbols.
    """
    real = r2.dtype.type
    zero, one = real(0), real(1)
    (common, low, excess, rising), (r0, d0, offset, gain) = exponents, constants
    t, power_a, sum_a, mean_a = spare[0], spare[1], spare[2], spare[3]
    power_c, sum_c, mean_c = spare[4], spare[5], spare[6]
    # Until the last loop, `scale` holds r (r - d0), and `values` holds s. t is the lesser of x and 1 / x.
    for j in range(count):
        r = np.sqrt(r2[j])
        beyond = max(r - d0, zero)
        values[j], scale[j], sum_c[j] = beyond / r0, beyond * r, min(beyond, r0) / max(beyond, r0)
    _series(common, sum_c, t, sum_a, mean_a, count)
    _series(low, t, power_a, sum_a, mean_a, count)
    _series(excess, t, power_c, sum_c, mean_c, count)
    # The sums become A and C, and `mean_a` the slope of log(C / A) over log(x).
    for j in range(count):
        outside, spread = values[j] > one, mean_c[j] - mean_a[j]
        sum_a[j] *= power_c[j] if outside else one
        sum_c[j] *= one if outside else power_a[j]
        mean_a[j] = real(excess) - spread if outside else real(low) + spread
    total, factor = 0.0, real(common) * r0
    for j in range(count):
        a, c = sum_a[j], sum_c[j]
        inverse = one / (a if rising else a + c)
        gained = gain * c * inverse
        value = one + gained if rising else (a - offset * c) * inverse
        fall = (-gained if rising else gained * a * inverse) * mean_a[j]
        within = r2[j] < cutoff2
        values[j] = value = max(value, zero) if within else zero
        scale[j] = factor * fall / scale[j] if within & (scale[j] > zero) else zero
        total += float(value)
    return total
