"""Vectors and periodic boxes, in float64. A box is lower triangular, with cell vectors for rows."""

from typing import TypeAlias

import numpy as np

from mdflow.backends.cpu.jit import inner, kernel
from mdflow.model.arrays import Reals

Vector: TypeAlias = tuple[float, float, float]


@inner
def row(array: Reals, index: int) -> Vector:
    """Return a row of an (n, 3) array as a float64 vector."""
    return float(np.float64(array[index, 0])), float(np.float64(array[index, 1])), float(np.float64(array[index, 2]))


@inner
def scaled(factor: float, v: Vector) -> Vector:
    """Return factor * v."""
    return factor * v[0], factor * v[1], factor * v[2]


@inner
def plus(u: Vector, factor: float, v: Vector) -> Vector:
    """Return u + factor * v."""
    return u[0] + factor * v[0], u[1] + factor * v[1], u[2] + factor * v[2]


@inner
def dot(u: Vector, v: Vector) -> float:
    """Return the scalar product."""
    return u[0] * v[0] + u[1] * v[1] + u[2] * v[2]


@inner
def cross(u: Vector, v: Vector) -> Vector:
    """Return the vector product."""
    return u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], u[0] * v[1] - u[1] * v[0]


@inner
def add_outer(tensor: Reals, u: Vector, v: Vector) -> None:
    """Add the outer product of u and v to a 3 x 3 array."""
    for i in range(3):
        for j in range(3):
            tensor[i, j] += u[i] * v[j]


@inner
def _clamp_to_edge(value: float, edge: float) -> float:
    """Clamp a value that rounding put outside [0, edge]. NaN becomes 0, so that the result can always index a grid."""
    return min(value, edge) if value > 0 else 0.0


@inner
def into_brick(v: Vector, box: Reals) -> Vector:
    """Return the image in the *brick*: the rectangular cell from the origin to the diagonal of the box matrix."""
    for axis in (2, 1, 0):
        if not 0 <= v[axis] < box[axis, axis]:  # Most atoms are there already, and are spared the division.
            v = plus(v, -np.floor(v[axis] / box[axis, axis]), row(box, axis))
    return _clamp_to_edge(v[0], box[0, 0]), _clamp_to_edge(v[1], box[1, 1]), _clamp_to_edge(v[2], box[2, 2])


@inner
def fractional(v: Vector, box: Reals) -> Vector:
    """Return the coordinates along the cell vectors, wrapped to between 0 and 1."""
    c = v[2] / box[2, 2]
    b = (v[1] - c * box[2, 1]) / box[1, 1]
    a = (v[0] - c * box[2, 0] - b * box[1, 0]) / box[0, 0]
    return (
        _clamp_to_edge(a - np.floor(a), 1.0),
        _clamp_to_edge(b - np.floor(b), 1.0),
        _clamp_to_edge(c - np.floor(c), 1.0),
    )


@inner
def _centred(v: Vector, box: Reals, axis: int, extra: int) -> Vector:
    """Shift v by one cell vector to its least coordinate along that axis, and then by `extra` more."""
    return plus(v, extra - np.rint(v[axis] / box[axis, axis]), row(box, axis))


@inner
def nearest(v: Vector, box: Reals) -> Vector:
    """Return the shortest image.

    An image shorter than half the least height must be the shortest. Otherwise the neighbouring images are tried.
    """
    half_height2 = min(box[0, 0], box[1, 1], box[2, 2]) ** 2 / 4
    if dot(v, v) <= half_height2:
        return v
    best = _centred(_centred(_centred(v, box, 2, 0), box, 1, 0), box, 0, 0)
    if dot(best, best) > half_height2:
        for z in range(-1, 2):
            for y in range(-1, 2):
                image = _centred(_centred(_centred(v, box, 2, z), box, 1, y), box, 0, 0)
                if dot(image, image) < dot(best, best):
                    best = image
    return best


@kernel
def nearest_images(vectors: Reals, boxes: Reals, out: Reals) -> None:
    """Fill `out` with the shortest image of each vector, with shape (frame, vector, xyz)."""
    for frame in range(len(vectors)):
        for index in range(vectors.shape[1]):
            v = nearest(row(vectors[frame], index), boxes[frame])
            out[frame, index, 0], out[frame, index, 1], out[frame, index, 2] = v


@kernel
def wrap_and_cast(positions: Reals, boxes: Reals, out: Reals) -> None:
    """Copy positions to `out`, wrapping the atoms that lie more than an edge outside the brick.

    The other atoms keep every bit that `out` can hold.
    """
    for frame in range(len(positions)):
        box = boxes[frame]
        for atom in range(positions.shape[1]):
            v = row(positions[frame], atom)
            if max(abs(v[0] / box[0, 0] - 0.5), abs(v[1] / box[1, 1] - 0.5), abs(v[2] / box[2, 2] - 0.5)) > 1.5:
                v = into_brick(v, box)
            out[frame, atom, 0], out[frame, atom, 1], out[frame, atom, 2] = v
