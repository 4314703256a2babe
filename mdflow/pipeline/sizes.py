"""How many frames make a chunk, which is a task, and a batch, which a device holds at once."""

import math

from mdflow.backends.protocol import Device
from mdflow.model.sums import ComputeFlags

MAX_CHUNK_FRAMES = 1 << 20

# In atoms times frames. A chunk is at most some seconds of a thread's work, which is all that a stopped run loses.
_CHUNK: dict[Device, int] = {"cpu": 3_000_000, "gpu": 150_000_000}
_CROWD = 192
"""Beyond so many threads, chunks grow with the cluster, so that its scheduler gets no more tasks a second."""
_BATCH: dict[Device, int] = {"cpu": 200_000, "gpu": 5_500_000}
"""A GPU's fills a pinned buffer of 128 MiB with positions in float64."""
_COMPRESSED_BATCH = 16_000_000
"""The host needs 5 to 10 ms to launch a batch, in which an H100 evaluates up to 6 million. Frames that the GPU
decodes take little of the host's memory, so they can come in larger batches."""
_DECODED_TOGETHER = 8
"""At least, memory permitting. Decoding is serial within a frame, and takes eight times as long as evaluating it."""
_MAX_CHOSEN_FRAMES, _MAX_BATCH_FRAMES = 65536, 8192
_BATCH_RESULT_BYTES = 64 << 20
"""Each thread holds two batches' results on the host: one is written while the next is evaluated."""
_SPAN_BYTES, _MAX_SPAN_FRAMES = 128 << 20, 64
"""A split chunk's tasks hand each other so much. Tiles take their frames one by one."""
_LAZY_TASKS = 512


def chunk_frames_for(device: Device, atoms: int, frames: int, threads: int) -> int:
    """Every thread gets the same number of chunks, so that none is idle at the end."""
    most = min(max(_CHUNK[device] // atoms, 1), _MAX_CHOSEN_FRAMES) * math.ceil(threads / _CROWD)
    most = min(most, MAX_CHUNK_FRAMES)
    even = math.ceil(frames / (threads * math.ceil(frames / (threads * most))))
    # Large arrays are stored in divisors of a chunk, and a prime would leave them a file for each frame.
    unit = 1 << max(even.bit_length() - 6, 0)
    return math.ceil(even / unit) * unit


def batch_frames_for(
    device: Device, atoms: int, room: int, result_bytes: int, chunk_frames: int, *, compressed: bool
) -> int:
    """`room` frames fit on the device. A chunk's batches are about equal, so that they can use the same buffers."""
    budget = _BATCH[device]
    if compressed and device == "gpu":
        budget = max(_COMPRESSED_BATCH, _DECODED_TOGETHER * atoms)
    most = max(min(budget // atoms, _MAX_BATCH_FRAMES, room, _BATCH_RESULT_BYTES // result_bytes), 1)
    return math.ceil(chunk_frames / math.ceil(chunk_frames / most))


def span_frames_for(device: Device, atoms: int, wanted: ComputeFlags, result_bytes: int) -> int:
    """The frames that the tasks of a split chunk take at a time."""
    handed = result_bytes + atoms * (36 + 3 * (24 * wanted.forces + 80 * wanted.per_atom))
    return max(min(_BATCH[device] // atoms, _SPAN_BYTES // handed, _MAX_SPAN_FRAMES), 1)


def lazy_frames_for(device: Device, atoms: int, result_bytes: int, frames: int) -> int:
    """Asking for one frame evaluates its whole task, so that is one batch at most, and a small part of the job."""
    batch = batch_frames_for(device, atoms, frames, result_bytes, frames, compressed=False)
    return max(min(batch, frames // _LAZY_TASKS), 1)
