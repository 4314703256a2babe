"""Give points that lie in much empty space a small box, in which all pairs that count are as they were.

The pair search has only a few cells for each point, and float32 only seven digits for the whole box. Without this, a
droplet in a vast box, or with one molecule that has flown off, would be slow to search and coarsely rounded.
"""

import math
from typing import Any

import numpy as np

from mdflow.backends.protocol import Backend
from mdflow.model.arrays import Array, Bools, Reals
from mdflow.physics.geometry.box import bounds, enclosure, has_no_box

_WIDE = 128
"""In radii. Float32 rounds so long a way to 1e-5 of one."""


def compacted(
    backend: Backend, points: Array, box: Array, host_box: Reals, cutoff: float, radius: float
) -> tuple[Array, Array, Reals]:
    """The points and the boxes, which change only in frames whose box is wide, or `box.NONE`."""
    xp, heights = backend.xp, host_box.diagonal(axis1=1, axis2=2)
    wide = (heights.max(axis=1) > _WIDE * radius) | has_no_box(host_box)
    if not wide.any():
        return points, box, host_box
    near = backend.nearest_image(xp.astype(points, xp.float64) - points[:, :1, :], box)
    low, high = bounds(backend, near)
    # No image is then both within the cutoff and nearer than the point itself.
    reach = np.minimum(cutoff, np.linalg.norm(high - low, axis=1, keepdims=True))
    free = (wide & (high - low + reach < heights).all(axis=1)) | has_no_box(host_box)
    spread = free & ((high - low).max(axis=1) > _WIDE * radius) & math.isfinite(cutoff)
    if spread.any():
        near = near - _excess_gaps(xp, near, cutoff, spread)
        low, high = bounds(backend, near)
    around, free = enclosure(low, high, reach + radius), free[:, None, None]
    host_box = np.where(free, around.box, host_box)
    return xp.where(xp.asarray(free), near - xp.asarray(around.corner), points), xp.asarray(host_box), host_box


def _excess_gaps(xp: Any, points: Array, cutoff: float, frames: Bools) -> Array:
    """Along each axis, how much of the empty stretches below a point can go, so that each stays beyond the cutoff.

    Lengths are whole multiples of a power of two, which add up exactly in any order.
    """
    unit, order = 2.0 ** math.ceil(math.log2(1.01 * cutoff)), xp.argsort(points, axis=1)
    ranked = xp.take_along_axis(points, order, axis=1)
    spare = xp.clip(xp.floor((ranked[:, 1:, :] - ranked[:, :-1, :]) / unit) - 1, 0.0, None)
    below = xp.cumulative_sum(spare, axis=1, include_initial=True) * xp.asarray(unit * frames[:, None, None])
    return xp.take_along_axis(below, xp.argsort(order, axis=1), axis=1)
