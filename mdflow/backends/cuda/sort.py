"""The launches that sort a pass's atoms into the search grid, for whole frames or for one tile of them."""

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import cupy
import numpy as np

from mdflow.backends.cuda.batch import WARP, Batch
from mdflow.backends.cuda.launch import Kernels, blocks_for, struct
from mdflow.backends.cuda.source import THREADS
from mdflow.backends.tiles import Regions
from mdflow.model.arrays import Array, Ints


class Side(NamedTuple):
    """One side of a pass, in the frames of a batch."""

    argument: Any
    """The struct `Side` of sort.cu."""
    atoms: int
    shapes: Ints
    """The shape of each frame's grid, on the host."""

    @property
    def cells(self) -> int:
        """The most cells that the grid of any frame has."""
        return int(self.shapes.prod(axis=1).max())


class Grid(NamedTuple):
    """The fields of `Grid` in columns.cuh."""

    shapes: Array
    starts: Array
    points: Array
    attributes: Array
    atoms: int
    cells: int


def _kernels(batch: Batch) -> Kernels:
    return batch.kernels("sort.cu", VIRIAL=False, FORCES=False, PER_ATOM=False)


def _empty_slots(batch: Batch, slots: int) -> tuple[Array, Array]:
    """Return room for the points and the attributes of a grid."""
    return cupy.empty((slots + WARP, 4), batch.real), cupy.empty((slots, 4), np.int32)


def sort_frames(batch: Batch, side: Side) -> Grid:
    """Sort all the atoms of one side."""
    atoms, frames, cells, sort = side.atoms, batch.frames, side.cells, _kernels(batch)
    counts, starts = cupy.zeros(frames * cells + 1, np.int32), cupy.empty(frames * cells + 1, np.int32)
    grid = Grid(cupy.asarray(side.shapes), starts, *_empty_slots(batch, frames * atoms), atoms, cells)
    ranks, cell_members = cupy.empty((2, frames, atoms, 2), np.int32)
    argument = struct(*grid)
    sort.launch("count_cells", atoms, frames, batch.argument, argument, side.argument, counts, ranks)
    cupy.cumsum(counts, dtype=np.int32, out=starts)
    sort.launch("fill_cells", atoms, frames, argument, ranks, cell_members)
    sort.launch("order_cells", atoms, frames, batch.argument, argument, side.argument, cell_members)
    return grid


class TileSort:
    """The sort of a tile's atoms and ghosts. The sides share one range of slots, the second after the first.

    Creating it counts the atoms, since their number decides how much memory the rest takes. `wait_for` copies an array
    to the host in the middle of a stream.
    """

    def __init__(
        self, batch: Batch, sides: Sequence[Side], regions: Regions, wait_for: Callable[[Array], Ints]
    ) -> None:
        self._batch, self._sides = batch, sides
        frames = batch.frames
        first_cells = list(accumulate((frames * side.cells for side in sides), initial=0))
        counts, starts = cupy.zeros(first_cells[-1] + 1, np.int32), cupy.empty(first_cells[-1] + 1, np.int32)
        self._counts = [counts[first:] for first in first_cells[:-1]]
        self._grids = [
            Grid(cupy.asarray(side.shapes), starts[first:], None, None, side.atoms, side.cells)
            for side, first in zip(sides, first_cells, strict=False)
        ]
        self._kept = [cupy.empty((frames, blocks_for(side.atoms) * THREADS // WARP), np.uint32) for side in sides]
        bounds, turns = cupy.asarray(regions.bounds.astype(batch.real, order="C")), cupy.asarray(regions.turns)
        for number, side in enumerate(sides):
            common = batch.argument, struct(*self._grids[number]), side.argument
            outputs = self._counts[number], self._kept[number]
            _kernels(batch).launch("count_tile_cells", side.atoms, frames, *common, bounds[number], turns, *outputs)
        cupy.cumsum(counts, dtype=np.int32, out=starts)
        self._first_slots = wait_for(starts.take(cupy.asarray(first_cells))).tolist()
        self.slots: int = self._first_slots[-1]
        """The number of atoms that the tile keeps, in all frames together."""

    def finish(self, rows: Array) -> list[Grid]:
        """Return each side's grid. Unless `rows` is None, fill it as `TileSums.rows`."""
        batch, sort = self._batch, _kernels(self._batch)
        points, attributes = _empty_slots(batch, self.slots)
        cell_members = cupy.empty((self.slots, 2), np.int32)
        grids = [grid._replace(points=points, attributes=attributes) for grid in self._grids]
        for number, side in enumerate(self._sides):
            first, stop = self._first_slots[number : number + 2]
            if first < stop:
                common = batch.argument, struct(*grids[number]), side.argument
                inputs = self._kept[number], self._counts[number]
                sort.launch("fill_tile_cells", side.atoms, batch.frames, *common, *inputs, cell_members)
                sort.launch("order_tile_cells", stop - first, 1, *common, cell_members, first, stop, rows)
        return grids
