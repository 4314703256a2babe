"""`wrap` and `ghosts`."""

from dataclasses import dataclass

import numpy as np

from mdflow.kernels import arguments
from mdflow.model.arrays import Array
from mdflow.model.errors import InputError
from mdflow.physics.algebra import matmul
from mdflow.physics.geometry import cell

_OUTSIDE = 1e-4
"""In cell lengths: more than float32 leaves of a wrapped atom."""
_MAX_IMAGES = 1 << 27


def wrap(positions: Array, box: Array) -> Array:
    """Move each atom by whole cell vectors into the cell that the box's rows span from the origin."""
    with arguments.namespace(positions, box) as xp:
        positions = arguments.vectors(xp, "positions", positions)
        return cell.wrap(xp, positions, arguments.boxes(xp, box, positions), positions.dtype)


@dataclass(frozen=True, eq=False)
class Ghosts:
    """Periodic images of atoms."""

    source: Array
    """(ghost,) atom indices, ascending."""
    shift: Array
    """(ghost, 3) whole numbers of cells."""

    def positions(self, positions: Array, box: Array) -> Array:
        """`positions[source] + shift @ box`, for one frame or a batch. The atoms and the box may have moved."""
        with arguments.namespace(positions, box, self.source) as xp:
            positions = arguments.vectors(xp, "positions", positions)
            source = arguments.indices(xp, "source", self.source, positions.shape[-2])
            moves = matmul(xp.asarray(self.shift, np.float64), arguments.boxes(xp, box, positions))
            return (positions[..., source, :] + moves).astype(positions.dtype)


def ghosts(positions: Array, box: Array, cutoff: float) -> Ghosts:
    """The images of one wrapped frame that lie outside the cell, but less than `cutoff` beyond each face's plane."""
    with arguments.namespace(positions, box) as xp:
        positions, cutoff = (
            arguments.vectors(xp, "positions", positions),
            arguments.positive("cutoff", cutoff, zero=True),
        )
        if positions.ndim != 2:
            raise InputError(f"positions must be one frame, with the shape (atom, 3), not {positions.shape}")
        box = arguments.boxes(xp, box, positions)
        places = cell.fractional(xp, positions, box)
        outside = ~(xp.abs(places - 0.5) < 0.5 + _OUTSIDE).all(axis=1)
        arguments.refuse_any("positions", positions, outside, "lies outside the cell; wrap the frame first")
        lowest, counts = cell.image_ranges(xp, places, box, cutoff)
        if (images := float(counts.prod(axis=1).sum()) - len(positions)) > _MAX_IMAGES:
            raise InputError(f"cutoff = {cutoff:g} gives {images:.3g} ghosts, and the limit is {_MAX_IMAGES:,}")
        return Ghosts(*cell.list_images(xp, lowest, counts))
