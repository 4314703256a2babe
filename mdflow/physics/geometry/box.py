"""Which boxes a cutoff can be used in, and the box that stands for none."""

from typing import NamedTuple

import numpy as np

from mdflow.backends.protocol import Backend
from mdflow.model.arrays import Array, Bools, Reals
from mdflow.model.errors import InputError
from mdflow.model.frames import MAX_COORDINATE, FrameIndex
from mdflow.model.system import Periodicity

NO_CUTOFF = 10 * MAX_COORDINATE
"""A cutoff that reaches every atom, and whose square float32 can hold."""
NO_BOX = 1e15 * np.eye(3)
"""A box in which every vector is its own nearest image."""
_ROUNDING = 1e-6
_MAX_ASPECT = 1e5
"""The longest edge over the shortest. Beyond it, float32 rounds the one by a good part of the other."""


def volumes(box: Array) -> Array:
    return box[:, 0, 0] * box[:, 1, 1] * box[:, 2, 2]


class Enclosure(NamedTuple):
    """For each frame, a box in which it meets none of its images, within the cutoff or along a bond."""

    corner: Reals
    box: Reals


def bounds(backend: Backend, positions: Array) -> tuple[Reals, Reals]:
    """Each frame's lowest and highest coordinates, on the host."""
    xp = backend.xp
    low, high = backend.fetch(xp.stack([xp.min(positions, axis=1), xp.max(positions, axis=1)])).astype(float)
    return low, high


def enclosure(low: Reals, high: Reals, cutoff: float | Reals) -> Enclosure:
    edges = 2 * (high - low + cutoff)
    edges = np.maximum(edges, edges.max(axis=1, keepdims=True) / _MAX_ASPECT)
    return Enclosure(low[:, None], edges[:, None] * np.eye(3))


def fill_missing_boxes(box: Reals, stand_in: Reals = NO_BOX) -> Reals:
    """With another in place of each box of zeros."""
    return np.where(box.any(axis=(1, 2), keepdims=True), box, stand_in)


def periodic_box(backend: Backend | None, positions: Array, box: Reals, periodicity: Periodicity) -> Reals:
    """Return boxes on the host whose images are those that the engine had.

    Under `pbc = xy`, the third cell vector is made so long that no image along it is the nearest. Without a back end,
    the positions are on the host.
    """
    if periodicity != "xy":
        return np.zeros_like(box) if periodicity == "no" else box
    low, high = bounds(backend, positions) if backend else (positions.min(axis=1), positions.max(axis=1))
    tall = box.copy()
    tall[:, 2, :2], tall[:, 2, 2] = 0, (box[:, 2, 2] + 2 * (high - low)[:, 2]) * box.any(axis=(1, 2))
    return tall


def has_no_box(box: Reals) -> Bools:
    """(frame,): whether it is `NO_BOX`, which may have been turned."""
    return box[:, 0, 0] > NO_BOX[0, 0] / 2


def check_boxes(frames: FrameIndex, box: Reals, cutoff: float) -> None:
    refuse_box(frames, unusable_box(box, cutoff))


def refuse_box(frames: FrameIndex, fault: tuple[int, str] | None) -> None:
    if fault:
        raise InputError(f"{frames.describe(fault[0])} {fault[1]}")


@np.errstate(all="ignore")
def unusable_box(box: Reals, cutoff: float) -> tuple[int, str] | None:
    """The first frame of a batch whose box cannot serve, and why. Work without pairs has a cutoff of 0."""
    heights = box.diagonal(axis1=1, axis2=2)
    # A box that is no higher than the cutoff has images beyond those that `_shortest_period` tries.
    lowest = heights.min(axis=1)
    small, doubtful = lowest <= cutoff, lowest < 2 * cutoff
    small[doubtful] |= _shortest_period(box[doubtful]) < 2 * cutoff * (1 - _ROUNDING)
    periodic = "the topology's nonbonded method" if cutoff else "what the workflow does to the positions"
    faults = {
        "has a box that is not finite, or absurd": ~(np.abs(box) < MAX_COORDINATE).all(axis=(1, 2)),
        f"has no box (zeros, a 1 angstrom placeholder, or use_box = false), but {periodic} is periodic": ~box.any(
            axis=(1, 2)
        ),
        "has a box whose first vector is not along +x, or whose second is not in the xy plane": (
            np.triu(box, 1).any(axis=(1, 2)) | (heights < 0).any(axis=1)
        ),
        f"has a box smaller than twice the cutoff of {cutoff:g} nm" if cutoff else "has a box without volume": small,
        f"has a box that is over {_MAX_ASPECT:,.0f} times as long as it is wide": (
            heights.max(axis=1) > _MAX_ASPECT * heights.min(axis=1)
        ),
    }
    found = np.argwhere(np.transpose(list(faults.values())))
    if not len(found):
        return None
    frame, fault = found[0]
    return int(frame), f"{list(faults)[fault]}: {box[frame].round(4).tolist()}"


def _shortest_period(box: Reals) -> Reals:
    """How close an atom comes to its own images."""
    a, b, c = box.transpose(1, 0, 2)
    c = c - np.round(c[:, 1] / b[:, 1])[:, None] * b
    images = np.array([b, c, c - b, c + b, c - 2 * b, c + 2 * b])
    images -= np.round(images[..., :1] / a[:, :1]) * a
    return np.minimum(a[:, 0], np.linalg.norm(images, axis=-1).min(axis=0))
