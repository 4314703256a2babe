"""The CPU's choice of a tile's atoms and clusters, as `backends/tiles.py` describes it."""

import numpy as np

from mdflow.backends.cpu.jit import inner, kernel
from mdflow.backends.cpu.search import Grid, cell_number, column_number
from mdflow.backends.cpu.space import plus, row
from mdflow.backends.tiles import Regions
from mdflow.model.arrays import Bools, Ints, Reals


@kernel
def mark_kept(positions: Reals, boxes: Reals, atoms: Ints, split: int, regions: Regions, kept: Bools) -> None:
    """Set `kept`, with shape (frame, atom of the pass), for the atoms that the tile owns and for its ghosts."""
    for frame in range(len(positions)):
        for number in range(len(regions.bounds)):
            side = range(split, len(atoms)) if number else range(split or len(atoms))
            if regions.turns[frame, 0]:
                kept[frame, side.start : side.stop] = True
            else:
                _mark_side(positions[frame], boxes[frame], atoms, side, regions.bounds[number, frame], kept[frame])


@inner
def _mark_side(positions: Reals, box: Reals, atoms: Ints, side: range, bounds: Reals, kept: Bools) -> None:
    """Mark the atoms that have an image within the bounds.

    Every atom tries equally many images, from the lowest that could be inside. Stopping early would take longer,
    since the processor cannot predict it.
    """
    middle, half = row(bounds, 0), row(bounds, 1)
    a, b, c = row(box, 0), row(box, 1), row(box, 2)
    per_a, per_b, per_c = 1 / a[0], 1 / b[1], 1 / c[2]
    layers, rows = int(2 * half[2] * per_c) + 1, int(2 * half[1] * per_b) + 1
    for atom in side:
        offset = plus(row(positions, np.uint32(atoms[atom])), -1.0, middle)
        inside = False
        for layer in range(layers):
            x, y, z = plus(offset, -layer - np.ceil((offset[2] - half[2]) * per_c), c)
            for line in range(rows):
                shift = line + np.ceil((y - half[1]) * per_b)
                along = x - shift * b[0]
                along -= np.rint(along * per_a) * a[0]
                inside |= (abs(along) <= half[0]) & (y - shift * b[1] >= -half[1]) & (z >= -half[2])
        kept[atom] = inside | np.isnan(offset[0] + offset[1] + offset[2])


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
