"""The limit on the threads that read frames for a GPU at the same time.

Each reader needs a large pinned buffer. Allocating one takes as long as filling it, and freeing it delays the exit. A
few readers feed a GPU from the page cache, whereas a slow disk or host may need them all. So the limit starts low, and
rises for as long as the GPU runs short of batches.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

_BUSY_BATCHES = 2
"""The batches that keep a GPU busy: it evaluates one while the host launches the other."""


class ReaderLimit:
    """The limit of one device. Its threads put each batch through `reading` and then through `evaluating`."""

    def __init__(self) -> None:
        self._turns = threading.Semaphore(_BUSY_BATCHES)
        self._lock = threading.Lock()
        self._evaluating = 0

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Wait for a turn to read. If the GPU is short of batches afterwards, allow one more reader from then on."""
        with self._turns:
            yield
            if self._evaluating < _BUSY_BATCHES:
                self._turns.release()

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        """Count a batch as one that the GPU has, or that waits for it."""
        with self._lock:
            self._evaluating += 1
        try:
            yield
        finally:
            with self._lock:
                self._evaluating -= 1
