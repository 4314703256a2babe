"""Recovery of the decimal times that the MD engine meant, so that `ds.sel(time=0.1)` finds its frame."""

import numpy as np

from mdflow.model.arrays import Bools, Ints, Reals

_POWERS_OF_TEN = np.array([float(10**power) for power in range(23)])
"""The powers of ten that float64 holds exactly.

A whole number divided by one of them is therefore the nearest float64 to that decimal.
"""
_SINGLE_DIGITS = range(6, 10)
"""The numbers of significant digits to try for a float32.

Rounding to six digits finds any shorter decimal too, and nine tell all float32 values apart.
"""
_DOUBLE_DIGITS = 14
_BLOCK_LENGTH = 1 << 14
"""The number of times to convert at once, which is few enough to stay in the CPU's cache through all passes."""


def decimal_times(times: Reals, single: Bools) -> Reals:
    """Round each time to the shortest decimal that gives its float. `single` marks the times held in float32."""
    decimals = np.empty(len(times))
    for first in range(0, len(times), _BLOCK_LENGTH):
        block = slice(first, first + _BLOCK_LENGTH)
        block_times, block_single = np.ascontiguousarray(times[block]), single[block]
        decimals[block] = (
            shortest_decimals(block_times)
            if block_single.all()
            else _mixed_precision_decimals(block_times, block_single)
        )
    return decimals


@np.errstate(all="ignore")
def shortest_decimals(values: Reals) -> Reals:
    """Return the shortest decimals that round to the same float32 values, as float64."""
    decimals = values.astype(float)
    singles = values.astype(np.float32)
    exponents = _exponents(values)
    remaining = np.arange(len(values))
    for digits in _SINGLE_DIGITS:
        trial = _rounded(decimals[remaining], digits - 1 - exponents[remaining])
        fits = trial.astype(np.float32) == singles[remaining]
        decimals[remaining[fits]] = trial[fits]
        remaining = remaining[~fits]
        if not len(remaining):
            break
    return decimals


@np.errstate(all="ignore")
def round_significant(values: Reals, digits: int) -> Reals:
    """Round to `digits` significant digits."""
    return _rounded(values, digits - 1 - _exponents(values))


@np.errstate(all="ignore")
def _mixed_precision_decimals(times: Reals, single: Bools) -> Reals:
    decimals = round_significant(times, _DOUBLE_DIGITS)
    # A converter may have widened a float32. It then has more digits than any time that a user sets.
    single = single | ((decimals != times) & (times.astype(np.float32) == times))
    decimals[single] = shortest_decimals(times[single])
    return decimals


def _exponents(values: Reals) -> Ints:
    exponents = np.floor(np.log10(np.abs(values)))
    return np.where(np.isfinite(exponents), exponents, 0).astype(np.int64)


def _rounded(values: Reals, places: Ints) -> Reals:
    """Round to `places` decimal places, which may be negative. A value that needs more than 22 stays as it is."""
    up, down = _POWERS_OF_TEN.take(places, mode="clip"), _POWERS_OF_TEN.take(-places, mode="clip")
    return np.where(np.abs(places) < len(_POWERS_OF_TEN), np.rint(values * up / down) * down / up, values)
