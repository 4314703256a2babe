"""The values that the tasks of a split run pass to each other.

On one worker, Dask hands them over as they are, so their arrays stay on the device. It pickles a value only if a task
on another worker needs it, and these classes decide what travels then.
"""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from mdflow.execution.plugin import plugin_of
from mdflow.model.arrays import Array, Reals
from mdflow.model.frames import FrameIndex, Locations
from mdflow.model.sums import PartialSum
from mdflow.pipeline.runner import PreparedBatches


class Span:
    """Some consecutive frames, which a worker reads and prepares when it first needs them.

    Only their locations travel. Decoding the frames again is cheaper than sending positions, which are three times as
    large as an XTC and would pass through both hosts. Each worker gets the same bits, so the tiles agree on which of
    them owns an atom.
    """

    def __init__(self, job_name: str, locations: Locations) -> None:
        self.job_name, self.locations = job_name, locations
        self._batches: PreparedBatches = []
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Span, (self.job_name, self.locations)

    def __sizeof__(self) -> int:
        """Report the size of the positions, so that Dask prefers to run the span's tasks where they already are."""
        return self.locations.nbytes + sum(batch.coordinates.nbytes for _, batch in self._batches)

    @property
    def index(self) -> FrameIndex:
        """The index of the frames."""
        return FrameIndex(plugin_of(self.job_name).files, self.locations)

    def batches(self) -> PreparedBatches:
        """Return the frames on this worker's device."""
        with self._lock:
            if not self._batches:
                runner, _ = plugin_of(self.job_name).load()
                self._batches = runner.prepare(self.index)
            return self._batches


class SpanSums:
    """Partial sums of a span's frames. `fetch` copies an array to the host, if the sums have to travel."""

    def __init__(self, parts: list[PartialSum], fetch: Callable[[Array], Reals] = np.asarray) -> None:
        self.parts, self._fetch = parts, fetch

    def __reduce__(self) -> tuple[Any, ...]:
        return SpanSums, ([part.map(self._fetch) for part in self.parts],)

    def __sizeof__(self) -> int:
        return sum(part.values.nbytes for part in self.parts)
