"""The CPU's choice of a tile's atoms and clusters, as `backends/tiles.py` describes it."""

import math

import numpy as np

from mdflow.backends.cpu.jit import inner, kernel
from mdflow.backends.cpu.search import Grid, cell_number, column_number
from mdflow.backends.cpu.space import Vector, into_brick, plus, row
from mdflow.backends.tiles import Regions
from mdflow.model.arrays import Bools, Ints, Reals


@kernel
def mark_kept(positions: Reals, boxes: Reals, atoms: Ints, split: int, regions: Regions, kept: Bools) -> None:
    """Set `kept`, with shape (frame, atom of the pass), for the atoms that the tile owns and for its ghosts."""
    for frame in range(len(positions)):
        box = boxes[frame]
        per_edge = 1 / box[0, 0], 1 / box[1, 1], 1 / box[2, 2]
        for side in range(len(regions.bounds)):
            middle, half = row(regions.bounds[side, frame], 0), row(regions.bounds[side, frame], 1)
            for atom in range(split, len(atoms)) if side else range(split or len(atoms)):
                offset = plus(into_brick(row(positions[frame], atoms[atom]), box), -1.0, middle)
                kept[frame, atom] = regions.turns[frame, 0] > 0 or _has_image_within(offset, half, box, per_edge)


@inner
def _has_image_within(offset: Vector, half: Vector, box: Reals, per_edge: Vector) -> bool:
    """Return whether an image of the vector lies in the block around the origin that has these half edges."""
    for c in _shifts(offset[2], half[2], per_edge[2]):
        x, y = offset[0] - c * box[2, 0], offset[1] - c * box[2, 1]
        for b in _shifts(y, half[1], per_edge[1]):
            along = x - b * box[1, 0]
            if abs(along - np.rint(along * per_edge[0]) * box[0, 0]) <= half[0]:
                return True
    return False


@inner
def _shifts(offset: float, half: float, per_edge: float) -> range:
    """Return the numbers of box edges whose subtraction brings an offset to within `half` of zero."""
    return range(math.ceil((offset - half) * per_edge), math.floor((offset + half) * per_edge) + 1)


@inner
def list_runs(grid: Grid, shape: Ints, regions: Regions, frame: int, runs: Ints) -> int:
    """Fill `runs` with the first slot and the end of each run of slots that form clusters, and return their number.

    A block has a run in each of its columns. An interleaved tile has one run of all the slots.
    """
    if regions.turns[frame, 0]:
        runs[0, 0], runs[0, 1] = 0, grid.start[shape[0] * shape[1] * shape[2]]
        return 1
    first, stop = regions.owned[frame, 0], regions.owned[frame, 1]
    count = 0
    for x in range(first[0], stop[0] if first[2] < stop[2] else first[0]):
        for y in range(first[1], stop[1]):
            column = column_number(shape, x, y)
            bottom, top = cell_number(shape, column, first[2]), cell_number(shape, column, stop[2] - 1)
            runs[count, 0], runs[count, 1] = grid.start[min(bottom, top)], grid.start[max(bottom, top) + 1]
            count += 1
    return count
