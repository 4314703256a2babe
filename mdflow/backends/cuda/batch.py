"""A batch of frames as the kernels see it, and the reduction of their partial sums to `Sums`."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import TypeAlias

import cupy
import numpy as np

from mdflow.backends.cuda.launch import Kernels, blocks_for, struct
from mdflow.backends.cuda.scatter import wide_sums
from mdflow.backends.cuda.source import C_TYPES, THREADS
from mdflow.backends.protocol import DeviceFrames
from mdflow.model.arrays import Array
from mdflow.model.forms import TERMS
from mdflow.model.sums import ComputeFlags, Sums
from mdflow.model.terms import Groups

WARP = 32
COMPONENTS = 7
"""The numbers in an energy and its symmetric virial: one and six."""


class Batch:
    """The frames, the `Sums` and the temporary fixed-point sums of one evaluation.

    `compute_flags` says which of the sums the kernels add to through the batch. The tables of `groups` are on the GPU.
    `argument` is the struct `Batch` of batch.cuh. If `slots` is given, the per-atom sums are those of `TileSums`, with
    so many rows.
    """

    def __init__(
        self,
        frames: DeviceFrames,
        sums: Sums,
        compute_flags: ComputeFlags,
        groups: Groups | None = None,
        slots: int | None = None,
    ) -> None:
        positions, self.box, self.host_box = frames.positions, frames.box, frames.host_box
        self.frames, self.atoms, _ = positions.shape
        self.sums, self.compute_flags, self.groups = sums, compute_flags, groups
        self.slab_places = frames.slab_places
        self.real = positions.dtype.type
        self._components = COMPONENTS if compute_flags.virial else 1
        self._per_atom_shape = (self.frames, self.atoms) if slots is None else (1, slots)
        self._fixed_sums = [
            cupy.zeros((*self._per_atom_shape, count + 1), np.int64) if needed else None
            for count, needed in ((3, compute_flags.forces), (self._components, compute_flags.per_atom))
        ]
        self._group_matrix = wide_sums(self.frames, *groups.shape) if groups else None
        labels, places, shape = groups or (None, None, (0, 0))
        self.argument = struct(
            positions,
            self.box,
            *self._fixed_sums,
            self._group_matrix,
            labels,
            places,
            *map(int, shape),
            self.frames,
            self._per_atom_shape[1],
        )

    def kernels(self, file: str, **options: object) -> Kernels:
        """Return a CUDA file's variant for this batch's precision and wanted sums, which `options` may override."""
        flags = {name.upper(): value for name, value in self.compute_flags._asdict().items()}
        return Kernels(file, REAL=C_TYPES[self.real], **flags | options)

    @contextmanager
    def partials(self, term: str | None, threads: int, *, virial: bool = True) -> Iterator[Array]:
        """Yield room for each warp's sums in a launch of `threads`. On leaving, add them to `term` and the virial.

        With groups it yields None, since energies then go to the group matrix.
        """
        if self.groups:
            yield None
            return
        components = self._components if virial else 1
        warps = blocks_for(threads) * THREADS // WARP
        partials = cupy.empty((self.frames, components, warps))
        yield partials
        targets = self.sums.energy, len(TERMS), TERMS.index(term) if term else 0, self.sums.virial
        self.kernels("totals.cu").launch("add_partials", components * THREADS, self.frames, partials, warps, *targets)

    @contextmanager
    def pair_partials(self, term: str | None, second_term: str | None, threads: int) -> Iterator[tuple[Array, Array]]:
        """Yield the fields of `Partials` in energy_virial.cuh, as `partials` does."""
        with (
            self.partials(term, threads) as first,
            self.partials(second_term, threads, virial=False) if second_term else nullcontext() as second,
        ):
            yield first, second

    def finish(self) -> None:
        """Add the fixed-point forces, per-atom shares and group matrix to `sums`, after the last stage."""
        totals, sums = self.kernels("totals.cu"), self.sums
        frames, atoms = self._per_atom_shape
        if self.compute_flags.forces:
            totals.launch("add_forces", atoms, frames, self.argument, sums.forces)
        if self.compute_flags.per_atom:
            totals.launch("add_shares", atoms, frames, self.argument, sums.atom_energy, sums.atom_virial)
        if self.groups:
            totals.launch("add_group_matrix", math.prod(self.groups.shape), self.frames, self.argument, sums.by_group)


Stage: TypeAlias = Callable[[Batch], None]
"""A function that launches the kernels of some interactions on a batch."""
