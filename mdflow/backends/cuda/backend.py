"""The implementation of the `Backend` protocol on the GPU that is current when it is created."""

import copy
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from queue import LifoQueue, Queue
from typing import Any

import cupy
import numpy as np

from mdflow.backends.cuda import (
    bodies,
    floats,
    frame_checks,
    lines,
    perturbed,
    scatter,
    settle,
    shake,
    space,
    staging,
    weighted_sums,
    xtc,
)
from mdflow.backends.cuda.batch import Batch, Stage
from mdflow.backends.cuda.binding import BindingKernels
from mdflow.backends.cuda.bonded import bonded_stage, by_atom_stage, by_group_stage, cmap_stage
from mdflow.backends.cuda.bundle_stage import bundle_stage
from mdflow.backends.cuda.driver import compiler_fault, find_gpus, usable_memory
from mdflow.backends.cuda.kernel_cache import ignore_cache_failures
from mdflow.backends.cuda.mesh import MeshStage
from mdflow.backends.cuda.pairs import PairStage
from mdflow.backends.cuda.passes import Pass, passes_for
from mdflow.backends.protocol import (
    BindingOperator,
    BondedEvaluator,
    DeviceFrames,
    Operator,
    SlabOperator,
    TileOperator,
)
from mdflow.backends.xtc import RADIX, Packed
from mdflow.model.arrays import Array, Ints, Reals
from mdflow.model.binding import BindingTerms
from mdflow.model.errors import RunError
from mdflow.model.forms import TERMS
from mdflow.model.perturbed_terms import SoftPairs
from mdflow.model.sums import REAL, ComputeFlags, Precision, Sums
from mdflow.model.system import Bonded
from mdflow.model.terms import Groups, TermSet

_STREAMS = 5
"""The number of batches on the GPU at once.

With a stream for every thread, all threads would finish together and then all read together.
"""
_DECODING_STREAMS = 7
"""The number of streams that only upload and decode frames.

Decoding is mostly latency. On the other streams it would cost energies 15% of their rate on an H100.
"""
_URGENT_STREAMS = 3
_HIGH_PRIORITY = -1
"""The priority of the decoding and urgent streams. Otherwise each kernel waits until others' pairs have all started.

Putting all other kernels above the pairs as well gains 1% on an H200, which is within the noise.
"""
_OUT_OF_MEMORY_ERRORS = (
    "CUDA_ERROR_OUT_OF_MEMORY",
    "cudaErrorMemoryAllocation",
    "CUFFT_ALLOC_FAILED",
    "CUFFT_INTERNAL_ERROR",
)
"""The names of errors that mean a lack of memory.

cuFFT, which a user's function may call, gives the last when it has no room for a plan.
"""


def _stream_pool(count: int, priority: int = 0) -> Queue[Any]:
    """Return a queue of new CUDA streams. They wait for the default stream, on which the force field is uploaded.

    The stream that was used last is taken first, since CuPy keeps memory for each stream that has been used.
    """
    streams = LifoQueue[Any]()
    for _ in range(count):
        streams.put(cupy.cuda.Stream(priority=priority))
    return streams


def _sleep_until_done(stream: Any) -> None:
    """Wait for a stream's work. A plain wait would spin on a core that another thread needs for reading."""
    stream.record(cupy.cuda.Event(block=True, disable_timing=True)).synchronize()


def _room_for(array: Array) -> Reals:
    """Return pinned memory for an array's copy on the host. cupyx has this, but importing it takes 0.1 s."""
    return np.ndarray(array.shape, array.dtype, cupy.cuda.alloc_pinned_memory(array.nbytes))


def _upload_groups(groups: Groups | None) -> Groups | None:
    if not groups:
        return None
    labels, places = (cupy.asarray(table, np.int32, "C") for table in groups[:2])
    return Groups(labels, places, groups.shape)


class Backend:
    """One GPU as a device. `protocol.Backend` documents the methods."""

    xp = cupy
    streams = _STREAMS
    sum_by = staticmethod(scatter.sum_by)
    slab_coordinates = staticmethod(lines.slab_coordinates)
    sum_points = staticmethod(lines.sum_points)
    sum_lines = staticmethod(lines.sum_lines)
    sum_interactions = staticmethod(lines.sum_interactions)
    bond_scan = staticmethod(frame_checks.bond_scan)
    contact_scan = staticmethod(frame_checks.contact_scan)
    load_settle = staticmethod(settle.load_settle)
    load_shake = staticmethod(shake.load_shake)
    load_bodies = staticmethod(bodies.load_bodies)
    load_weighted_sums = staticmethod(weighted_sums.load_weighted_sums)
    load_state_energies = staticmethod(perturbed.load_state_energies)

    def __init__(self, precision: Precision) -> None:
        self._real = REAL[precision]
        self._device = cupy.cuda.Device()
        gpu = find_gpus()[self._device.id]
        if fault := compiler_fault(gpu):
            raise RunError(f"{gpu} cannot be used, because {fault}")
        ignore_cache_failures()
        nvrtc = ".".join(map(str, cupy.cuda.nvrtc.getVersion()))
        self._description = f"{gpu.model}, CuPy {cupy.__version__}, CUDA {nvrtc}"
        self.batch_bytes = usable_memory(gpu) // (2 * _STREAMS)
        self._radix = cupy.asarray(RADIX, np.int32)
        self._streams = _stream_pool(_STREAMS)
        self._decoding_streams = _stream_pool(_DECODING_STREAMS, _HIGH_PRIORITY)
        # Every call to CuPy hands over the interpreter's lock, so threads that launch at once slow each other down.
        # Decoding makes so few calls that it need not wait for this lock.
        self._launch_lock = threading.Lock()

    def describe(self) -> str:
        return self._description

    def in_double_precision(self) -> "Backend":
        twin = copy.copy(self)
        twin._real = np.float64
        return twin

    def attach_thread(self) -> None:
        self._device.use()

    @contextmanager
    def stream(self, urgent: bool = False) -> Iterator[None]:
        with self._borrow_stream(self._urgent_streams if urgent else self._streams), self._launch_lock:
            yield

    @cached_property
    def _urgent_streams(self) -> Queue[Any]:
        """The streams of high priority for evaluation. They are made only if needed, since a GPU has few queues."""
        return _stream_pool(_URGENT_STREAMS, _HIGH_PRIORITY)

    @contextmanager
    def _borrow_stream(self, streams: Queue[Any]) -> Iterator[None]:
        """Make a free stream of the pool current. On leaving, wait for its work."""
        stream = streams.get()
        try:
            with stream:
                yield
        finally:
            try:
                _sleep_until_done(stream)
            finally:
                streams.put(stream)

    def is_out_of_memory(self, error: Exception) -> bool:
        return isinstance(error, MemoryError) or any(name in str(error) for name in _OUT_OF_MEMORY_ERRORS)

    def release(self) -> None:
        with self._launch_lock:
            cupy.fft.config.get_plan_cache().clear()
            cupy.get_default_memory_pool().free_all_blocks()
            cupy.get_default_pinned_memory_pool().free_all_blocks()
            staging.free_unused_buffers()

    def staging(self, shape: tuple[int, ...], dtype: Any) -> Reals:
        return staging.pinned_array(shape, dtype)

    def unpack_xtc(self, packed: Packed, out: Array) -> Ints:
        with self._borrow_stream(self._decoding_streams):
            (faults,) = self.download([xtc.unpack(self.upload(packed.data), packed, self._radix, out)])
        return faults  # type: ignore[return-value]

    def unpack_floats(self, stored: Reals, scale: float, out: Array) -> bool:
        words = floats.words_of(stored)
        with self._borrow_stream(self._decoding_streams):
            (absurd,) = self.download([floats.unpack(self.upload(words), stored, scale, out)])
        return not absurd.any()

    def upload(self, array: Array) -> Array:
        if isinstance(array, cupy.ndarray):
            return array
        on_device = cupy.empty(array.shape, array.dtype)
        on_device.set(array)
        return on_device

    def upload_ahead(self, array: Array) -> Array:
        with self._borrow_stream(self._decoding_streams):
            return self.upload(array)

    def fetch(self, array: Array) -> Reals:
        array.device.use()  # In a thread of Dask's that has selected no GPU, CuPy would open the first one too.
        return array.get()

    def download(self, arrays: Sequence[Array]) -> list[Reals]:
        return [array.get(out=_room_for(array), blocking=False) for array in arrays]

    def wrap_and_cast(self, positions: Array, box: Array) -> Array:
        return space.wrap_and_cast(positions, box, self._real)

    def nearest_image(self, vectors: Array, box: Array) -> Array:
        return space.nearest_images(vectors, box, self._real)

    def load_bonded(self, group: Bonded, atoms: int) -> BondedEvaluator:
        stage = by_atom_stage(group, self._real, atoms, to_arrays=True)

        def evaluate(positions: Array, box: Array) -> Sums:
            per_atom = (cupy.empty((len(positions), atoms, *shape), self._real) for shape in ((3,), (), (3, 3)))
            sums = Sums(cupy.zeros((len(positions), len(TERMS))), None, *per_atom)
            stage(Batch(DeviceFrames(positions, box, None), sums, ComputeFlags()))
            return sums

        return evaluate

    def load(self, terms: TermSet, atoms: int, compute_flags: ComputeFlags) -> list[Operator]:
        groups, bonded = _upload_groups(terms.groups), bonded_stage
        if groups:
            bonded = by_group_stage
        elif compute_flags.forces or compute_flags.per_atom:
            bonded = partial(by_atom_stage, atoms=atoms)
        stages: list[Stage] = [bonded(group, self._real) for group in terms.bonded]
        stages += [
            bundle_stage(each, terms.groups, compute_flags, self._real) or PairStage(each, self._real)
            for each in self._passes(terms)
        ]
        stages += [perturbed.SoftPairStage(pairs, self._real) for pairs in terms.soft_pairs]
        if terms.patches:
            stages.append(cmap_stage(terms.patches, self._real))
        stages += [MeshStage(mesh, self._real) for mesh in terms.meshes]

        def add(frames: DeviceFrames, sums: Sums) -> None:
            batch = Batch(frames, sums, compute_flags, groups)
            for stage in stages:
                stage(batch)
            batch.finish()

        return [add] if stages else []

    def load_binding(self, terms: BindingTerms) -> BindingOperator:
        return BindingKernels(terms, self._real)

    def load_bond_lines(self, group: Bonded) -> SlabOperator:
        return lines.load_bond_lines(group, self._real)

    def load_soft_lines(self, pairs: SoftPairs) -> SlabOperator:
        return perturbed.SoftPairStage(pairs, self._real).by_slab

    def load_tiles(self, terms: TermSet, compute_flags: ComputeFlags) -> list[TileOperator]:
        groups = _upload_groups(terms.groups)
        return [
            partial(stage.of_tile, compute_flags=compute_flags, groups=groups, wait_for=self._wait_for)
            for stage in (PairStage(pair_pass, self._real) for pair_pass in self._passes(terms))
        ]

    def _passes(self, terms: TermSet) -> list[Pass]:
        return passes_for(terms.pairs, self._real, by_group=bool(terms.groups))

    def _wait_for(self, array: Array) -> Array:
        """Copy an array to the host from inside a stream context, and let other threads launch meanwhile."""
        (on_host,) = self.download([array])
        self._launch_lock.release()
        try:
            _sleep_until_done(cupy.cuda.get_current_stream())
        finally:
            self._launch_lock.acquire()
        return on_host
