"""The stage that takes a pass's pairs bundle by bundle. bundles.py says what a bundle is."""

from typing import Any

import cupy
import numpy as np

from mdflow.backends.columns import grid_shapes
from mdflow.backends.cuda.batch import WARP, Batch, Stage
from mdflow.backends.cuda.bundles import Bundles, bundles_of
from mdflow.backends.cuda.launch import struct
from mdflow.backends.cuda.passes import Pass
from mdflow.backends.cuda.sort import Side, sort_frames
from mdflow.backends.cuda.source import bundle_options
from mdflow.backends.protocol import DeviceFrames
from mdflow.model.arrays import Array
from mdflow.model.sums import ComputeFlags
from mdflow.model.terms import BUNDLE, Groups

_MIN_PLAIN_FOR_SHARES = 0.6
"""The fraction of plain bundles below which per-atom shares are better taken atom by atom.

On an H200, a protein in water gains a fifth, and a bilayer in CHARMM's water, which has no plain bundle, loses 14%.
"""


def bundle_stage(
    pair_pass: Pass, groups: Groups | None, compute_flags: ComputeFlags, real: type[np.floating]
) -> Stage | None:
    """Return the stage that takes a pass by bundles, or None if these sums come faster atom by atom."""
    if compute_flags.forces and not compute_flags.per_atom:
        return None
    bundles = bundles_of(pair_pass, groups)
    if not bundles or (compute_flags.per_atom and bundles.is_plain.mean() < _MIN_PLAIN_FOR_SHARES):
        return None
    return _BundleStage(pair_pass, bundles, real)


class _BundleStage:
    """The stage that sorts each frame's bundles into a grid, and then searches and evaluates in one kernel.

    It gives forces only together with per-atom shares.
    """

    def __init__(self, pair_pass: Pass, bundles: Bundles, real: type[np.floating]) -> None:
        pairs, self._potential, self._second_term = pair_pass
        self._term, self._cutoff, self._count = pairs.term, pairs.cutoff, len(bundles.atoms)
        self._bundles, self._numbers = cupy.asarray(bundles.table(real)), cupy.arange(self._count, dtype=np.int32)
        self._exclusions = [cupy.asarray(table, np.int32, "C") for table in bundles.exclusion_tables()]
        cutoffs = real(self._cutoff), real(self._cutoff**2)
        self._atom_pairs = struct(self._potential.fields, struct(*self._exclusions), *cutoffs)
        self._plain_label = int(bundles.labels[bundles.is_plain.argmax()])

    def __call__(self, batch: Batch) -> None:
        assert not batch.slab_places, "The passes whose lines go to slabs have no carriers."
        name, more = ("bundle_shares", ()) if batch.compute_flags.per_atom else ("bundle_pairs", (self._plain_label,))
        sizes = bundle_options(batch.compute_flags.per_atom, batch.real)
        grid, _arrays = self._sort(batch, sizes["BUNDLES_PER_CLUSTER"])
        threads = -(-self._count // (sizes["BUNDLES_PER_CLUSTER"] * sizes["CLUSTERS_PER_WARP"])) * WARP
        kernels = batch.kernels(f"{name}.cu", POTENTIAL=self._potential.name, **sizes, GROUPS=bool(batch.groups))
        with batch.pair_partials(self._term, self._second_term, threads) as partials:
            tables = self._bundles, self._atom_pairs, *more
            kernels.launch(name, threads, batch.frames, batch.argument, struct(*partials), grid, *tables)

    def _sort(self, batch: Batch, cluster: int) -> tuple[Any, list[Array]]:
        """Return the `BundleGrid` of bundles.cuh, and the arrays to which it points."""
        frames, count = batch.frames, self._count
        sort = batch.kernels("bundle_sort.cu", VIRIAL=False, FORCES=False, PER_ATOM=False)
        centres = cupy.empty((frames, count, 3), batch.real)
        sort.launch("find_centres", count, frames, batch.argument, self._bundles, count, centres)
        of_centres = Batch(DeviceFrames(centres, batch.box, batch.host_box), batch.sums, ComputeFlags())
        shapes = grid_shapes(batch.host_box, count, self._cutoff, cluster)
        grid = sort_frames(of_centres, Side(struct(self._numbers, None, None, 0), count, shapes))
        arrays = [
            cupy.empty((frames * count, 4), np.int32),
            *cupy.empty((BUNDLE, frames * count, 4), batch.real),
            cupy.zeros(frames, np.uint32),
        ]
        bundle_grid = struct(struct(*grid), *arrays)
        sort.launch("fill_bundles", count, frames, batch.argument, self._bundles, bundle_grid)
        return bundle_grid, [grid, *arrays]
