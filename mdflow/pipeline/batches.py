"""Go through frames in batches, which shrink when memory runs out. A frame has the same bits in any batch."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from typing import TypeVar

from mdflow.backends.protocol import Backend
from mdflow.model.errors import RunError

T = TypeVar("T")

_CALM_SECONDS = 60
"""After so long without a shortage, batches double again."""
_TRIES, _PAUSE_SECONDS = 20, 0.5
"""For a lone frame: other threads finish meanwhile, and so may other processes on the same GPU."""


class AdaptiveBatcher:
    """The threads of one device share it."""

    def __init__(self, backend: Backend) -> None:
        self._backend, self._alone = backend, threading.Lock()
        self._most: float = math.inf
        """The frames in a batch. Below 1, the threads also take turns."""
        self._changed = 0.0
        self.shrunk = False

    def __call__(self, frames: int, size: int, work: Callable[[slice], T]) -> Iterator[tuple[slice, T]]:
        start = failures = 0
        while start < frames:
            if time.monotonic() - self._changed > _CALM_SECONDS:
                self._most, self._changed = 2 * self._most, time.monotonic()
            part, alone = slice(start, min(start + int(max(min(self._most, size), 1)), frames)), self._most < 1
            with self._alone if alone else nullcontext():
                try:
                    result = work(part)
                except Exception as error:
                    if not self._backend.is_out_of_memory(error):
                        raise
                    shortage: str | None = str(error).strip().rstrip(".")
                else:
                    shortage = None
            if shortage is None:
                yield part, result
                start, failures = part.stop, 0
                continue
            # Not before now, when the traceback has let go of the batch's arrays.
            self._backend.release()
            self._most = min(self._most, (part.stop - start) // 2 or 0.5)
            self._changed, self.shrunk = time.monotonic(), True
            if (failures := failures + alone) == _TRIES:
                raise RunError(
                    f"memory ran out even for one frame at a time ({shortage or 'no cause given'}); free some, or "
                    "split the frame with --tiles"
                )
            time.sleep(_PAUSE_SECONDS * alone)
