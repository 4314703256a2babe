"""Launch the mesh sum."""

import math
from itertools import pairwise, product
from typing import Any, NamedTuple

import cupy
import numpy as np

from mdflow.backends.cuda.batch import COMPONENTS, Batch
from mdflow.backends.cuda.launch import struct
from mdflow.model.work import Mesh

# cuFFT picks its algorithm by the whole shape, so frames are transformed in groups whose size depends on the mesh
# alone, and the last is padded.
_GROUP_POINTS, _MOST_GROUP_FRAMES = 1 << 23, 128
_FOR_A_THREAD = 8
_HEADROOM = 32
"""A mesh point may hold this many times the largest charge, and more on a mesh that has fewer points than atoms."""
_AXES = (1, 2, 3)


class _Run(NamedTuple):
    """Consecutive atoms of the mesh."""

    atoms: int
    mesh: Any
    """The `Mesh` of mesh.cu that holds only these."""


class MeshStage:
    def __init__(self, mesh: Mesh, real: type[np.floating]) -> None:
        self._real, self._order, self._shape = real, mesh.order, mesh.shape
        points, count = math.prod(mesh.shape), len(mesh.atoms)
        self._group = min(max(_GROUP_POINTS // points, 1), _MOST_GROUP_FRAMES)
        limit = 2 ** math.ceil(math.log2(_HEADROOM * np.abs(mesh.charges).max() * max(1, count / points)))
        atoms, charges, deconvolution = self._tables = (
            cupy.asarray(mesh.atoms, np.int32),
            *(cupy.asarray(a, real) for a in (mesh.charges, mesh.deconvolution)),
        )
        constants = *map(int, mesh.shape), real(mesh.alpha), real(limit)

        def run(first: int, stop: int) -> _Run:
            return _Run(stop - first, struct(atoms[first:], charges[first:], deconvolution, stop - first, *constants))

        self._sources = [(run(first, stop), run(first, count)) for first, stop in pairwise(mesh.sources or (0, count))]

    def __call__(self, batch: Batch) -> None:
        lanes = 1 << (self._order - 1).bit_length()
        kernels = batch.kernels("mesh.cu", ORDER=self._order, LANES=lanes, GROUPS=bool(batch.groups))
        density = cupy.zeros((self._group, *self._shape), self._real)
        counters, overflowed = cupy.zeros(density.shape, f"i{density.itemsize}"), cupy.zeros(batch.frames, np.int32)
        threads = -(-math.prod(self._shape) // _FOR_A_THREAD)
        gathers = COMPONENTS if batch.wanted.per_atom else int(batch.wanted.forces or bool(batch.groups))
        wave_shape = (*density.shape[:3], self._shape[2] // 2 + 1)
        strained = cupy.zeros(wave_shape, f"c{2 * density.itemsize}") if batch.wanted.per_atom else None
        with batch.partials("coulomb_recip", threads // 2 + 1) as partials:
            for (source, read), first in product(self._sources, range(0, batch.frames, self._group)):
                frames, common = min(self._group, batch.frames - first), (batch.argument, first, read.mesh)
                kernels.launch(
                    "spread", source.atoms * self._order, frames, batch.argument, first, source.mesh, counters
                )
                kernels.launch("to_density", threads, frames, first, source.mesh, counters, density, overflowed)
                waves = cupy.fft.rfftn(density, axes=_AXES)
                kernels.launch("solve", threads // 2 + 1, frames, *common, waves, overflowed, partials)
                for component in range(gathers):
                    if component:
                        kernels.launch("strain", threads // 2 + 1, frames, *common, waves, component, strained)
                    field = cupy.fft.irfftn(strained if component else waves, self._shape, _AXES, norm="forward")
                    kernels.launch("gather", read.atoms * lanes, frames, *common, field, component, overflowed)
