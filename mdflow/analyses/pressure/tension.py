"""The surface tension that follows from a pressure tensor."""

from mdflow.model.arrays import Array


def surface_tension(pressure: Array, box: Array) -> Array:
    """Return `Lz (Pzz - (Pxx + Pyy) / 2)` for each frame, which counts all interfaces normal to z together."""
    return box[:, 2, 2] * (pressure[:, 2, 2] - (pressure[:, 0, 0] + pressure[:, 1, 1]) / 2)
