"""Times are stored as the decimals that the engine meant, so that `ds.sel(time=0.1)` finds its frame."""

import numpy as np

from mdflow.model.arrays import Bools, Ints, Reals

_POWERS = np.array([float(10**power) for power in range(23)])
"""Float64 holds these exactly, so a whole number divided by one of them is the nearest float64 to that decimal."""
_SINGLE_DIGITS = range(6, 10)
"""Rounding to six digits finds any shorter decimal too, and nine tell all float32 values apart."""
_DOUBLE_DIGITS = 14
_PIECE = 1 << 14
"""So many times stay in the processor's cache through all the passes."""


def decimal_times(times: Reals, single: Bools) -> Reals:
    """Return the decimals behind these times, given which of them a file held in float32."""
    decimals = np.empty(len(times))
    for first in range(0, len(times), _PIECE):
        piece = slice(first, first + _PIECE)
        own, narrow = np.ascontiguousarray(times[piece]), single[piece]
        decimals[piece] = shortest_decimals(own) if narrow.all() else _from_either(own, narrow)
    return decimals


@np.errstate(all="ignore")
def shortest_decimals(values: Reals) -> Reals:
    """Return the shortest decimals that round to the same float32 values, as float64."""
    decimals, singles, exponents = values.astype(float), values.astype(np.float32), _exponents(values)
    left = np.arange(len(values))
    for digits in _SINGLE_DIGITS:
        trial = _rounded(decimals[left], digits - 1 - exponents[left])
        fits = trial.astype(np.float32) == singles[left]
        decimals[left[fits]] = trial[fits]
        if not len(left := left[~fits]):
            break
    return decimals


@np.errstate(all="ignore")
def significant(values: Reals, digits: int) -> Reals:
    """Round to so many significant digits."""
    return _rounded(values, digits - 1 - _exponents(values))


@np.errstate(all="ignore")
def _from_either(times: Reals, single: Bools) -> Reals:
    decimals = significant(times, _DOUBLE_DIGITS)
    # A converter may have widened a float32. It then has more digits than any time that a user sets.
    single = single | ((decimals != times) & (times.astype(np.float32) == times))
    decimals[single] = shortest_decimals(times[single])
    return decimals


def _exponents(values: Reals) -> Ints:
    exponents = np.floor(np.log10(np.abs(values)))
    return np.where(np.isfinite(exponents), exponents, 0).astype(np.int64)


def _rounded(values: Reals, places: Ints) -> Reals:
    """Round to so many decimal places, which may be negative. Values too far from 1 for that stay as they are."""
    up, down = _POWERS.take(places, mode="clip"), _POWERS.take(-places, mode="clip")
    return np.where(np.abs(places) < len(_POWERS), np.rint(values * up / down) * down / up, values)
