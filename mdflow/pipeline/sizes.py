"""The numbers of frames in a chunk, a batch and a span.

A chunk is the frames that are stored and marked as done together, usually by one Dask task. A batch is the frames that
a thread has on the device at once. In a run with tiles or molecule chunks, a chunk is evaluated in spans, each of which
has its own tasks.
"""

import math
from typing import NamedTuple

from mdflow.analyses.base import Need
from mdflow.backends.protocol import Device
from mdflow.model.frames import FrameIndex
from mdflow.model.histogram import DistanceBins
from mdflow.model.partition import FrameSplit
from mdflow.model.sums import REAL
from mdflow.pipeline.plan import Plan

MAX_CHUNK_FRAMES = 1 << 20
"""The limit on the frames in a chunk, whether mdflow or the user chooses the number."""

_CHUNK_ATOM_FRAMES: dict[Device, int] = {"cpu": 3_000_000, "gpu": 150_000_000}
"""The size of a chunk, in atoms times frames. It is some seconds of a thread's work, which a stopped run loses."""
_LARGE_CLUSTER_THREADS = 96
"""The number of threads beyond which chunks grow with the cluster, so that the scheduler's load stays the same."""
_BATCH_ATOM_FRAMES: dict[Device, int] = {"cpu": 200_000, "gpu": 5_500_000}
"""The size of a batch, in atoms times frames. On a GPU, its positions in float64 fill a pinned buffer of 128 MiB."""
_DECODED_BATCH_ATOM_FRAMES = 16_000_000
"""The size of a batch that the GPU decodes, in atoms times frames.

The host needs 5 to 10 ms to launch a batch, in which time an H100 evaluates up to 6 million atoms. Frames that the GPU
decodes take little of the host's memory, so they can come in larger batches.
"""
_LIGHT_BATCH_FACTOR = 2
"""How many times larger a batch of an XTC is if it needs no forces of a force field. The GPU is done with it sooner."""
_MAX_PLAIN_BATCH_BYTES = 128 << 20
"""The limit on the bytes that are read for a batch of plain frames, which then fill a pinned buffer of this size."""
_SPAN_BATCH_FACTOR: dict[Device, int] = {"cpu": 1, "gpu": 2}
"""How many times larger a span's batches are. Each is launched in many tasks, which need only part of its memory."""
_MIN_DECODED_FRAMES = 8
"""The fewest frames that the GPU decodes together, if memory permits.

Decoding is serial within a frame, and takes eight times as long as evaluating the frame.
"""
_MAX_DEFAULT_CHUNK_FRAMES, _MAX_BATCH_FRAMES = 65536, 8192
_MAX_BATCH_RESULT_BYTES = 64 << 20
"""The limit on a batch's results. A thread holds two on the host: one is written while the next is evaluated."""
_SPAN_ATOM_FRAMES: dict[Device, int] = {"cpu": 1_000_000, "gpu": 250_000_000}
"""The size of a span, in atoms times frames. Its dozen or more tasks cost the host about 6 ms each."""
_MAX_SPAN_BYTES: dict[Device, float] = {"cpu": 128 << 20, "gpu": math.inf}
"""The limit on what a span's tasks pass to each other. A CPU's many threads hold many spans at once."""
_SPAN_MEMORY_SHARE = 0.4
"""The fraction of a device's memory that all its spans together may hold."""
_SPANS_PER_GPU = 5
"""The spans that keep a GPU busy, while some are read and others are written."""
_LAZY_READ_BATCHES = 5
"""The batches in a lazy task that does little but read frames on a CPU."""


class SplitSizes(NamedTuple):
    """The sizes of a split run's tasks, and how many of them one device's memory holds."""

    span_frames: int
    spans_at_once: int
    tiles_at_once: int


def chunk_frames_for(device: Device, atoms: int, frames: int, threads: int) -> int:
    """Return the frames in a chunk, such that all threads get about as many chunks and none is idle at the end."""
    max_frames = min(max(_CHUNK_ATOM_FRAMES[device] // atoms, 1), _MAX_DEFAULT_CHUNK_FRAMES) * math.ceil(
        threads / _LARGE_CLUSTER_THREADS
    )
    max_frames = min(max_frames, MAX_CHUNK_FRAMES)
    even = math.ceil(frames / (threads * math.ceil(frames / (threads * max_frames))))
    return math.ceil(even / _chunk_unit(even)) * _chunk_unit(even)


def span_chunk_frames_for(span_frames: int, frames: int, threads: int) -> int:
    """Return the frames in a chunk of a split run, which is one span. Its many tasks even out the threads' work."""
    limit = min(span_frames, math.ceil(frames / threads))
    return limit - limit % _chunk_unit(limit)


def block_chunk_frames_for(device: Device, atoms: int, frames: int, threads: int, block_frames: int) -> int:
    """Return the frames in a chunk of a job with means. Its task can write those itself if it has whole blocks.

    The chunk is lengthened to whole blocks, unless that would leave some threads idle for long.
    """
    usual = chunk_frames_for(device, atoms, frames, threads)
    whole = math.ceil(usual / block_frames) * block_frames
    return whole if 4 * whole <= 5 * usual and whole <= MAX_CHUNK_FRAMES else usual


def _chunk_unit(frames: int) -> int:
    """Return the power of two to which a chunk of about this length is rounded.

    Large arrays are stored in divisors of a chunk, and a prime would leave them a file for each frame.
    """
    return 1 << max(frames.bit_length() - 6, 0)


def batch_frames_for(
    device: Device, plan: Plan, frames_that_fit: int, result_bytes: int, chunk: FrameIndex, *, in_span: bool = False
) -> int:
    """Return the frames in a batch. The batches of a chunk are about equal, so that they can use the same buffers.

    `result_bytes` is the size of a frame's results on the host.
    """
    atoms = plan.atoms
    frames: float = _BATCH_ATOM_FRAMES[device] / atoms
    if device == "gpu" and chunk.compressed:
        is_by_atom = plan.hamiltonian and (plan.compute_flags.forces or plan.compute_flags.per_atom)
        is_light = bool(plan.summations) and not is_by_atom and not in_span
        frames = max(_DECODED_BATCH_ATOM_FRAMES * (_LIGHT_BATCH_FACTOR if is_light else 1) / atoms, _MIN_DECODED_FRAMES)
    elif chunk.on_device:
        # Velocities take about as much room again as the positions.
        frame_bytes = int((chunk.locations["size"] * (1 + chunk.locations["velocities"])).max())
        frames = _DECODED_BATCH_ATOM_FRAMES / atoms if device == "gpu" else frames
        frames = min(frames, _MAX_PLAIN_BATCH_BYTES / frame_bytes)
    factor = _SPAN_BATCH_FACTOR[device] if in_span else 1
    limits = int(factor * frames), factor * frames_that_fit, _MAX_BATCH_RESULT_BYTES // result_bytes
    return math.ceil(len(chunk) / math.ceil(len(chunk) / max(min(*limits, _MAX_BATCH_FRAMES), 1)))


def span_sizes_for(
    device: Device, memory: int, plan: Plan, split: FrameSplit, result_bytes: int, *, double: bool
) -> tuple[int, int]:
    """Return the frames in a span, and the number of spans that a device with so many bytes of memory can hold.

    Between its tasks, a span holds its positions as read and as placed, any velocities, the partial sums of its
    partitions, and their totals. `double` says whether any frame is read in float64.
    """
    flags = [summation.compute_flags for summation in plan.summations]
    read_bytes = (24 if double or plan.rigid_water else 12) * (1 + (Need.VELOCITIES in plan.requires))
    sum_bytes = 150 * any(each.forces for each in flags) + 650 * any(each.per_atom for each in flags)
    atom_bytes = read_bytes + 3 * REAL[plan.precision]().itemsize + sum_bytes
    matrices = [summation.terms.groups.shape for summation in plan.summations if summation.terms.groups]
    passes = (pairs for summation in plan.summations for pairs in summation.terms.pairs)
    matrices += [(1, pairs.potential.count) for pairs in passes if isinstance(pairs.potential, DistanceBins)]
    matrix_bytes = 8 * sum(map(math.prod, matrices)) * min(split.tile_count + split.molecule_chunks + 2, 64)
    frame_bytes = result_bytes + plan.atoms * atom_bytes + matrix_bytes
    budget = int(memory * _SPAN_MEMORY_SHARE)
    max_bytes = min(budget // _SPANS_PER_GPU, _MAX_SPAN_BYTES[device])
    limits = _SPAN_ATOM_FRAMES[device] // plan.atoms, int(max_bytes // frame_bytes), _MAX_DEFAULT_CHUNK_FRAMES
    frames = max(min(limits), 1)
    return frames, max(budget // (frames * frame_bytes), 1)


def lazy_frames_for(device: Device, plan: Plan, result_bytes: int, index: FrameIndex) -> int:
    """Return the frames in a task of `mdflow.lazy`.

    Asking for one frame evaluates its whole task, so a task is only as long as it takes to hide Dask's own cost. That
    is about one batch, or several if a CPU has no pairs to sum.
    """
    batch = batch_frames_for(device, plan, len(index), result_bytes, index)
    if device == "cpu" and not plan.summations:
        return min(_LAZY_READ_BATCHES * batch, max(_MAX_BATCH_RESULT_BYTES // result_bytes, 1))
    return max(batch // (1 + sum(analysis.extra_cost for analysis in plan.analyses)), 1)
