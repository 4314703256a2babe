"""The first visible GPU behind the `Backend` protocol."""

import math
import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from queue import Queue
from typing import Any

import cupy
import numpy as np

from mdflow.backends.cuda import constraints, frame_checks, scatter, xtc
from mdflow.backends.cuda.batch import Batch, Stage
from mdflow.backends.cuda.bonded import bonded_stage, by_atom_stage, by_group_stage, cmap_stage
from mdflow.backends.cuda.driver import usable_memory
from mdflow.backends.cuda.launch import Kernels
from mdflow.backends.cuda.mesh import MeshStage
from mdflow.backends.cuda.pairs import PairStage
from mdflow.backends.cuda.passes import passes_for
from mdflow.backends.cuda.source import C_TYPES
from mdflow.backends.protocol import DeviceFrames, Operator
from mdflow.backends.xtc import RADIX, Packed
from mdflow.model.arrays import Array, Ints, Reals
from mdflow.model.forms import TERMS
from mdflow.model.sums import REAL, ComputeFlags, Precision, Sums
from mdflow.model.system import Bonded
from mdflow.model.terms import Groups, TermSet

_STREAMS = 5
"""Batches on the GPU at once. With one for every thread, all would finish together and then all read together."""
_DECODING_STREAMS = 7
"""Decoding is mostly latency. On the others' streams it would cost energies 15% of their rate on an H100."""
_URGENT = -1
"""Else a batch would wait to be decoded until another's pairs have all been started."""
_SHORTAGES = "CUDA_ERROR_OUT_OF_MEMORY", "cudaErrorMemoryAllocation", "CUFFT_ALLOC_FAILED", "CUFFT_INTERNAL_ERROR"
"""The last is what cuFFT says when it has no room for a plan."""


def _streams(count: int, priority: int = 0) -> Queue[Any]:
    """They wait for the default stream, on which the force field is uploaded."""
    streams = Queue[Any]()
    for _ in range(count):
        streams.put(cupy.cuda.Stream(priority=priority))
    return streams


class Backend:
    xp = cupy
    sum_by = staticmethod(scatter.sum_by)
    bond_scan = staticmethod(frame_checks.bond_scan)
    contact_scan = staticmethod(frame_checks.contact_scan)
    settler = staticmethod(constraints.settler)
    shaker = staticmethod(constraints.shaker)

    def __init__(self, precision: Precision) -> None:
        self._real = REAL[precision]
        name = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.Device().id)["name"].decode(errors="replace")
        nvrtc = ".".join(map(str, cupy.cuda.nvrtc.getVersion()))
        self._description = f"{name}, CuPy {cupy.__version__}, CUDA {nvrtc}"
        self.batch_bytes = usable_memory() // (2 * _STREAMS)
        self._radix = cupy.asarray(RADIX, np.int32)
        self._streams, self._decoding_streams = _streams(_STREAMS), _streams(_DECODING_STREAMS, _URGENT)
        # Every call to CuPy hands over the interpreter's lock, so threads that launch at once slow each other down.
        self._launching = threading.Lock()

    def describe(self) -> str:
        return self._description

    def stream(self) -> AbstractContextManager[None]:
        return self._turn(self._streams)

    @contextmanager
    def _turn(self, streams: Queue[Any]) -> Iterator[None]:
        stream = streams.get()
        try:
            with self._launching, stream:
                yield
        finally:
            try:
                # Sleep, where a plain wait would spin on a core that another thread needs for reading.
                stream.record(cupy.cuda.Event(block=True, disable_timing=True)).synchronize()
            finally:
                streams.put(stream)

    def is_out_of_memory(self, error: Exception) -> bool:
        return isinstance(error, MemoryError) or any(name in str(error) for name in _SHORTAGES)

    def release(self) -> None:
        with self._launching:
            cupy.fft.config.get_plan_cache().clear()
            cupy.get_default_memory_pool().free_all_blocks()
            cupy.get_default_pinned_memory_pool().free_all_blocks()

    def staging(self, shape: tuple[int, ...], dtype: Any) -> Reals:
        # cupyx has this, but importing it takes a tenth of the start-up.
        return np.ndarray(shape, dtype, cupy.cuda.alloc_pinned_memory(math.prod(shape) * np.dtype(dtype).itemsize))

    def _space(self, input_type: Any) -> Kernels:
        return Kernels("space.cu", REAL=C_TYPES[self._real], INPUT=C_TYPES[input_type])

    def unpack_xtc(self, packed: Packed, out: Array) -> Ints:
        with self._turn(self._decoding_streams):
            (faults,) = self.download([xtc.unpack(self.upload(packed.data), packed, self._radix, out)])
        return faults  # type: ignore[return-value]

    def upload(self, array: Array) -> Array:
        if isinstance(array, cupy.ndarray):
            return array
        resident = cupy.empty(array.shape, array.dtype)
        resident.set(array)
        return resident

    def fetch(self, array: Array) -> Reals:
        return array.get()

    def download(self, arrays: Sequence[Array]) -> list[Reals]:
        return [array.get(out=self.staging(array.shape, array.dtype), blocking=False) for array in arrays]

    def wrap_and_cast(self, positions: Array, box: Array) -> Array:
        (frames, atoms, _), out = positions.shape, cupy.empty(positions.shape, self._real)
        self._space(positions.dtype.type).launch("wrap_and_cast", atoms, frames, positions, box, atoms, out)
        return out

    def nearest_image(self, vectors: Array, box: Array) -> Array:
        vectors, out = cupy.ascontiguousarray(vectors), cupy.empty(vectors.shape)
        frames, count, _ = vectors.shape
        self._space(self._real).launch("nearest_images", count, frames, vectors, box, count, out)
        return out

    def evaluate_bonded(self, group: Bonded, positions: Array, box: Array) -> Sums:
        frames, atoms, _ = positions.shape
        per_atom = (cupy.empty((frames, atoms, *shape), self._real) for shape in ((3,), (), (3, 3)))
        sums = Sums(cupy.zeros((frames, len(TERMS))), None, *per_atom)
        by_atom_stage(group, self._real, atoms, fresh=True)(
            Batch(DeviceFrames(positions, box, None), sums, ComputeFlags())
        )
        return sums

    def load(self, work: TermSet, atoms: int, wanted: ComputeFlags) -> list[Operator]:
        groups, bonded = work.groups, bonded_stage
        if groups:
            labels, places = (cupy.asarray(table, np.int32, "C") for table in groups[:2])
            groups, bonded = Groups(labels, places, groups.shape), by_group_stage
        elif wanted.per_atom:
            bonded = partial(by_atom_stage, atoms=atoms, fresh=False)
        stages: list[Stage] = [bonded(group, self._real) for group in work.bonded]
        stages += [PairStage(each, self._real) for each in passes_for(work.pairs, self._real, by_group=bool(groups))]
        if work.patches:
            stages.append(cmap_stage(work.patches, self._real))
        if work.mesh:
            stages.append(MeshStage(work.mesh, self._real))

        def add(frames: DeviceFrames, sums: Sums) -> None:
            batch = Batch(frames, sums, wanted, groups)
            for stage in stages:
                stage(batch)
            batch.finish()

        return [add] if stages else []
