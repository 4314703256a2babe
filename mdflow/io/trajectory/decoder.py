"""Who decodes the few XTC frames that planning looks at: Numba, or the device that the job is about to run on."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

from mdflow.backends.protocol import Backend
from mdflow.backends.xtc import Packed
from mdflow.model.arrays import Ints, Reals

_LENT = ContextVar[Callable[[], Backend] | None]("lent", default=None)


@contextmanager
def decoding_on(open_device: Callable[[], Backend]) -> Iterator[None]:
    """Spares a job on a GPU the second that Numba takes to load. The device is opened on first need."""
    token = _LENT.set(cache(open_device))
    try:
        yield
    finally:
        _LENT.reset(token)


def unpack_for_host(packed: Packed, out: Reals) -> Ints:
    """Every decoder gives the same bits."""
    if open_device := _LENT.get():
        try:
            backend = open_device()
            decoded = backend.xp.empty(out.shape, dtype=backend.xp.float32)
            faults = backend.unpack_xtc(packed, decoded)
            out[:] = backend.fetch(decoded)
            return faults
        except Exception:  # Such as a shortage of memory. The worker waits that out, and reports whatever else.
            _LENT.set(None)
    from mdflow.backends.cpu.xtc import unpack  # Numba is slow to import, and scanning does without it.

    return unpack(packed, out)
