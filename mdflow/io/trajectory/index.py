"""Indexing of a trajectory: find its frames from their headers, join its parts, and apply the frame selection."""

import math
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import cache, partial
from itertools import groupby
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from mdflow.io.trajectory.join import Joined, frames_match, join
from mdflow.io.trajectory.part import FRAMES_TO_ORDER, Part, concatenate, scanned
from mdflow.io.trajectory.read import ReadFn, read_frames
from mdflow.io.trajectory.steps import full_steps
from mdflow.io.trajectory.times import decimal_times
from mdflow.model.arrays import Bools, Ints, Reals
from mdflow.model.errors import InputError, NoFramesYetError
from mdflow.model.frames import FrameIndex, InputFile
from mdflow.model.warnings import Warn

ScanFn: TypeAlias = Callable[[list[Part], bool], list[Part]]
"""A function that returns the parts scanned to their ends.

Unless its second argument says that all are needed, it may leave some scanned only as far as `FRAMES_TO_ORDER`. The
index then ends where the first of those would begin to matter.
"""


@dataclass(frozen=True)
class FrameSelection:
    """A selection of frames: first the times from `begin` to `end` in ps, both included, and then a Python slice."""

    start: int | None = None
    stop: int | None = None
    step: int | None = None
    begin: float | None = None
    end: float | None = None

    @np.errstate(over="ignore")
    def covers(self, times: Reals, time_dtype: type[np.floating]) -> Bools:
        """Return a mask of the times from `begin` to `end`, compared in the precision `time_dtype`."""
        begin, end = -np.inf if self.begin is None else self.begin, np.inf if self.end is None else self.end
        return (time_dtype(begin) <= times.astype(time_dtype)) & (times.astype(time_dtype) <= time_dtype(end))

    @property
    def is_forwards(self) -> bool:
        """Whether the frames that it selects from the start of a trajectory do not depend on the rest."""
        return all(value is None or value >= 0 for value in (self.start, self.stop, self.step))

    @property
    def needed_frames(self) -> int | None:
        """The number of frames that must be found to apply the slice, or None if all of them must."""
        return self.stop if self.is_forwards else None


def scan_in_turn(parts: list[Part], needs_all: bool) -> list[Part]:
    """Scan the parts one after the other. This is the simplest `ScanFn`."""
    return list(map(scanned, parts))


def index_frames(
    files: tuple[InputFile, ...],
    atoms: int,
    choice: FrameSelection,
    warn: Warn,
    read: ReadFn | None = None,
    scan: ScanFn = scan_in_turn,
) -> FrameIndex:
    """Return the index of the selected frames. Each replica's parts are joined, and its frames selected, separately.

    `read` decodes the two frames where parts meet, to find out whether one is a copy. By default it uses the CPU.
    """
    read = read or partial(read_frames, atoms=atoms)
    groups = (group for _, group in groupby(files, lambda source: source.replica))
    all_parts = [Part(source, number, atoms) for group in groups for number, source in enumerate(group)]
    if choice.needed_frames is None:
        all_parts = scan(all_parts, not choice.is_forwards)
    else:
        all_parts = [scanned(part, FRAMES_TO_ORDER) for part in all_parts]
    replicas = {}
    earlier_files = 0
    for name, group in groupby(all_parts, lambda part: part.source.replica):
        parts = list(group)
        replicas[name] = _index_replica(parts, choice, warn, read)
        replicas[name]["file"] += earlier_files
        earlier_files += len(parts)
        if choice.needed_frames is None and not all(part.finished for part in parts):
            # A file may yet turn out to be damaged and be left out, so its frames wait, unless there are no others.
            is_scanned = np.array([part.finished for part in all_parts])[replicas[name]["file"]]
            if is_scanned.any() or len(replicas) > 1:
                replicas[name] = replicas[name][is_scanned]
            if not len(replicas[name]):  # It may yet turn out to have frames.
                del replicas[name]
            break
    if not any(map(len, replicas.values())):
        raise NoFramesYetError(f"{', '.join(str(file.path) for file in files)}: [frames] selects no frame")
    for name, locations in replicas.items():
        if not len(locations):
            warn("empty-replica", f"[frames] selects no frame of replica '{name}'")
    return FrameIndex(files, concatenate(list(replicas.values())))


def _index_replica(parts: list[Part], choice: FrameSelection, warn: Warn, read: ReadFn) -> NDArray[np.void]:
    """Return the locations of the selected frames of one replica."""
    joined, indices = _scan_and_join(parts, read, choice)
    for part in _parts_passed(parts, joined, indices, choice.needed_frames):
        if part.warning:
            warn("part-cut-short", part.warning)
    if overlap := joined.warning():
        warn("parts-overlap", overlap)
    _restore_steps_and_times(parts, joined.locations)
    in_range = joined.locations if len(indices) == len(joined.locations) else joined.locations[indices]
    locations = np.ascontiguousarray(in_range[choice.start : choice.stop : choice.step])
    _warn_of_repeated_times(FrameIndex(tuple(part.source for part in parts), locations), warn)
    return locations


def _scan_and_join(parts: list[Part], read: ReadFn, choice: FrameSelection) -> tuple[Joined, Ints]:
    """Join the parts, and scan them further until they give all the frames that the selection needs.

    Return the joined frames, and the indices of those that are in the selected range of times.
    """
    needed_frames = math.inf if choice.needed_frames is None else choice.needed_frames
    same_frame = cache(partial(frames_match, tuple(part.source for part in parts), read))
    with ExitStack() as open_parts:
        while True:
            joined = join(parts, same_frame)
            indices, time_error = _in_range(parts, joined.locations, choice)
            if len(indices) >= needed_frames:  # Damage beyond the selected frames is ignored.
                return joined, indices
            if fault := time_error or (joined.pending[0].fault if joined.pending else None):
                raise fault
            if not joined.pending or choice.needed_frames is None:
                return joined, indices
            # Each round at least doubles what has been joined, so all rounds together take linear time.
            to_scan = max(needed_frames - len(indices), len(joined.locations), joined.pending[0].scanned)
            for part in joined.pending:
                if to_scan > 0 and not part.finished:
                    already_scanned = part.scanned
                    open_parts.enter_context(closing(part)).scan(already_scanned + to_scan)
                    to_scan -= part.scanned - already_scanned if part.finished else to_scan


def _in_range(parts: list[Part], locations: NDArray[np.void], choice: FrameSelection) -> tuple[Ints, InputError | None]:
    """Return the indices of the frames in the selected range of times, and an error or None.

    The indices stop at the first frame that has no time, and the error is for that frame.
    """
    if choice.begin is None and choice.end is None:
        return np.arange(len(locations)), None
    times = locations["time"]
    fault = None
    exact = np.array([part.format.time_dtype is np.float64 for part in parts])[locations["file"]]
    covered = np.where(exact, choice.covers(times, np.float64), choice.covers(times, np.float32))
    if (untimed := np.isnan(times)).any():
        covered[untimed.argmax() :] = False
        first = locations[untimed.argmax()]
        fault = InputError(
            f"{parts[first['file']].source.path}: frame {first['frame']} has no time, so 'frames.begin' and "
            "'frames.end' cannot choose from this file; use 'frames.start' and 'frames.stop'"
        )
    return np.flatnonzero(covered), fault


def _parts_passed(parts: list[Part], joined: Joined, indices: Ints, needed_frames: int | None) -> list[Part]:
    """Return the parts that end before the last frame that is needed."""
    if needed_frames is None or len(indices) < needed_frames:
        return parts
    files = joined.locations["file"][: indices[needed_frames - 1] + 1] if needed_frames else [0]
    passed = set(np.unique(files).tolist()) - {files[-1]}
    return [part for part in parts if part.number in passed or (not part.scanned and part.number < files[-1])]


def _restore_steps_and_times(parts: list[Part], locations: NDArray[np.void]) -> None:
    """Undo, in place, the wrapping of steps to 32 bits and the rounding of times in the files."""
    files = np.ascontiguousarray(locations["file"])
    gromacs = np.array([part.format.gromacs for part in parts])[files]
    steps, times = locations["step"], locations["time"]
    if (wrapping := gromacs & (steps >= 0)).any():
        steps[wrapping] = full_steps(steps[wrapping], times[wrapping], files[wrapping])
    inexact = np.array([part.format.time_dtype is not np.float64 for part in parts])[files]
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
