"""Which device works on the few frames that planning looks at: the CPU, or the GPU that the job is about to run on."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import TypeVar

import numpy as np

from mdflow.backends.protocol import Backend, open_backend
from mdflow.backends.xtc import Packed
from mdflow.model.arrays import Ints, Reals

T = TypeVar("T")

_LENT = ContextVar[Callable[[], Backend] | None]("lent", default=None)


@contextmanager
def decoding_on(open_device: Callable[[], Backend]) -> Iterator[None]:
    """Spares a job on a GPU the second that Numba takes to load. The device is opened on first need."""
    token = _LENT.set(cache(open_device))
    try:
        yield
    finally:
        _LENT.reset(token)


def on_planning_device(work: Callable[[Backend], T]) -> T:
    """Do some work on the job's GPU, if this process has been lent it and it is fit for that, and else on the CPU."""
    if open_device := _LENT.get():
        try:
            return work(open_device())
        except Exception:  # Such as a shortage of memory. The worker waits that out, and reports whatever else.
            _LENT.set(None)
    return work(open_backend("cpu", "double"))


def unpack_for_host(packed: Packed, out: Reals) -> Ints:
    """Decode into a host array. Every decoder gives the same bits."""

    def unpack(backend: Backend) -> Ints:
        if backend.xp is np:
            return backend.unpack_xtc(packed, out)
        decoded = backend.xp.empty(out.shape, dtype=backend.xp.float32)
        faults = backend.unpack_xtc(packed, decoded)
        out[:] = backend.fetch(decoded)
        return faults

    return on_planning_device(unpack)
