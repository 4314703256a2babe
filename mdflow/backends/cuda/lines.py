"""The launches that divide tensors among slabs: those of atoms, of lines, of bonded interactions and of pairs."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import cupy
import numpy as np

from mdflow.backends.cuda.batch import WARP, Batch
from mdflow.backends.cuda.launch import Kernels, struct
from mdflow.backends.cuda.sort import Grid
from mdflow.backends.cuda.source import C_TYPES, THREADS
from mdflow.backends.protocol import DeviceFrames, SlabOperator
from mdflow.model.arrays import Array
from mdflow.model.lines import MIN_RISE, MIN_SINE, Lines, SlabPlaces
from mdflow.model.sums import ComputeFlags, Sums
from mdflow.model.system import Bonded

_UPPER = 6
"""The components of a symmetric tensor."""
_MAX_COPY_ROWS = 1 << 15
"""The most rows for each copy of the sums, which keeps their words from overflowing."""
_BUSY_SLABS = 1024
"""The slabs in all copies together, at which the threads seldom add to the same word at once."""
_ROWS_PER_BLOCK = 1024
"""The atoms or lines that one block adds up in shared memory. On an H200, half or twice as many take as long."""
_ATOMS_PER_THREAD = 4
"""The atoms that one thread places in slabs, over which the cost of finding the slabs' normal is spread."""
_LINES = Kernels("lines.cu", REAL="double", ROWS_PER_BLOCK=_ROWS_PER_BLOCK)


class SlabSums:
    """Zeroed sums by slab for about `rows` tensors in each frame. `argument` is the struct of slab_sums.cuh."""

    def __init__(self, places: SlabPlaces, rows: int) -> None:
        self._frames, self._slabs = len(places.coordinates), places.slabs
        copies = max(-(-rows // _MAX_COPY_ROWS), min(_BUSY_SLABS // places.slabs, 32), 1)
        self._arrays = (
            cupy.ascontiguousarray(places.coordinates),
            cupy.ascontiguousarray(places.gradients),
            *cupy.zeros((2, self._frames, copies, places.slabs, 2, _UPPER), np.int64),
            cupy.zeros(self._frames, np.int32),
        )
        self.argument = struct(*self._arrays, places.coordinates.shape[1], places.slabs, copies)

    def finish(self, kernels: Kernels, name: str, rows: int, *arguments: Any) -> Array:
        """Add `rows` rows with the named kernel, and return the slabs' tensors as (frame, slab, i, j)."""
        kernels.launch(name, rows * _UPPER, self._frames, self.argument, *arguments)
        return self._tensors()

    def finish_by_block(self, name: str, rows: int, *arguments: Any) -> Array:
        """Do as `finish` does, with a kernel of lines.cu in which a block takes many rows."""
        _LINES.launch(name, (rows // _ROWS_PER_BLOCK + 1) * THREADS, self._frames, self.argument, *arguments)
        return self._tensors()

    def _tensors(self) -> Array:
        out = cupy.empty((self._frames, self._slabs, 3, 3))
        _LINES.launch("finish_slabs", _UPPER * WARP, self._frames, self.argument, out)
        return out


def slab_coordinates(positions: Array, box: Array, axis: int, origins: Array, slabs: int) -> Array:
    """Implement `Backend.slab_coordinates`."""
    (frames, atoms, _), out = positions.shape, cupy.empty(positions.shape[:2])
    kernels = Kernels("slab_places.cu", REAL=C_TYPES[positions.dtype.type])
    arguments = *map(cupy.ascontiguousarray, (positions, box, origins)), atoms, axis, slabs, out
    kernels.launch("place_in_slabs", atoms // _ATOMS_PER_THREAD + 1, frames, *arguments)
    return out


def sum_points(places: SlabPlaces, tensors: Array) -> Array:
    """Implement `Backend.sum_points`."""
    atoms, tensors = places.coordinates.shape[1], cupy.ascontiguousarray(tensors)
    return SlabSums(places, atoms).finish_by_block("add_points", atoms, tensors, atoms if tensors.ndim == 4 else 0)


def sum_lines(places: SlabPlaces, lines: Lines) -> Array:
    """Implement `Backend.sum_lines`."""
    count, starts = len(lines.starts), cupy.ascontiguousarray(lines.starts, np.int32)
    arms, forces = cupy.ascontiguousarray(lines.arms), cupy.ascontiguousarray(lines.forces)
    return SlabSums(places, count).finish_by_block("add_lines", count, count, starts, arms, forces)


def sum_interactions(places: SlabPlaces, chains: Array, copies: DeviceFrames, forces: Array) -> Array:
    """Implement `Backend.sum_interactions`."""
    count, atoms = chains.shape
    kernels = Kernels("central_forces.cu", REAL="double", ATOMS=atoms)
    arguments = count, chains, copies.box, copies.positions, forces, np.float64(MIN_SINE)
    return SlabSums(places, count * atoms).finish(kernels, "add_interactions", count, *arguments)


def load_bond_lines(group: Bonded, real: type[np.floating]) -> SlabOperator:
    """Implement `Backend.load_bond_lines`."""
    count = len(group.atoms)
    tables = cupy.asarray(group.atoms, np.int32, "C"), cupy.asarray(group.parameters, real, "C")

    def sum_bonds(frames: DeviceFrames, places: SlabPlaces) -> Array:
        batch = Batch(frames, Sums(None, None, None), ComputeFlags())
        kernels = batch.kernels("bond_lines.cu", FORM=group.form)
        return SlabSums(places, count).finish(kernels, "add_bonds", count, batch.argument, count, *tables)

    return sum_bonds


@contextmanager
def pair_lines(batch: Batch, grid: Grid, atoms: Array, cutoff: float, *, in_tile: bool) -> Iterator[tuple[Any, ...]]:
    """Yield the later fields of `LineTargets` in pair_lines.cuh. On leaving, add the pass's lines and forces."""
    assert batch.slab_places
    sums = SlabSums(batch.slab_places, grid.atoms)
    densities = cupy.zeros((len(grid.attributes), _UPPER + 1), np.int64)
    yield densities, sums.argument, batch.real(MIN_RISE * cutoff)
    arguments = batch.argument, struct(*grid), atoms, densities, int(in_tile)
    batch.sums.by_slab[...] += sums.finish(batch.kernels("densities.cu"), "add_densities", grid.atoms, *arguments)
