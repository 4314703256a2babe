"""A batch's results on their way from the device to the host, and their last checks."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from mdflow.analyses.base import Batch, Fault
from mdflow.backends.protocol import Backend
from mdflow.model.arrays import Array, Bools, Reals
from mdflow.model.blocks import Blocks, RunSums, sum_runs
from mdflow.model.frames import FrameIndex
from mdflow.model.variable import Variable
from mdflow.model.warnings import JobWarning, first_of_each_code
from mdflow.pipeline.plan import BOX

_OVERFLOW = "has atoms so close together that a sum overflowed; such sums read NaN, in this frame and in any other"


class Download(NamedTuple):
    """A batch's results and faults while they are copied to the host. Read them only after leaving the stream."""

    values: dict[Variable, Reals]
    run_sums: list[RunSums]
    overflows: dict[str, Bools]
    """Whether each frame has overflowed, for each averaged variable that can."""
    faults: list[Fault]
    sources: list[Array]
    """The arrays on the device, which must outlive their copying."""


class Results(NamedTuple):
    """A batch's results on the host."""

    values: dict[str, Reals]
    """The variables that are stored for each frame, by name."""
    run_sums: list[RunSums]
    """The sums of the variables that are averaged."""
    warnings: list[JobWarning]
    """The warnings about the frames, at most one of each kind."""
    reading_seconds: float = 0.0
    """The time that reading, decoding and digesting the frames took."""


def start_download(
    backend: Backend,
    batch: Batch,
    arrays: Mapping[Variable, Array],
    averaged: Mapping[Variable, Array],
    blocks: Blocks | None,
    first: int,
) -> Download:
    """Start to copy `arrays`, the sums of `averaged` and the batch's faults to the host. Call this in a stream.

    `first` is the index in the job of the batch's first frame.
    """
    sources: list[Array] = []

    def download(on_device: Mapping[Any, Array]) -> dict[Any, Any]:
        sources.extend(on_device.values())
        return dict(zip(on_device, backend.download(list(on_device.values())), strict=True))

    run_sums = []
    if blocks and averaged:
        on_device = sum_runs(backend.xp, blocks, first, {variable.name: a for variable, a in averaged.items()})
        run_sums = [sums._replace(values=download(sums.values)) for sums in on_device]
    overflows = download({v.name: _overflowed(backend.xp, v, array) for v, array in averaged.items() if v.finite})
    flags = download({number: fault.frames for number, fault in enumerate(batch.faults)})
    faults = [fault._replace(frames=flags[number]) for number, fault in enumerate(batch.faults)]
    return Download(download(arrays) | {BOX: batch.host_box}, run_sums, overflows, faults, sources)


def checked_results(download: Download, index: FrameIndex) -> Results:
    """Refuse the frames that have failed a test, and replace values that have overflowed with NaN."""
    values = {variable.name: array for variable, array in download.values.items()}
    overflowed = np.zeros(len(index), bool)
    for variable, array in download.values.items():
        if variable.finite and variable != BOX and (flags := _overflowed(np, variable, array)).any():
            values[variable.name] = _without_infinities(array)
            overflowed |= flags
    for name, flags in download.overflows.items():
        if flags.any():
            overflowed |= flags
            for sums in download.run_sums:
                sums.values[name] = _without_infinities(sums.values[name])
    explained = np.any([fault.frames for fault in download.faults if fault.explains_nan], axis=0)
    faults = *download.faults, Fault(overflowed & ~explained, _OVERFLOW, "overflow")
    warnings = [warning for fault in faults if (warning := fault.report(index))]
    return Results(values, download.run_sums, first_of_each_code(warnings))


def _overflowed(xp: Any, variable: Variable, array: Array) -> Array:
    """Return whether each frame has a value that is not finite, apart from those that are left blank."""
    finite = xp.isfinite(array)
    for entry in variable.blank:
        finite[:, entry] = True
    return ~xp.all(xp.reshape(finite, (len(array), -1)), axis=1)


def _without_infinities(array: Reals) -> Reals:
    return np.where(np.isinf(array), np.nan, array)
