"""The part of a pair pass that one tile evaluates, which both back ends share.

A tile *owns* a block of the cells of the whole frame's search grid (see `columns.py`). Its *ghosts* are the other atoms
that have an image within the cutoff of that block. The sort keeps only these two kinds of atom, in the order that they
have in the whole frame, and only the owned atoms form clusters. The search finds each pair from one of its atoms, by a
rule that depends on that order alone. So exactly one tile finds the pair, and the atoms need no renumbering.

If a frame has no box, or a coordination sum's range reaches half of it, blocks would not divide the work. The tiles are
then *interleaved*: each keeps all the atoms, and they take the clusters in turn.
"""

import math
from typing import NamedTuple

import numpy as np

from mdflow.backends.images import images_to_try
from mdflow.model.arrays import Ints, Reals
from mdflow.model.partition import Tile
from mdflow.model.terms import Pairs

_ROUNDING = 1e-5
"""The margin around a tile for the rounding of positions, as a fraction of the box's longest edge."""


class Regions(NamedTuple):
    """The place of one tile in each frame of a batch."""

    owned: Ints
    """The first owned cell along each axis, and the cell after the last, with shape (frame, 2, xyz)."""
    turns: Ints
    """The number of interleaved tiles and this tile's turn among them, or zeros for a block, with shape (frame, 2)."""
    bounds: Reals
    """The middle and the half edges of the block whose atoms the sort keeps, with shape (side, frame, 2, xyz)."""


def whole_frames(frames: int) -> Regions:
    """Return the regions of a pass that is not split, as those of a single interleaved tile."""
    turns = np.full((frames, 2), (1, 0), np.int32)
    return Regions(np.zeros((frames, 2, 3), np.int32), turns, np.empty((0, 0, 2, 3)))


def tile_regions(tile: Tile, pairs: Pairs, box: Reals, shapes: Ints) -> Regions:
    """Return a tile's regions in frames with these boxes. `shapes` are those of the grids of the pass's first side."""
    place = np.unravel_index(tile.number, tile.shape) + np.array([[0], [1]])
    owned = shapes[:, None] * place // tile.shape
    interleaved = tile.boxless | (pairs.counting and images_to_try(box, pairs.cutoff)[:, 0] > 0)
    turns = np.outer(interleaved, (math.prod(tile.shape), tile.number))

    edges = box.diagonal(axis1=1, axis2=2)
    low, high = np.moveaxis(owned * (edges / shapes)[:, None], 1, 0)
    half = (high - low) / 2 + _ROUNDING * edges.max(axis=1, keepdims=True)
    # The first of two sides is never searched, so it needs no ghosts. A tile without cells keeps no atom.
    reaches = (0, pairs.cutoff) if pairs.split else (pairs.cutoff,)
    empty = (low == high).any(axis=1, keepdims=True)
    bounds = [np.stack([(low + high) / 2, np.where(empty, -edges, half + reach)], axis=1) for reach in reaches]
    return Regions(np.array(owned, np.int32, order="C"), np.array(turns, np.int32, order="C"), np.array(bounds))
