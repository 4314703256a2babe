"""Means over frames, and their errors from blocks of every size (Flyvbjerg and Petersen's method) in one pass."""

import warnings
from typing import NamedTuple

import numpy as np
import xarray as xr

from mdflow.model.arrays import Bools, Reals
from mdflow.results.frame_slices import checked, frame_slices, replicas

_FEWEST_BLOCKS = 12
"""With five, half the series of 50 correlation times passed by chance, with errors 30% too small."""
_FEWEST_FOR_A_GUESS = 4
_SIGNIFICANT = 3.0
"""Standard deviations by which longer blocks must scatter more, to rule out shorter ones."""


class Average(NamedTuple):
    mean: xr.DataArray
    error: xr.DataArray
    converged: xr.DataArray
    frames: xr.DataArray
    """How many are not NaN."""


def block_average(variable: xr.DataArray) -> tuple[xr.DataArray, xr.DataArray]:
    average = blocked(checked(variable, "frame"))
    if missing := variable.size - int(average.frames.sum()):
        warnings.warn(f"{missing:,} of {variable.size:,} values are NaN, and are left out", stacklevel=3)
    if rough := int((~average.converged & (average.frames > 0)).sum()):
        which = f"{rough:,} of {average.error.size:,} errors" if average.error.ndim else "the error"
        warnings.warn(f"too few independent frames: {which} may be far too small; see error.converged", stacklevel=3)
    return average.mean, average.error.assign_coords(converged=average.converged.variable)


def frame_mean(variable: xr.DataArray) -> xr.DataArray:
    """The mean alone, which takes a fraction of the memory. Frames that are NaN are left out."""
    total = count = np.zeros(())
    for _, values in frame_slices(variable):
        known = np.isfinite(values)
        total, count = total + values.sum(axis=0, where=known), count + known.sum(axis=0)
    return _like_a_frame(variable, total / np.where(count, count, np.nan)).assign_attrs(variable.attrs)


def blocked(variable: xr.DataArray) -> Average:
    runs = replicas(variable).values()
    shape = tuple(size for dim, size in variable.sizes.items() if dim != "frame")
    blocks = _Blocks(shape, max(map(len, runs)))
    for run in runs:
        for frames, values in frame_slices(variable, run):
            blocks.add(values, ends_replica=frames.stop == run.stop)
    with np.errstate(all="ignore"):
        mean, error, converged = (_like_a_frame(variable, values) for values in blocks.estimate())
    units = {"units": variable.attrs["units"]} if "units" in variable.attrs else {}
    error.attrs = units | {"long_name": "standard error of the mean"}
    return Average(mean.assign_attrs(variable.attrs), error, converged, _like_a_frame(variable, blocks.total[1]))


def _like_a_frame(variable: xr.DataArray, values: Reals | Bools) -> xr.DataArray:
    coords = {name: each.variable for name, each in variable.coords.items() if "frame" not in each.dims}
    return xr.DataArray(values, coords, [dim for dim in variable.dims if dim != "frame"], variable.name)


class _Blocks:
    """Level k has blocks of 2^k frames, and the last has whole replicas.

    A block is its sum and its count of frames, so one that NaN or a replica's end has shortened just weighs less.
    """

    def __init__(self, shape: tuple[int, ...], longest: int) -> None:
        levels = (longest - 1).bit_length() + 1
        self.total = np.zeros((2, *shape))
        self._origin = np.full(shape, np.nan)
        """The first value. Squares about zero would lose the scatter of a large energy."""
        self._products = np.zeros((3, levels, *shape))
        self._unpaired = [np.empty((0, 2, *shape))] * levels

    def add(self, values: Reals, *, ends_replica: bool) -> None:
        known = np.isfinite(values)
        first = np.take_along_axis(values, known.argmax(axis=0, keepdims=True), axis=0)[0]
        self._origin = np.where(np.isfinite(self._origin), self._origin, first)
        blocks = np.stack([np.subtract(values, self._origin, np.zeros(values.shape), where=known), known], axis=1)
        self.total += blocks.sum(axis=0)
        for level, unpaired in enumerate(self._unpaired):
            sums, counts = blocks[:, 0], blocks[:, 1]
            self._products[:, level] += [
                (a * b).sum(axis=0) for a, b in [(sums, sums), (sums, counts), (counts, counts)]
            ]
            blocks = np.concatenate([unpaired, blocks])
            if ends_replica and len(blocks) % 2:
                blocks = np.concatenate([blocks, np.zeros_like(blocks[:1])])
            paired = len(blocks) // 2 * 2
            self._unpaired[level] = blocks[paired:].copy()
            blocks = blocks[0:paired:2] + blocks[1:paired:2]

    def estimate(self) -> tuple[Reals, Reals, Bools]:
        """The mean, its error, and whether some length of block meets all the tests."""
        total, frames = self.total
        squares, mixed, weights = self._products
        mean, number = total / frames, frames**2 / weights
        scatter = np.maximum(squares - 2 * mean * mixed + mean**2 * weights, 0)
        variance = np.where(number > 1.2, scatter / (frames**2 - weights), np.nan)

        # Short blocks bias the variance, by about (correlation time / length), and long ones leave it noisy. This
        # length balances the two. Whole replicas are independent however short they are.
        inefficiency = np.where(variance[0] > 0, np.fmax.accumulate(variance) / variance[0], 0)
        long_enough = (frames / number) ** 3 > 2 * frames * inefficiency**2
        long_enough[-1] = True
        # That rule alone overlooks a slow drift under fast noise, and replicas that disagree.
        at_least = variance / (1 + _SIGNIFICANT * np.sqrt(2 / (number - 1)))
        level = variance >= np.fmax.accumulate(at_least[::-1])[::-1]

        sound = long_enough & level & (number >= _FEWEST_BLOCKS)
        shortest = np.take_along_axis(variance, sound.argmax(axis=0, keepdims=True), axis=0)[0]
        usable = number >= _FEWEST_FOR_A_GUESS
        usable[[0, -1]] = True
        converged, guess = sound.any(axis=0), np.fmax.reduce(np.where(usable, variance, np.nan))
        return self._origin + mean, np.sqrt(np.where(converged, shortest, guess)), converged
