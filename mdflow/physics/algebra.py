"""Sums and products whose bits depend on neither the device's scheduling nor the size of the batch."""

from mdflow.model.arrays import Array


def dot(a: Array, b: Array) -> Array:
    """Return the dot products over a last axis of length 3, which is kept with length 1."""
    product = a * b
    return product[..., 0:1] + product[..., 1:2] + product[..., 2:3]


def outer(a: Array, b: Array) -> Array:
    """Return the outer products of the vectors along the last axis."""
    return a[..., :, None] * b[..., None, :]


def symmetrised(tensors: Array) -> Array:
    """Return the symmetric part of each tensor."""
    return (tensors + tensors.mT) / 2


def matmul(vectors: Array, matrix: Array) -> Array:
    """Return `vectors @ matrix`, for the shapes (..., vector, 3) and (..., 3, 3)."""
    x, y, z = (vectors[..., k : k + 1] * matrix[..., k : k + 1, :] for k in range(3))
    return x + y + z


def ordered_sum(values: Array) -> Array:
    """Sum over axis 1 in a fixed order, by repeatedly adding its second half to its first."""
    leftovers = []
    while (count := values.shape[1]) > 1:
        half = count // 2
        if count % 2:
            leftovers.append(values[:, -1, ...])
        values = values[:, :half, ...] + values[:, half : 2 * half, ...]
    return sum(leftovers, values[:, 0, ...])


def broadcast_frames(values: Array, like: Array) -> Array:
    """Reshape one value for each frame so that it broadcasts against `like`, whose first axis is the frame."""
    return values[(slice(None), *[None] * (like.ndim - 1))]
