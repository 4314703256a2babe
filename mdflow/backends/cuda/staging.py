"""The pinned buffers on the host, from which frames are uploaded.

CUDA allocates such memory in small pages, and stalls all other calls meanwhile: 28 ms for 32 MiB on a Xeon.
Pinning huge pages that exist already stalls them for a tenth of that time.
"""

import ctypes
import math
import mmap
import weakref
from collections import defaultdict
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

import cupy
import numpy as np

from mdflow.model.arrays import Reals

_FOR_ALL_GPUS = 1
"""CUDA's flag cudaHostRegisterPortable."""

_free_buffers = defaultdict[int, SimpleQueue[mmap.mmap]](SimpleQueue)
"""The buffers that no array uses, by their size, which is a power of two."""


def pinned_array(shape: tuple[int, ...], dtype: Any) -> Reals:
    """Return an uninitialised array in pinned memory. Its buffer is used again once it and all its views are gone."""
    size = 1 << (math.prod(shape) * np.dtype(dtype).itemsize - 1).bit_length()
    try:
        buffer = _free_buffers[size].get_nowait()
    except Empty:
        buffer = _new_buffer(size)
    loan = (ctypes.c_byte * size).from_buffer(buffer)
    weakref.finalize(loan, _free_buffers[size].put, buffer)
    return np.ndarray(shape, dtype, loan)


def free_unused_buffers() -> None:
    """Give the buffers that no array uses back to the operating system."""
    for buffers in list(_free_buffers.values()):
        with suppress(Empty):
            while True:
                buffer = buffers.get_nowait()
                cupy.cuda.runtime.hostUnregister(_address_of(buffer))


def _new_buffer(size: int) -> mmap.mmap:
    try:
        buffer = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
    except OSError as error:
        raise MemoryError(error.strerror) from None
    # After a fork, writing to a page that a child shares would move it, and the GPU would still read the old one.
    buffer.madvise(mmap.MADV_DONTFORK)
    with suppress(OSError):  # Some kernels have no huge pages.
        buffer.madvise(mmap.MADV_HUGEPAGE)
    np.frombuffer(buffer, np.uint8)[:: mmap.PAGESIZE] = 0  # The first write creates a page.
    cupy.cuda.runtime.hostRegister(_address_of(buffer), size, _FOR_ALL_GPUS)
    return buffer


def _address_of(buffer: mmap.mmap) -> int:
    return np.frombuffer(buffer, np.uint8).ctypes.data
