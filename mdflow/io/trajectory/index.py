"""Join a trajectory's parts and choose frames from them, by their headers."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import groupby, islice

import numpy as np
from numpy.typing import NDArray

from mdflow.io.signatures import expecting
from mdflow.io.trajectory.binary import CutShort
from mdflow.io.trajectory.formats import format_of, opened
from mdflow.io.trajectory.read import read_frames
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

    def covers(self, time: float, clock: type[np.floating]) -> bool:
        # An XTC holds 0.1 ps as 0.100000001, which `end = 0.1` must include.
        early = self.begin is not None and clock(time) < clock(self.begin)
        late = self.end is not None and clock(time) > clock(self.end)
        return not (early or late)

    @property
    def enough(self) -> int | None:
        """How many frames settle the slice, unless it counts from the end."""
        forwards = all(value is None or value >= 0 for value in (self.start, self.stop, self.step))
        return self.stop if forwards else None


def index_frames(files: tuple[Source, ...], atoms: int, choice: FrameChoice, warn: Callable[[str], None]) -> FrameIndex:
    """Each replica's parts are joined, and its frames chosen, by themselves."""
    replicas, before = {}, 0
    for name, group in groupby(files, lambda source: source.replica):
        parts = tuple(group)
        replicas[name] = _locate(parts, atoms, choice, warn)
        replicas[name]["file"] += before
        before += len(parts)
    if not any(map(len, replicas.values())):
        raise InputError(f"{', '.join(str(file.path) for file in files)}: [frames] selects no frame")
    for name, locations in replicas.items():
        if not len(locations):
            warn(f"[frames] selects no frame of replica '{name}'")
    return FrameIndex(files, np.concatenate(list(replicas.values())))


def _locate(
    parts: tuple[Source, ...], atoms: int, choice: FrameChoice, warn: Callable[[str], None]
) -> NDArray[np.void]:
    rows = ((file, *header) for file, header in _joined(parts, atoms, warn) if _chosen(parts[file], header, choice))
    locations = np.fromiter(islice(rows, choice.enough), LOCATION)[choice.start : choice.stop : choice.step].copy()
    repeated = ~np.isnan(locations["time"])
    repeated[np.unique(locations["time"], return_index=True)[1]] = False
    if repeated.any():
        first = int(repeated.argmax())
        warn(
            f"{FrameIndex(parts, locations).describe(first)} repeats the time {locations['time'][first]:g} ps; "
            f"all {repeated.sum()} frames with a repeated time are kept"
        )
    return locations


def _chosen(source: Source, header: Header, choice: FrameChoice) -> bool:
    if choice.begin is None and choice.end is None:
        return True
    if math.isnan(header.time):
        raise InputError(
            f"{source.path}: frame {header.frame} has no time, so 'frames.begin' and 'frames.end' cannot choose from "
            "this file; use 'frames.start' and 'frames.stop'"
        )
    return choice.covers(header.time, format_of(source.path).clock)


def _joined(files: tuple[Source, ...], atoms: int, warn: Callable[[str], None]) -> Iterator[tuple[int, Header]]:
    """Each frame with the number of its file. A part that starts with the previous part's last frame loses it."""
    last: tuple[Source, Header] | None = None
    for number, source in enumerate(files):
        headers = _whole_frames(source, atoms, warn, needed=last is None)
        if (header := next(headers, None)) is None:
            continue
        if last is None or not _same_frame((last[0], source), last[1], header, atoms):
            yield number, header
        for header in headers:
            yield number, header
        last = source, header


def _same_frame(parts: tuple[Source, ...], last: Header, first: Header, atoms: int) -> bool:
    """Whether the frames on both sides of a joint agree in step and time, and in content where those prove nothing."""
    times = np.array([last.time, first.time], np.float32)
    only_steps = first.step >= 0 and np.isnan(times).all()
    if last.step != first.step or not (times[0] == times[1] or only_steps):
        return False
    if all(format_of(part.path).stamped for part in parts):
        return True
    both = read_frames(FrameIndex(parts, np.array([(0, *last), (1, *first)], LOCATION)), atoms)
    return np.array_equal(*both.positions) and np.array_equal(*both.box)


def _whole_frames(source: Source, atoms: int, warn: Callable[[str], None], *, needed: bool) -> Iterator[Header]:
    """A part that is not `needed` may have none, as when its run was stopped soon after a restart."""
    with expecting(source.path, format_of(source.path).name), opened(source.path) as (file, kind):
        header, lack = None, "holds no frame with positions"
        try:
            for header in kind.scan(file, atoms):
                yield header
        except CutShort as fault:
            lack = f"holds no whole frame: {fault}"
            if header is not None:
                warn(f"{source.path}: {fault}; only the frames before it are used")
        if header is None:
            if needed or not source.path.stat().st_size:
                raise InputError(f"{source.path}: {lack}")
            warn(f"{source.path}: {lack}; this part is left out")
