"""Find a trajectory's frames by their headers, and choose from them."""

import math
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import cache, partial
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from mdflow.io.trajectory.join import Joined, hold_the_same, join
from mdflow.io.trajectory.part import Part, concatenate
from mdflow.io.trajectory.read import ReadFn, read_frames
from mdflow.io.trajectory.steps import full_steps
from mdflow.io.trajectory.times import decimal_times
from mdflow.model.arrays import Bools, Ints, Reals
from mdflow.model.errors import InputError
from mdflow.model.frames import FrameIndex, InputFile
from mdflow.model.warnings import Warn

_FIRST_FRAMES = 2
"""So many give a part's start and spacing, and with them its place among the others."""


@dataclass(frozen=True)
class FrameChoice:
    """A range of times in ps with both ends included, and then a Python slice."""

    start: int | None = None
    stop: int | None = None
    step: int | None = None
    begin: float | None = None
    end: float | None = None

    @np.errstate(over="ignore")
    def covers(self, times: Reals, clock: type[np.floating]) -> Bools:
        """Tell which times are in the range, in the precision of their file's clock."""
        begin, end = -np.inf if self.begin is None else self.begin, np.inf if self.end is None else self.end
        return (clock(begin) <= times.astype(clock)) & (times.astype(clock) <= clock(end))

    @property
    def enough(self) -> int | None:
        """How many frames settle the slice, unless it counts from the end."""
        forwards = all(value is None or value >= 0 for value in (self.start, self.stop, self.step))
        return self.stop if forwards else None


def index_frames(
    files: tuple[InputFile, ...], atoms: int, choice: FrameChoice, warn: Warn, read: ReadFn | None = None
) -> FrameIndex:
    """Join each replica's parts and choose its frames, apart from the other replicas.

    `read` decodes the frames at a joint, where they may be copies. By default the CPU does that.
    """
    read = read or partial(read_frames, atoms=atoms)
    replicas, before = {}, 0
    for name, group in groupby(files, lambda source: source.replica):
        parts = tuple(group)
        replicas[name] = _locate(parts, atoms, choice, warn, read)
        replicas[name]["file"] += before
        before += len(parts)
    if not any(map(len, replicas.values())):
        raise InputError(f"{', '.join(str(file.path) for file in files)}: [frames] selects no frame")
    for name, locations in replicas.items():
        if not len(locations):
            warn("empty-replica", f"[frames] selects no frame of replica '{name}'")
    return FrameIndex(files, concatenate(list(replicas.values())))


def _locate(
    files: tuple[InputFile, ...], atoms: int, choice: FrameChoice, warn: Warn, read: ReadFn
) -> NDArray[np.void]:
    parts = [Part(source, number, atoms) for number, source in enumerate(files)]
    joined, places = _scan(parts, read, choice)
    for part in _passed(parts, joined, places, choice.enough):
        if part.warning:
            warn("part-cut-short", part.warning)
    if overlap := joined.warning():
        warn("parts-overlap", overlap)
    _restore_stamps(parts, joined.locations)
    in_range = joined.locations if len(places) == len(joined.locations) else joined.locations[places]
    locations = np.ascontiguousarray(in_range[choice.start : choice.stop : choice.step])
    _warn_of_repeated_times(FrameIndex(files, locations), warn)
    return locations


def _scan(parts: list[Part], read: ReadFn, choice: FrameChoice) -> tuple[Joined, Ints]:
    """Scan and join until the choice is settled. Return the places of the frames in its range of times too."""
    enough = math.inf if choice.enough is None else choice.enough
    same_frame = cache(partial(hold_the_same, tuple(part.source for part in parts), read))
    for part in parts:
        with closing(part):
            part.scan(math.inf if choice.enough is None else _FIRST_FRAMES)
    with ExitStack() as open_parts:
        while True:
            joined = join(parts, same_frame)
            places, untimed = _in_range(parts, joined.locations, choice)
            if len(places) >= enough:  # Damage beyond the frames that are asked for is no fault.
                return joined, places
            if fault := untimed or (joined.pending[0].fault if joined.pending else None):
                raise fault
            if not joined.pending:
                return joined, places
            # Each round at least doubles what has been joined, so all rounds together take linear time.
            more = max(enough - len(places), len(joined.locations), joined.pending[0].scanned)
            for part in joined.pending:
                if more > 0 and not part.finished:
                    known = part.scanned
                    open_parts.enter_context(closing(part)).scan(known + more)
                    more -= part.scanned - known if part.finished else more


def _in_range(parts: list[Part], locations: NDArray[np.void], choice: FrameChoice) -> tuple[Ints, InputError | None]:
    """Return the places of the frames in the range of times, up to any frame without a time, and that one's fault."""
    if choice.begin is None and choice.end is None:
        return np.arange(len(locations)), None
    times, fault = locations["time"], None
    exact = np.array([part.format.clock is np.float64 for part in parts])[locations["file"]]
    covered = np.where(exact, choice.covers(times, np.float64), choice.covers(times, np.float32))
    if (untimed := np.isnan(times)).any():
        covered[untimed.argmax() :] = False
        first = locations[untimed.argmax()]
        fault = InputError(
            f"{parts[first['file']].source.path}: frame {first['frame']} has no time, so 'frames.begin' and "
            "'frames.end' cannot choose from this file; use 'frames.start' and 'frames.stop'"
        )
    return np.flatnonzero(covered), fault


def _passed(parts: list[Part], joined: Joined, places: Ints, enough: int | None) -> list[Part]:
    """Return the parts that end before the last frame that is needed."""
    if enough is None or len(places) < enough:
        return parts
    files = joined.locations["file"][: places[enough - 1] + 1] if enough else [0]
    passed = set(np.unique(files).tolist()) - {files[-1]}
    return [part for part in parts if part.number in passed or (not part.scanned and part.number < files[-1])]


def _restore_stamps(parts: list[Part], locations: NDArray[np.void]) -> None:
    """Give the frames, in place, the steps and times that the engine had before their files rounded them."""
    files = np.ascontiguousarray(locations["file"])
    gromacs = np.array([part.format.gromacs for part in parts])[files]
    steps, times = locations["step"], locations["time"]
    if (wrapping := gromacs & (steps >= 0)).any():
        steps[wrapping] = full_steps(steps[wrapping], times[wrapping], files[wrapping])
    inexact = np.array([part.format.clock is not np.float64 for part in parts])[files]
    times[inexact] = decimal_times(times[inexact], (gromacs & ~locations["double"])[inexact])


def _warn_of_repeated_times(index: FrameIndex, warn: Warn) -> None:
    times = index.locations["time"]
    if (times[:-1] < times[1:]).all():
        return
    repeated = ~np.isnan(times)
    repeated[np.unique(times, return_index=True)[1]] = False
    if repeated.any():
        first = int(repeated.argmax())
        warn(
            "repeated-times",
            f"{index.describe(first)} repeats the time {times[first]:g} ps; "
            f"all {repeated.sum()} frames with a repeated time are kept",
        )
