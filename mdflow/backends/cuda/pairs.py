"""The stage that launches a pass over pairs."""

from contextlib import nullcontext

import cupy
import numpy as np

from mdflow.backends.columns import CLUSTER, grid_shapes
from mdflow.backends.cuda.batch import WARP, Batch
from mdflow.backends.cuda.launch import Kernels, struct
from mdflow.backends.cuda.passes import Pass
from mdflow.backends.cuda.source import CLUSTERS_PER_WARP
from mdflow.backends.images import images_to_try
from mdflow.model.arrays import Array
from mdflow.model.system import Exclusions

_WINDOW_WORDS = 2
"""The size of an `ExclusionWindow` of exclusions.cuh, in 64-bit words."""


class PairStage:
    """The stage that sorts each frame's atoms into a grid, and then searches and evaluates in one kernel."""

    def __init__(self, pair_pass: Pass, real: type[np.floating]) -> None:
        pairs, self._potential, self._second_term = pair_pass
        self._term, self._cutoff, self._sides, self._real = pairs.term, pairs.cutoff, pairs.sides, real
        self._atoms = cupy.asarray(pairs.atoms, np.int32)
        values = (self._potential.charges, real), (self._potential.types, np.int32)
        self._values = [None if column is None else cupy.asarray(column, dtype) for column, dtype in values]
        self._tables = _exclusion_tables(pairs.exclusions)
        self._exclusions = struct(*self._tables)
        self._options = {"COUNTING": pairs.counting, "STRETCHED": pairs.stretch is not None, "SPLIT": pairs.split > 0}
        self._stretch = struct(np.array(np.eye(3) if pairs.stretch is None else pairs.stretch, real))

    def __call__(self, batch: Batch) -> None:
        sides = [self._sort(batch, side) for side in self._sides]
        threads = -(-len(self._sides[0]) // (CLUSTER * CLUSTERS_PER_WARP)) * WARP
        accumulator = "GroupAccumulator" if batch.groups else "TotalsAccumulator"
        options = self._options | {
            "POTENTIAL": self._potential.name,
            "ACCUMULATOR": accumulator,
            "CLUSTERS_PER_WARP": CLUSTERS_PER_WARP,
        }
        images, choices = None, {(0, 0)}
        if options["COUNTING"]:
            to_try = images_to_try(batch.host_box, self._cutoff)
            images, choices = cupy.asarray(to_try), set(map(tuple, to_try.tolist()))
        grids = struct(*sides[0]), struct(*sides[-1])
        space = self._real(self._cutoff), images, self._stretch
        arguments = *grids, self._atoms, self._exclusions, *space, self._potential.fields
        second_partials = (
            batch.partials(self._second_term, threads, virial=False) if self._second_term else nullcontext()
        )
        with batch.partials(self._term, threads) as first, second_partials as second:
            for layers, rows in choices:
                kernels = batch.kernels("pairs.cu", **options, LAYERS=layers, ROWS=rows)
                kernels.launch("pairs", threads, batch.frames, batch.argument, struct(first, second), *arguments)

    def _sort(self, batch: Batch, side: range) -> tuple[Array, ...]:
        """Sort one side's atoms, and return the fields of its `Grid` in columns.cuh."""
        count, frames = len(side), batch.frames
        members = struct(self._atoms, *self._values, side.start)
        host_shapes = grid_shapes(batch.host_box, count, self._cutoff)
        shapes, cells = cupy.asarray(host_shapes), int(host_shapes.prod(axis=1).max())
        counts, starts = cupy.zeros(frames * cells + 1, np.int32), cupy.empty(frames * cells + 1, np.int32)
        points = cupy.empty((frames * count + WARP, 4), self._real)
        attributes = cupy.empty((frames, count, 4), np.int32)
        ranks, cell_members = cupy.empty((2, frames, count, 2), np.int32)
        fields = shapes, starts, points, attributes, count, cells
        grid = struct(*fields)

        sort = batch.kernels("sort.cu", VIRIAL=False, FORCES=False, PER_ATOM=False)
        sort.launch("count_cells", count, frames, batch.argument, grid, members, counts, ranks)
        cupy.cumsum(counts, dtype=np.int32, out=starts)
        sort.launch("fill_cells", count, frames, grid, ranks, cell_members)
        sort.launch("order_cells", count, frames, batch.argument, grid, members, cell_members)
        return fields


def _exclusion_tables(exclusions: Exclusions) -> list[Array]:
    """Upload the exclusions, and return the fields of `Exclusions` in exclusions.cuh."""
    offsets, partners = (cupy.asarray(part, np.int32) for part in (exclusions.offsets, exclusions.indices))
    windows = cupy.empty((len(offsets) - 1, _WINDOW_WORDS), np.uint64)
    Kernels("exclusions.cu", REAL="float").launch(
        "make_windows", len(windows), 1, offsets, partners, len(windows), windows
    )
    return [windows, offsets, partners]
