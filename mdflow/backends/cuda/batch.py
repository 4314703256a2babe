"""A batch as the kernels see it, and the way from their partial sums to `Sums`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

import cupy
import numpy as np

from mdflow.backends.cuda.launch import Kernels, blocks_for, struct
from mdflow.backends.cuda.source import C_TYPES, THREADS
from mdflow.backends.protocol import DeviceFrames
from mdflow.model.arrays import Array
from mdflow.model.forms import TERMS
from mdflow.model.sums import Sums

WARP = 32


class Batch:
    def __init__(self, frames: DeviceFrames, sums: Sums) -> None:
        positions, box, self.host_box = frames
        self.frames, self._atoms, _ = positions.shape
        self._sums = sums
        self._options = {
            "REAL": C_TYPES[positions.dtype.type],
            "VIRIAL": sums.virial is not None,
            "FORCES": sums.forces is not None,
        }
        self._fixed = cupy.zeros((self.frames, self._atoms, 4), np.int64) if self.wants_forces else None
        self.argument = struct(positions, box, self._fixed, self._atoms)

    @property
    def wants_forces(self) -> bool:
        return self._sums.forces is not None

    def kernels(self, file: str, **options: object) -> Kernels:
        return Kernels(file, **self._options, **options)

    @contextmanager
    def partials(self, term: str, threads: int) -> Iterator[Array]:
        """Room for each warp's sums in a launch of `threads`. On leaving, they are added to the term and the virial."""
        components, warps = 1 if self._sums.virial is None else 7, blocks_for(threads) * THREADS // WARP
        partials = cupy.empty((self.frames, components, warps))
        yield partials
        targets = self._sums.energy, len(TERMS), TERMS.index(term), self._sums.virial
        self.kernels("totals.cu").launch("add_partials", components * THREADS, self.frames, partials, warps, *targets)

    def finish(self) -> None:
        if self.wants_forces:
            self.kernels("totals.cu").launch("add_forces", self._atoms, self.frames, self.argument, self._sums.forces)


Stage: TypeAlias = Callable[[Batch], None]
