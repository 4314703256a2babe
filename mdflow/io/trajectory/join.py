"""A trajectory's parts are joined so that each moment of a run counts once. The later part wins, as in gmx trjcat."""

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
"""Of the largest coordinate: a few roundings to float32, in a change of units or in XTC's packing."""
_CELL_ERROR = 1e-6
"""Of the longest side. DCD and NetCDF hold a box as lengths and angles, which writers often compute in float32."""
_MAX_NAMED = 3

SameFrame: TypeAlias = Callable[[bytes], bool]
"""Tells whether two frames hold the same. It takes their locations as bytes, so that its answers can be cached."""


@dataclass(frozen=True)
class Joined:
    """A trajectory's frames, up to the first place where more of them could follow."""

    locations: NDArray[np.void]
    replaced: Counter[Part]
    """How many of each part's frames are left out. It is empty if no restart replaces more than one."""
    pending: list[Part]
    """The parts from that place on. The first has a fault, or is not scanned to its end."""

    def warning(self) -> str | None:
        """Say which frames are left out, if any are."""
        if not self.replaced:
            return None
        counts = [f"{count:,} from {part.source.path}" for part, count in self.replaced.most_common(_MAX_NAMED)]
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
    """Join what has been scanned of these parts."""
    unreadable = [part for part in parts if part.fault and not part.scanned][:1]
    runs = runs_of([part for part in parts if part.scanned])
    order = [(part, place > 0) for run in runs for place, part in enumerate(run)]
    kept, replaced, longest, pending = list[_Stretch](), Counter[Part](), 0, unreadable
    for place, (part, continues) in enumerate(order):
        previous, frames, lost = order[place - 1][0] if place else None, range(len(part.locations)), Counter[Part]()
        if not continues:
            earlier_runs = len(kept)
        if previous and previous.finished and _repeats_last(kept[-1], part, same_frame):
            frames = frames[1:]
        elif previous and continues and (len(previous.locations) > 1 or len(frames) > 1):
            lost = _make_way(kept, earlier_runs, part)
        # Damage does not matter among frames that the next part replaces.
        if previous and (not previous.finished or (previous.fault and not lost[previous])):
            pending = [previous, *(later for later, _ in order[place:])]
            break
        if unreadable and (part.number > unreadable[0].number or (previous and continues and _gap(previous, part))):
            break
        replaced.update(lost)
        replaced[part] += sum(part.replaced)
        longest = max(longest, lost.total(), *part.replaced)
        if frames:
            kept.append(_Stretch(part, frames))
    else:
        if order and ((last := order[-1][0]).fault or not last.finished):
            pending = [last]
    blocks = [each.part.locations[each.frames.start : each.frames.stop] for each in kept]
    return Joined(concatenate(blocks), +replaced if longest > 1 else Counter(), pending)


def _make_way(kept: list[_Stretch], earlier_runs: int, part: Part) -> Counter[Part]:
    """Drop the frames at or after the start of a part that continues their run, and count them.

    The first `earlier_runs` stretches belong to other runs.
    """
    lost, start = Counter[Part](), part.clock[0]
    while len(kept) > earlier_runs and not (top := kept[-1]).part.clock[top.frames[-1]].precedes(start):
        before = top.part.clock.frames_before(start, top.frames)
        lost[top.part] += len(top.frames) - len(before)
        if before:
            top.frames = before
            break
        kept.pop()
    return lost


def _gap(earlier: Part, later: Part) -> bool:
    """Tell whether frames are missing between two parts, so that a part that cannot be read may belong there."""
    times = earlier.clock.times
    return len(times) > 1 and bool(later.clock.times[0] - times[-1] > 1.5 * (times[-1] - times[-2]))


def _repeats_last(stretch: _Stretch, part: Part, same_frame: SameFrame) -> bool:
    """Tell whether a part starts with a copy of the last frame so far. A file that is listed twice counts twice."""
    earlier, last = stretch.part, stretch.frames[-1]
    if earlier.source.path == part.source.path:
        return False
    if earlier.clock.timed == part.clock.timed and not earlier.clock[last].coincides(part.clock[0]):
        return False
    return same_frame(earlier.locations[last].tobytes() + part.locations[0].tobytes())


def hold_the_same(files: tuple[InputFile, ...], read: ReadFn, locations: bytes) -> bool:
    """Tell whether two frames have the same positions and box, within their files' rounding."""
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
