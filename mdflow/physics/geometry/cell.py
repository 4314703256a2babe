"""Atoms in a periodic cell of any shape: wrapping them, and finding their images beyond its faces."""

from typing import Any

from mdflow.model.arrays import Array
from mdflow.physics.algebra import dot, matmul


def faces(xp: Any, box: Array) -> tuple[Array, Array]:
    """The cross products of the other two cell vectors, as columns, and the signed volume as (..., 1, 1)."""
    a, b, c = (box[..., k, :] for k in range(3))
    normals = xp.stack([xp.linalg.cross(b, c), xp.linalg.cross(c, a), xp.linalg.cross(a, b)], axis=-1)
    return normals, dot(a, normals[..., 0])[..., None]


def fractional(xp: Any, positions: Array, box: Array) -> Array:
    """Coordinates along the cell vectors, in float64. Dividing last makes a rectangular cell's faces exact."""
    normals, volume = faces(xp, box)
    return matmul(positions, normals) / volume


def wrap(xp: Any, positions: Array, box: Array, dtype: Any) -> Array:
    """In float64, and then rounded. An atom in the cell keeps its bits."""
    # Rounding can put an atom that lay just below a near face on the far one, from where the second pass fetches it.
    for _ in range(2):
        positions = xp.astype(positions - matmul(xp.floor(fractional(xp, positions, box)), box), dtype)
    return positions


def image_ranges(xp: Any, places: Array, box: Array, cutoff: float) -> tuple[Array, Array]:
    """From an atom's fractional place: along each cell vector, its lowest shift within the cutoff, and how many."""
    normals, volume = faces(xp, box)
    margin = cutoff * xp.sqrt(dot(normals.mT, normals.mT)).mT / xp.abs(volume)
    # An atom that rounding left just outside the cell is its own image all the same.
    lowest, stop = xp.clip(xp.ceil(-margin - places), None, 0.0), xp.clip(xp.ceil(1 + margin - places), 1.0, None)
    return lowest, stop - lowest


def list_images(xp: Any, lowest: Array, counts: Array) -> tuple[Array, Array]:
    """The atom and the shift of every image but the atoms themselves, by atom and then by shift."""
    lowest, counts = xp.astype(lowest, xp.int64), xp.astype(counts, xp.int64)
    starts = xp.cumulative_sum(counts[:, 0] * counts[:, 1] * counts[:, 2], include_initial=True)
    images = xp.arange(int(starts[-1]))
    source = xp.searchsorted(starts, images, side="right") - 1
    rank, counts = images - xp.take(starts, source), xp.take(counts, source, axis=0)
    digits = rank // (counts[:, 1] * counts[:, 2]), rank // counts[:, 2] % counts[:, 1], rank % counts[:, 2]
    shift = xp.take(lowest, source, axis=0) + xp.stack(digits, axis=1)
    (moved,) = xp.nonzero(xp.any(shift != 0, axis=1))
    return xp.take(source, moved), xp.take(shift, moved, axis=0)


def upright(xp: Any, box: Array) -> tuple[Array, Array]:
    """The rotation, applied from the right, that makes each box lower triangular, and that box's lattice."""
    a, normal = box[..., 0, :], xp.linalg.cross(box[..., 0, :], box[..., 1, :])
    x, z = a / xp.sqrt(dot(a, a)), normal / xp.sqrt(dot(normal, normal))
    rotation = xp.stack([x, xp.linalg.cross(z, x), z], axis=-1)
    turned = xp.tril(matmul(box, rotation))
    # A left-handed cell's third vector points down, and its opposite spans the same lattice.
    return rotation, turned * xp.sign(xp.stack([turned[..., k, k] for k in range(3)], axis=-1))[..., None]
