"""What physics may ask of a device."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from importlib import import_module
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias

from mdflow.model.arrays import Array, Reals
from mdflow.model.frames import Frames
from mdflow.model.sums import Precision, Sums
from mdflow.model.work import Work

Device: TypeAlias = Literal["cpu", "gpu"]


class DeviceFrames(NamedTuple):
    positions: Array
    """In working precision."""
    box: Array
    host_box: Reals
    """For choices that the host makes without waiting for the device."""


Operator: TypeAlias = Callable[[DeviceFrames, Sums], None]
"""Adds to the sums of a batch. Threads may share it.

A frame's result has the same bits in any batch.
"""


class Backend(Protocol):
    """One device, in one precision."""

    xp: Any
    """NumPy or CuPy."""

    def describe(self) -> str:
        """The kind of device and the library versions, on which the bits of the results depend."""

    def queue(self) -> AbstractContextManager[Any]:
        """Wait for a turn on the device. A batch is uploaded, evaluated and downloaded within one turn."""

    def staging(self, shape: tuple[int, ...], dtype: Any) -> Reals:
        """An empty host array that the device reads quickly."""

    def upload(self, frames: Frames) -> DeviceFrames:
        """A batch on the device. Atoms far from the box are wrapped before they are rounded to working precision."""

    def download(self, array: Array) -> Reals: ...

    def nearest_image(self, vectors: Array, box: Array) -> Array:
        """The shortest equivalent of each float64 vector of (frame, vector, xyz)."""

    def load(self, work: Work) -> list[Operator]: ...


def open_backend(device: Device, precision: Precision) -> Backend:
    """Import only the one that is needed: Numba is slow to load, and CuPy may be absent."""
    package = {"cpu": "cpu", "gpu": "cuda"}[device]
    return import_module(f"mdflow.backends.{package}.backend").Backend(precision)
