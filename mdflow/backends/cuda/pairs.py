"""Launch a pair pass: sort each frame's atoms, then search and evaluate in one kernel."""

from typing import Any

import cupy
import numpy as np

from mdflow.backends.columns import CLUSTER, grid_shapes
from mdflow.backends.cuda.batch import WARP, Batch
from mdflow.backends.cuda.launch import Kernels, struct
from mdflow.backends.images import images_to_try
from mdflow.model.arrays import Array
from mdflow.model.system import Exclusions
from mdflow.model.work import Coulomb, LennardJones, Pairs, Rational, Step

_WINDOW_WORDS = 2


class PairStage:
    def __init__(self, pairs: Pairs, real: type[np.floating]) -> None:
        self._term, self._cutoff, self._sides, self._real = pairs.term, pairs.cutoff, pairs.sides, real
        self._atoms = cupy.asarray(pairs.atoms, np.int32)
        self._tables = _exclusion_tables(pairs.exclusions)
        self._exclusions = struct(*self._tables)
        self._options = {"COUNTING": pairs.counting, "STRETCHED": pairs.stretch is not None, "SPLIT": pairs.split > 0}
        self._stretch = struct(np.array(np.eye(3) if pairs.stretch is None else pairs.stretch, real))
        self._potential_type, values, fields = self._described(pairs)
        self._values, self._potential = cupy.asarray(values, real), struct(*fields)

    def _described(self, pairs: Pairs) -> tuple[str, Array, tuple[Any, ...]]:
        """The potential's C++ type, its value for each atom, and its fields."""
        real, unused = self._real, cupy.zeros(len(pairs.atoms), self._real)
        match form := pairs.potential:
            case Coulomb():
                fields = real(2 / pairs.cutoff**2), form.polynomials.astype(real)
                return f"Coulomb<{form.polynomials.shape[1]}>", form.charges, fields
            case LennardJones():
                self._tables.append(table := cupy.asarray(form.table, real, "C"))
                shape = real(form.switch), real(form.fade), form.corrections.astype(real)
                return f"LennardJones<{int(form.switch < pairs.cutoff)}>", form.types, (table, len(table), *shape)
            case Rational():
                template = f"{form.common}, {form.low}, {form.excess}, {int(form.rising)}, {int(form.d0 > 0)}"
                return f"Rational<{template}>", unused, (np.array([form.r0, form.d0, form.offset, form.gain], real),)
            case Step():
                return "Step", unused, (np.uint8(0),)  # An empty struct takes a byte.

    def __call__(self, batch: Batch) -> None:
        sides = [self._sorted(batch, side) for side in self._sides]
        threads = -(-len(self._sides[0]) // CLUSTER) * WARP
        options = self._options | {"POTENTIAL": self._potential_type, "SINK": "ByGroup" if batch.groups else "Totals"}
        images, choices = None, {(0, 0)}
        if options["COUNTING"]:
            to_try = images_to_try(batch.host_box, self._cutoff)
            images, choices = cupy.asarray(to_try), set(map(tuple, to_try.tolist()))
        grids, space = (struct(*sides[0]), struct(*sides[-1])), (self._real(self._cutoff), images, self._stretch)
        arguments = *grids, self._atoms, self._exclusions, *space, self._potential
        with batch.partials(self._term, threads) as partials:
            for layers, rows in choices:
                kernels = batch.kernels("pairs.cu", **options, LAYERS=layers, ROWS=rows)
                kernels.launch("pairs", threads, batch.frames, batch.argument, partials, *arguments)

    def _sorted(self, batch: Batch, side: range) -> tuple[Array, ...]:
        """The fields of a `Grid`."""
        count, frames, atoms, values = len(side), batch.frames, self._atoms[side.start :], self._values[side.start :]
        host_shapes = grid_shapes(batch.host_box, count, self._cutoff)
        shapes, cells = cupy.asarray(host_shapes), int(host_shapes.prod(axis=1).max())
        counts, starts = cupy.zeros(frames * cells + 1, np.int32), cupy.empty(frames * cells + 1, np.int32)
        points, members = cupy.empty((frames, count, 4), self._real), cupy.empty((frames, count), np.int32)
        tickets, arrivals = cupy.empty((frames, count, 2), np.int32), cupy.empty((frames, count), np.int32)
        grid = struct(*(fields := (shapes, starts, points, members, count, cells)))

        sort = batch.kernels("sort.cu", VIRIAL=False, FORCES=False, PER_ATOM=False)
        sort.launch("count_cells", count, frames, batch.argument, grid, atoms, counts, tickets)
        cupy.cumsum(counts, dtype=np.int32, out=starts)
        sort.launch("fill_cells", count, frames, grid, tickets, arrivals)
        sort.launch("order_cells", count, frames, batch.argument, grid, atoms, values, side.start, tickets, arrivals)
        return fields


def _exclusion_tables(exclusions: Exclusions) -> list[Array]:
    """The fields of `Exclusions` in exclusions.cuh."""
    offsets, partners = (cupy.asarray(part, np.int32) for part in (exclusions.offsets, exclusions.indices))
    windows = cupy.empty((len(offsets) - 1, _WINDOW_WORDS), np.uint64)
    Kernels("windows.cu", REAL="float").launch(
        "make_windows", len(windows), 1, offsets, partners, len(windows), windows
    )
    return [windows, offsets, partners]
