"""Moving points that lie in much empty space into a small box, without changing any pair within the cutoff.

The pair search has only a few cells for each point, and float32 only seven digits for the whole box. Without this, a
droplet in a vast box, or with one molecule that has flown off, would be slow to search and coarsely rounded.
"""

import math
from typing import Any

import numpy as np

from mdflow.backends.protocol import Backend
from mdflow.model.arrays import Array, Bools, Reals
from mdflow.physics.geometry.box import coordinate_bounds, enclosing_box, has_no_box

_WIDE_RADII = 128
"""The length, in switching radii, beyond which a box is wide. Float32 rounds such a length to 1e-5 of a radius."""


def compact_frames(
    backend: Backend, points: Array, box: Array, host_box: Reals, cutoff: float, radius: float
) -> tuple[Array, Array, Reals]:
    """Return the points, the boxes on the device and the boxes on the host, after compaction.

    Only frames whose box is wide or is `NO_BOX` can change, and only if no periodic image matters in them. `radius` is
    the switching function's radius, which sets the scale of lengths.
    """
    xp = backend.xp
    heights = host_box.diagonal(axis1=1, axis2=2)
    wide = (heights.max(axis=1) > _WIDE_RADII * radius) | has_no_box(host_box)
    if not wide.any():
        return points, box, host_box
    relative = backend.nearest_image(xp.astype(points, xp.float64) - points[:, :1, :], box)
    low, high = coordinate_bounds(backend, relative)
    # If the box exceeds the points' extent by this reach, no image is both within the cutoff and nearer than its point.
    reach = np.minimum(cutoff, np.linalg.norm(high - low, axis=1, keepdims=True))
    isolated = (wide & (high - low + reach < heights).all(axis=1)) | has_no_box(host_box)
    sparse = isolated & ((high - low).max(axis=1) > _WIDE_RADII * radius) & math.isfinite(cutoff)
    if sparse.any():
        relative = relative - _excess_gaps(xp, relative, cutoff, sparse)
        low, high = coordinate_bounds(backend, relative)
    small_box = enclosing_box(low, high, reach + radius)
    isolated = isolated[:, None, None]
    host_box = np.where(isolated, small_box.box, host_box)
    points = xp.where(xp.asarray(isolated), relative - xp.asarray(small_box.corner), points)
    return points, xp.asarray(host_box), host_box


def _excess_gaps(xp: Any, points: Array, cutoff: float, frames: Bools) -> Array:
    """Return how far to move each point down each axis to shrink the empty gaps, which stay wider than the cutoff.

    Only the frames that the mask `frames` selects are moved. The lengths are whole multiples of a power of two, so they
    add up exactly in any order.
    """
    unit = 2.0 ** math.ceil(math.log2(1.01 * cutoff))
    order = xp.argsort(points, axis=1)
    ascending = xp.take_along_axis(points, order, axis=1)
    spare = xp.clip(xp.floor((ascending[:, 1:, :] - ascending[:, :-1, :]) / unit) - 1, 0.0, None)
    below = xp.cumulative_sum(spare, axis=1, include_initial=True) * xp.asarray(unit * frames[:, None, None])
    return xp.take_along_axis(below, xp.argsort(order, axis=1), axis=1)
