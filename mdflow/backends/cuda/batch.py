"""A batch as the kernels see it, and the way from their partial sums to `Sums`."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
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
"""Of an energy with its symmetric virial."""


class Batch:
    """`wanted` says which of the sums the kernels add to through the batch. The tables of `groups` are on the GPU."""

    def __init__(self, frames: DeviceFrames, sums: Sums, wanted: ComputeFlags, groups: Groups | None = None) -> None:
        positions, box, self.host_box = frames
        self.frames, self.atoms, _ = positions.shape
        self.sums, self.wanted, self.groups, self.real = sums, wanted, groups, positions.dtype.type
        self._components = COMPONENTS if wanted.virial else 1
        self._fixed = [
            cupy.zeros((self.frames, self.atoms, count + 1), np.int64) if needed else None
            for count, needed in ((3, wanted.forces), (self._components, wanted.per_atom))
        ]
        self._entries = wide_sums(self.frames, *groups.shape) if groups else None
        labels, places, shape = groups or (None, None, (0, 0))
        self.argument = struct(
            positions, box, *self._fixed, self._entries, labels, places, *map(int, shape), self.frames, self.atoms
        )

    def kernels(self, file: str, **options: object) -> Kernels:
        flags = {name.upper(): value for name, value in self.wanted._asdict().items()}
        return Kernels(file, REAL=C_TYPES[self.real], **flags | options)

    @contextmanager
    def partials(self, term: str | None, threads: int, *, virial: bool = True) -> Iterator[Array]:
        """Room for each warp's sums in a launch of `threads`. On leaving, they are added to the term and the virial."""
        if self.groups:
            yield None
            return
        components, warps = self._components if virial else 1, blocks_for(threads) * THREADS // WARP
        partials = cupy.empty((self.frames, components, warps))
        yield partials
        targets = self.sums.energy, len(TERMS), TERMS.index(term) if term else 0, self.sums.virial
        self.kernels("totals.cu").launch("add_partials", components * THREADS, self.frames, partials, warps, *targets)

    def finish(self) -> None:
        totals, sums = self.kernels("totals.cu"), self.sums
        if self.wanted.forces:
            totals.launch("add_forces", 3 * self.atoms, self.frames, self.argument, sums.forces)
        if self.wanted.per_atom:
            entries = self.atoms * (9 if self.wanted.virial else 1)
            totals.launch("add_shares", entries, self.frames, self.argument, sums.atom_energy, sums.atom_virial)
        if self.groups:
            totals.launch("add_entries", math.prod(self.groups.shape), self.frames, self.argument, sums.by_group)


Stage: TypeAlias = Callable[[Batch], None]
