"""The CPU's sums of tensors by slab, for the lines of `mdflow.model.lines`.

A slab has an *own* sum, and a *step* that counts for it and for every later slab. So a line costs the same however many
slabs it crosses.
"""

import math

import numpy as np

from mdflow.backends.cpu.jit import inner, kernel
from mdflow.backends.cpu.space import Vector, cross, dot, row
from mdflow.backends.cpu.totals import UPPER
from mdflow.model.arrays import Ints, Reals
from mdflow.model.lines import UPPER_ENTRIES, Lines, SlabPlaces

OWN, STEP = range(2)
_MAX_RISE = 2.0**30
"""The longest line, in slabs. A longer one comes from a position that is not finite."""
_BELOW_ONE = math.nextafter(1, 0)


def slab_coordinates(positions: Reals, box: Reals, axis: int, origins: Reals, slabs: int) -> Reals:
    """Implement `Backend.slab_coordinates`."""
    out = np.empty(positions.shape[:2])
    _place_in_slabs(*map(np.ascontiguousarray, (positions, box, origins)), axis, slabs, out)
    return out


@kernel
def _place_in_slabs(positions: Reals, boxes: Reals, origins: Reals, axis: int, slabs: int, out: Reals) -> None:
    for frame, box in enumerate(boxes):
        normal = cross(row(box, (axis + 1) % 3), row(box, (axis + 2) % 3))
        volume = dot(row(box, axis), normal)
        for atom in range(out.shape[1]):
            fraction = dot(row(positions[frame], atom), normal) / volume - origins[frame]
            fraction -= np.floor(fraction)  # This rounds to 1 just below a whole number.
            out[frame, atom] = (_BELOW_ONE if fraction == 1 else fraction) * slabs


def zero_sums(places: SlabPlaces) -> Reals:
    """Return sums of zero, with shape (frame, slab, own or step, component)."""
    return np.zeros((len(places.coordinates), places.slabs, 2, len(UPPER)))


def finished(sums: Reals) -> Reals:
    """Return the slabs' tensors, with shape (frame, slab, i, j)."""
    return np.take(sums[:, :, OWN] + np.cumsum(sums[:, :, STEP], axis=1), UPPER_ENTRIES, axis=2)


def sum_points(places: SlabPlaces, tensors: Reals) -> Reals:
    """Implement `Backend.sum_points`."""
    sums = zero_sums(places)
    _add_points(*map(np.ascontiguousarray, (places.coordinates, tensors.reshape(-1, *tensors.shape[-3:]))), sums)
    return finished(sums)


@kernel
def _add_points(coordinates: Reals, tensors: Reals, sums: Reals) -> None:
    for frame in range(len(sums)):
        own = tensors[frame % len(tensors)]
        for atom in range(len(own)):
            coordinate = coordinates[frame, atom]
            slab = int(min(coordinate, sums.shape[1] - 1)) if coordinate > 0 else 0  # NaN is in the first.
            for component, (i, j) in enumerate(UPPER):
                sums[frame, slab, OWN, component] += (own[atom, i, j] + own[atom, j, i]) / 2


def sum_lines(places: SlabPlaces, lines: Lines) -> Reals:
    """Implement `Backend.sum_lines`."""
    sums, arrays = zero_sums(places), (places.coordinates, places.gradients, lines.arms, lines.forces)
    _add_lines(np.array(lines.starts, np.int32), *map(np.ascontiguousarray, arrays), sums)
    return finished(sums)


@kernel
def _add_lines(starts: Ints, coordinates: Reals, gradients: Reals, arms: Reals, forces: Reals, sums: Reals) -> None:
    for frame in range(len(sums)):
        for line in range(len(starts)):
            arm, force = row(arms[frame], line), row(forces[frame], line)
            add_line(sums[frame], coordinates[frame, starts[line]], row(gradients, frame), arm, force)


@inner
def add_line(sums: Reals, start: float, gradient: Vector, arm: Vector, force: Vector) -> None:
    """Add one line to a frame's sums. `start` is the coordinate at which it starts."""
    slabs, rise = len(sums), dot(arm, gradient)
    length, low = abs(rise), start + min(rise, 0.0)
    if not length + abs(low) < _MAX_RISE:
        sums[0, STEP, :] = math.nan
        return
    first, last = math.floor(low), math.floor(low + length)
    lowest, above, highest = first % slabs, (first + 1) % slabs, last % slabs
    head = 1.0 if first == last else (first + 1 - low) / length
    whole = 1 / length if last > first + 1 else 0.0
    turns = (last - highest - (first + 1 - above)) // slabs
    for component, (i, j) in enumerate(UPPER):
        value = (arm[i] * force[j] + arm[j] * force[i]) / 2
        sums[lowest, OWN, component] += value * head
        sums[highest, OWN, component] += value * (1 - head - whole * (last - first - 1))
        if whole:
            sums[above, STEP, component] += value * whole
            sums[highest, STEP, component] -= value * whole
            sums[0, STEP, component] += value * whole * turns
