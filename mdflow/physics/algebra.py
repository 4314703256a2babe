"""Sums and products whose bits depend on neither the device's scheduling nor the size of the batch."""

from mdflow.model.arrays import Array


def dot(a: Array, b: Array) -> Array:
    """Over a last axis of three, which is kept."""
    product = a * b
    return product[..., 0:1] + product[..., 1:2] + product[..., 2:3]


def outer(a: Array, b: Array) -> Array:
    return a[..., :, None] * b[..., None, :]


def symmetrised(tensors: Array) -> Array:
    return (tensors + tensors.mT) / 2


def matmul(vectors: Array, matrix: Array) -> Array:
    """(..., vector, 3) @ (..., 3, 3)."""
    x, y, z = (vectors[..., k : k + 1] * matrix[..., k : k + 1, :] for k in range(3))
    return x + y + z


def ordered_sum(values: Array) -> Array:
    """Sum over axis 1, by folding it in half."""
    odd = []
    while (count := values.shape[1]) > 1:
        half = count // 2
        if count % 2:
            odd.append(values[:, -1, ...])
        values = values[:, :half, ...] + values[:, half : 2 * half, ...]
    return sum(odd, values[:, 0, ...])


def broadcast_frames(flags: Array, like: Array) -> Array:
    """(frame,), shaped to broadcast against an array."""
    return flags[(slice(None), *[None] * (like.ndim - 1))]
