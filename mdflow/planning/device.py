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
    """The device for planning: the GPU if this process is about to run the job on it, and otherwise the CPU.

    Both give the same results. Using the GPU saves such a job the second that Numba takes to load. The GPU is opened
    when it is first needed.
    """

    def __init__(self, device: Device, precision: Precision) -> None:
        self._on_gpu, self._precision = device == "gpu", precision

    def run(self, function: Callable[[Backend], T]) -> T:
        """Call a function with the device's back end. If the GPU fails, as when it is short of memory, use the CPU.

        A worker would wait for memory to become free, so a shortage must not stop the planning.
        """
        if self._on_gpu:
            try:
                return function(self._gpu)
            except (MemoryError, RuntimeError):  # CUDA's own errors are RuntimeErrors.
                self._on_gpu = False
        return function(open_backend("cpu", self._precision))

    def read(self, reader: FrameReader, index: FrameIndex) -> Frames:
        """Read some frames to the host."""
        if self._on_gpu and index.compressed:
            return self.run(lambda backend: reader.read_to_host(index, backend))
        return reader.read(index)

    @cached_property
    def _gpu(self) -> Backend:
        return open_backend("gpu", self._precision)
