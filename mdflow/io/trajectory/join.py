"""Joining of a trajectory's parts, so that each moment of a run counts once.

Where parts overlap in time, the later part's frames are kept, as in `gmx trjcat`.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from mdflow.io.trajectory.order import runs_of
from mdflow.io.trajectory.part import Part, concatenate
from mdflow.io.trajectory.read import ReadFn
from mdflow.model.errors import InputError
from mdflow.model.frames import LOCATION, FrameIndex, InputFile

_FLOAT32_ERROR = 2.0**-21
"""The tolerance for equal positions, relative to the largest coordinate.

It allows for a few roundings to float32, in a change of units or in XTC's compression.
"""
_CELL_ERROR = 1e-6
"""The tolerance for equal boxes, relative to the largest component.

DCD and NetCDF hold a box as lengths and angles, which writers often compute in float32.
"""
_MAX_NAMED_PARTS = 3

SameFrame: TypeAlias = Callable[[bytes], bool]
"""A function that returns whether two frames match. It takes their locations as bytes, so that it can be cached."""


@dataclass(frozen=True)
class Joined:
    """The joined frames of a trajectory, up to the first damage or the first part that is not fully scanned."""

    locations: NDArray[np.void]
    replaced: Counter[Part]
    """The number of frames of each part that a restart replaced. It is empty if no restart replaced several."""
    pending: list[Part]
    """The parts that may hold further frames. The first of them is damaged, or is not scanned to its end."""

    def warning(self) -> str | None:
        """Return a warning about the frames that restarts replaced, or None if there is nothing to report."""
        if not self.replaced:
            return None
        counts = [f"{count:,} from {part.source.path}" for part, count in self.replaced.most_common(_MAX_NAMED_PARTS)]
        if others := len(self.replaced) - len(counts):
            counts.append(f"the rest from {others:,} more of the parts")
        return (
            f"{self.replaced.total():,} frames are left out ({', '.join(counts)}), because the run was restarted from "
            "an earlier time and the later frames replace them; if these are independent runs, [replicas] keeps them "
            "apart"
        )


@dataclass
class _Stretch:
    """The frames of one part that are kept."""

    part: Part
    frames: range


def join(parts: list[Part], same_frame: SameFrame) -> Joined:
    """Join the frames that have been scanned so far, leaving out copies and frames that a restart replaced."""
    unreadable = [part for part in parts if part.fault and not part.scanned][:1]
    runs = runs_of([part for part in parts if part.scanned])
    order = [(part, position > 0) for run in runs for position, part in enumerate(run)]
    kept: list[_Stretch] = []
    replaced = Counter[Part]()
    longest_overlap = 0
    pending = unreadable
    for position, (part, continues) in enumerate(order):
        previous = order[position - 1][0] if position else None
        frames = range(len(part.locations))
        dropped = Counter[Part]()
        if not continues:
            run_start = len(kept)
        if previous and previous.finished and _repeats_last(kept[-1], part, same_frame):
            frames = frames[1:]
        elif previous and continues and (len(previous.locations) > 1 or len(frames) > 1):
            dropped = _drop_overlap(kept, run_start, part)
        # Damage does not matter among frames that the next part replaces.
        if previous and (not previous.finished or (previous.fault and not dropped[previous])):
            pending = [previous, *(later for later, _ in order[position:])]
            break
        if unreadable and (part.number > unreadable[0].number or (previous and continues and _has_gap(previous, part))):
            break
        replaced.update(dropped)
        replaced[part] += sum(part.replaced)
        longest_overlap = max(longest_overlap, dropped.total(), *part.replaced)
        if frames:
            kept.append(_Stretch(part, frames))
    else:
        if order and ((last := order[-1][0]).fault or not last.finished):
            pending = [last]
    blocks = [stretch.part.locations[stretch.frames.start : stretch.frames.stop] for stretch in kept]
    return Joined(concatenate(blocks), +replaced if longest_overlap > 1 else Counter(), pending)


def _drop_overlap(kept: list[_Stretch], run_start: int, part: Part) -> Counter[Part]:
    """Remove from `kept` the frames that are not earlier than the start of `part`, and return their number by part.

    Only `kept[run_start:]` is changed, which is the run that `part` continues.
    """
    dropped = Counter[Part]()
    start = part.clock[0]
    while len(kept) > run_start and not (last := kept[-1]).part.clock[last.frames[-1]].precedes(start):
        before = last.part.clock.frames_before(start, last.frames)
        dropped[last.part] += len(last.frames) - len(before)
        if before:
            last.frames = before
            break
        kept.pop()
    return dropped


def _has_gap(earlier: Part, later: Part) -> bool:
    """Return whether frames are missing between two parts, so that an unreadable part may belong there."""
    times = earlier.clock.times
    return len(times) > 1 and bool(later.clock.times[0] - times[-1] > 1.5 * (times[-1] - times[-2]))


def _repeats_last(stretch: _Stretch, part: Part, same_frame: SameFrame) -> bool:
    """Return whether `part` starts with a copy of the last frame of `stretch`. A file listed twice counts twice."""
    earlier, last = stretch.part, stretch.frames[-1]
    if earlier.source.path == part.source.path:
        return False
    if earlier.clock.timed == part.clock.timed and not earlier.clock[last].coincides(part.clock[0]):
        return False
    return same_frame(earlier.locations[last].tobytes() + part.locations[0].tobytes())


def frames_match(files: tuple[InputFile, ...], read: ReadFn, locations: bytes) -> bool:
    """Return whether two frames have the same positions and box, within their files' rounding."""
    pair = np.frombuffer(locations, LOCATION)
    try:
        frames = read(FrameIndex(files, pair))
    except InputError:  # Damage is reported if its frame is evaluated.
        return False
    positions, box, rounding = frames.positions, frames.box, pair["rounding"]
    # Two files that round alike give one position the same value.
    error = _FLOAT32_ERROR * np.abs(positions).max(initial=0) + (rounding[0] != rounding[1]) * rounding.sum() / 2
    return bool(
        np.abs(positions[0] - positions[1]).max(initial=0) <= error
        and np.abs(box[0] - box[1]).max() <= _CELL_ERROR * np.abs(box).max()
    )
