"""Atoms in a periodic cell of any shape: wrapping them, and finding their images beyond its faces."""

from typing import Any

from mdflow.model.arrays import Array
from mdflow.physics.algebra import dot, matmul


def face_normals_and_volume(xp: Any, box: Array) -> tuple[Array, Array]:
    """Return the normals of the cell's faces as the columns of a matrix, and the signed volume with shape (..., 1, 1).

    Column k is the cross product of the two cell vectors other than k, so normals / volume is the box's inverse.
    """
    a, b, c = (box[..., k, :] for k in range(3))
    normals = xp.stack([xp.linalg.cross(b, c), xp.linalg.cross(c, a), xp.linalg.cross(a, b)], axis=-1)
    return normals, dot(a, normals[..., 0])[..., None]


def fractional(xp: Any, positions: Array, box: Array) -> Array:
    """Return the coordinates along the cell vectors, in float64.

    Dividing by the volume last makes a rectangular cell's faces exact.
    """
    normals, volume = face_normals_and_volume(xp, box)
    return matmul(positions, normals) / volume


def wrap(xp: Any, positions: Array, box: Array, dtype: Any) -> Array:
    """Wrap positions into the cell in float64, and round them to `dtype`. An atom inside the cell keeps its bits."""
    # Rounding can put an atom from just below a lower face exactly on the upper face. The second pass moves it back.
    for _ in range(2):
        positions = xp.astype(positions - matmul(xp.floor(fractional(xp, positions, box)), box), dtype)
    return positions


def image_ranges(xp: Any, fractions: Array, box: Array, cutoff: float) -> tuple[Array, Array]:
    """Return the lowest shift and the number of shifts that keep each atom within the cutoff of the cell's faces.

    `fractions` are the fractional coordinates of one frame. Both results count whole cells, with shape (atom, cell).
    """
    normals, volume = face_normals_and_volume(xp, box)
    margin = cutoff * xp.sqrt(dot(normals.mT, normals.mT)).mT / xp.abs(volume)
    # An atom that rounding left just outside the cell is its own image all the same.
    lowest = xp.clip(xp.ceil(-margin - fractions), None, 0.0)
    stop = xp.clip(xp.ceil(1 + margin - fractions), 1.0, None)
    return lowest, stop - lowest


def list_images(xp: Any, lowest: Array, counts: Array) -> tuple[Array, Array]:
    """Expand `image_ranges` into the atom and the shift of every image, sorted by atom and then by shift.

    The atoms themselves, whose shift is zero, are left out.
    """
    lowest, counts = xp.astype(lowest, xp.int64), xp.astype(counts, xp.int64)
    starts = xp.cumulative_sum(counts[:, 0] * counts[:, 1] * counts[:, 2], include_initial=True)
    images = xp.arange(int(starts[-1]))
    source = xp.searchsorted(starts, images, side="right") - 1
    rank = images - xp.take(starts, source)
    counts = xp.take(counts, source, axis=0)
    digits = rank // (counts[:, 1] * counts[:, 2]), rank // counts[:, 2] % counts[:, 1], rank % counts[:, 2]
    shift = xp.take(lowest, source, axis=0) + xp.stack(digits, axis=1)
    (moved,) = xp.nonzero(xp.any(shift != 0, axis=1))
    return xp.take(source, moved), xp.take(shift, moved, axis=0)


def rotate_to_triangular(xp: Any, box: Array) -> tuple[Array, Array]:
    """Return the rotation that makes each box lower triangular, applied from the right, and the rotated box.

    The rotated box has a positive diagonal, and spans the rotated lattice.
    """
    a = box[..., 0, :]
    normal = xp.linalg.cross(box[..., 0, :], box[..., 1, :])
    x, z = a / xp.sqrt(dot(a, a)), normal / xp.sqrt(dot(normal, normal))
    rotation = xp.stack([x, xp.linalg.cross(z, x), z], axis=-1)
    rotated = xp.tril(matmul(box, rotation))
    # A left-handed cell's third vector points down, and its opposite spans the same lattice.
    return rotation, rotated * xp.sign(xp.stack([rotated[..., k, k] for k in range(3)], axis=-1))[..., None]
