"""The device that decodes and tests the few frames which planning looks at."""

from collections.abc import Callable
from functools import cached_property
from typing import TypeVar

from mdflow.backends.protocol import Backend, Device, open_backend
from mdflow.io.trajectory.read import FrameReader
from mdflow.model.frames import FrameIndex, Frames
from mdflow.model.sums import Precision

T = TypeVar("T")


class PlanningDevice:
    """The CPU or, where this process is about to run the job on it, the GPU. Either gives the same results.

    Using the GPU spares such a job the second that Numba takes to load. It is opened on first need.
    """

    def __init__(self, device: Device, precision: Precision) -> None:
        self._on_gpu, self._precision = device == "gpu", precision

    def run(self, work: Callable[[Backend], T]) -> T:
        """Do some work on the device. If the GPU is short of memory, which a worker would wait out, use the CPU."""
        if self._on_gpu:
            try:
                return work(self._gpu)
            except (MemoryError, RuntimeError):  # CUDA's own errors are of the second kind.
                self._on_gpu = False
        return work(open_backend("cpu", self._precision))

    def read(self, reader: FrameReader, index: FrameIndex) -> Frames:
        """Read some frames to the host."""
        if self._on_gpu and index.compressed:
            return self.run(lambda backend: reader.read_to_host(index, backend))
        return reader.read(index)

    @cached_property
    def _gpu(self) -> Backend:
        return open_backend("gpu", self._precision)
