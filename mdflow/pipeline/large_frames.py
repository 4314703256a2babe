"""The queue for frames that are so large that a GPU cannot hold one for each of its streams.

The GPU decodes an XTC quickly only if it has many frames at once. So these frames are decoded by the host's threads,
and wait on the host for their turn.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TypeVar

from mdflow.backends.protocol import Backend
from mdflow.model.frames import Frames

T = TypeVar("T")


class LargeFrameQueue:
    """A limit of `max_batches` on the batches that are evaluated at once. The positions of one more are uploaded."""

    def __init__(self, backend: Backend, max_batches: int) -> None:
        self._backend = backend
        self._places = threading.Semaphore(max_batches + 1)
        self._turns = threading.Semaphore(max_batches)

    @contextmanager
    def admit(self, frames: Frames) -> Iterator[Frames]:
        """Wait for a place on the device, and yield the frames with their positions there."""
        with self._places:
            yield replace(frames, positions=self._backend.upload_ahead(frames.positions))

    def run(self, steps: Callable[[], T]) -> T:
        """Run a batch's steps when it is their turn."""
        with self._turns:
            return steps()
