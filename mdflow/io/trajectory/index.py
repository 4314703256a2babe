"""Join a trajectory's parts and choose frames from them, by their headers."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from mdflow.io.signatures import expecting
from mdflow.io.trajectory.binary import CutShort
from mdflow.io.trajectory.formats import format_of, opened
from mdflow.io.trajectory.read import read_frames
from mdflow.model.arrays import Bools, Reals
from mdflow.model.errors import InputError
from mdflow.model.frames import LOCATION, FrameIndex, Source

Blocks: TypeAlias = Iterator[NDArray[np.void]]
"""Locations, some at a time, and all of a block in one file."""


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
        # An XTC holds 0.1 ps as 0.100000001, which `end = 0.1` must include.
        begin, end = -np.inf if self.begin is None else self.begin, np.inf if self.end is None else self.end
        return (clock(begin) <= times.astype(clock)) & (times.astype(clock) <= clock(end))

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
    blocks, found = [np.empty(0, LOCATION)], 0
    chosen = _chosen(parts, _joined(parts, atoms, warn), choice)
    # Damage beyond the frames that are asked for is no fault.
    while (choice.enough is None or found < choice.enough) and (block := next(chosen, None)) is not None:
        blocks.append(block)
        found += len(block)
    locations = np.concatenate(blocks)[choice.start : choice.stop : choice.step]
    repeated = ~np.isnan(locations["time"])
    repeated[np.unique(locations["time"], return_index=True)[1]] = False
    if repeated.any():
        first = int(repeated.argmax())
        warn(
            f"{FrameIndex(parts, locations).describe(first)} repeats the time {locations['time'][first]:g} ps; "
            f"all {repeated.sum()} frames with a repeated time are kept"
        )
    return locations


def _chosen(parts: tuple[Source, ...], blocks: Blocks, choice: FrameChoice) -> Blocks:
    for block in blocks:
        if choice.begin is None and choice.end is None:
            yield block
            continue
        path, untimed = parts[block["file"][0]].path, np.logical_or.accumulate(np.isnan(block["time"]))
        yield block[choice.covers(block["time"], format_of(path).clock) & ~untimed]
        if untimed.any():
            raise InputError(
                f"{path}: frame {block['frame'][untimed][0]} has no time, so 'frames.begin' and 'frames.end' cannot "
                "choose from this file; use 'frames.start' and 'frames.stop'"
            )


def _joined(files: tuple[Source, ...], atoms: int, warn: Callable[[str], None]) -> Blocks:
    """No block is empty. A part that starts with the previous part's last frame loses it."""
    last: NDArray[np.void] | None = None
    for number, source in enumerate(files):
        for place, block in enumerate(_whole_frames(source, atoms, warn, needed=last is None)):
            block["file"] = number
            repeats = not place and last is not None and _same_frame(files, np.concatenate([last, block[:1]]), atoms)
            last = block[-1:]
            if len(block) > repeats:
                yield block[int(repeats) :]


def _same_frame(files: tuple[Source, ...], joint: NDArray[np.void], atoms: int) -> bool:
    """Whether the frames on both sides of a joint agree in step and time, and in content where those prove nothing."""
    times, steps = joint["time"].astype(np.float32), joint["step"]
    only_steps = steps[1] >= 0 and np.isnan(times).all()
    if steps[0] != steps[1] or not (times[0] == times[1] or only_steps):
        return False
    if all(format_of(files[file].path).stamped for file in joint["file"]):
        return True
    both = read_frames(FrameIndex(files, joint), atoms)
    return np.array_equal(*both.positions) and np.array_equal(*both.box)


def _whole_frames(source: Source, atoms: int, warn: Callable[[str], None], *, needed: bool) -> Blocks:
    """A part that is not `needed` may have none, as when its run was stopped soon after a restart."""
    with expecting(source.path, format_of(source.path).name), opened(source.path) as (file, kind):
        block, lack = None, "holds no frame with positions"
        try:
            for block in kind.locate(file, atoms):
                yield block
        except CutShort as fault:
            lack = f"holds no whole frame: {fault}"
            if block is not None:
                warn(f"{source.path}: {fault}; only the frames before it are used")
        if block is None:
            if needed or not source.path.stat().st_size:
                raise InputError(f"{source.path}: {lack}")
            warn(f"{source.path}: {lack}; this part is left out")
