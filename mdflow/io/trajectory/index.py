"""Join a trajectory's parts and choose frames from them, by their headers alone."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from mdflow.io.trajectory.binary import CutShort
from mdflow.io.trajectory.formats import opened
from mdflow.model.errors import InputError
from mdflow.model.frames import LOCATION, FrameIndex, Header, Source


@dataclass(frozen=True)
class FrameChoice:
    """A range of times in ps with both ends included, and then a Python slice."""

    start: int | None = None
    stop: int | None = None
    step: int | None = None
    begin: float | None = None
    end: float | None = None

    def covers(self, time: float) -> bool:
        # An XTC holds 0.1 ps as 0.100000001, which `end = 0.1` must include.
        early = self.begin is not None and np.float32(time) < np.float32(self.begin)
        late = self.end is not None and np.float32(time) > np.float32(self.end)
        return not (early or late)

    @property
    def enough(self) -> int | None:
        """How many frames settle the slice, unless it counts from the end."""
        forwards = all(value is None or value >= 0 for value in (self.start, self.stop, self.step))
        return self.stop if forwards else None


def index_frames(files: tuple[Source, ...], atoms: int, choice: FrameChoice, warn: Callable[[str], None]) -> FrameIndex:
    rows = ((file, *header) for file, header in _joined(files, atoms, warn) if choice.covers(header.time))
    locations = np.fromiter(islice(rows, choice.enough), LOCATION)[choice.start : choice.stop : choice.step]
    if not len(locations):
        raise InputError(f"{', '.join(str(file.path) for file in files)}: [frames] selects no frame")
    index = FrameIndex(files, locations.copy())

    repeated = np.ones(len(index), bool)
    repeated[np.unique(locations["time"], return_index=True)[1]] = False
    if repeated.any():
        first = int(repeated.argmax())
        warn(
            f"{index.describe(first)} repeats the time {locations['time'][first]:g} ps; "
            f"all {repeated.sum()} frames with a repeated time are kept"
        )
    return index


def _joined(files: tuple[Source, ...], atoms: int, warn: Callable[[str], None]) -> Iterator[tuple[int, Header]]:
    """Each frame with the number of its file. A part that starts with the previous part's last frame loses it."""
    last = None
    for number, source in enumerate(files):
        headers = _whole_frames(source, atoms, warn)
        header = next(headers, None)
        if header is None:
            raise InputError(f"{source.path}: holds no frame with positions; the file is empty, or has other data only")
        if (header.step, np.float32(header.time)) != last:
            yield number, header
        for header in headers:
            yield number, header
        last = header.step, np.float32(header.time)


def _whole_frames(source: Source, atoms: int, warn: Callable[[str], None]) -> Iterator[Header]:
    with opened(source.path) as (file, kind):
        header = None
        try:
            for header in kind.scan(file, atoms):
                yield header
        except CutShort as fault:
            if header is None:
                raise InputError(f"{source.path}: holds no whole frame: {fault}") from None
            warn(f"{source.path}: {fault} by the end of the file, and is left out")
