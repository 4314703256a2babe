"""The times and steps of a file's frames, used to order frames and to find restarts inside the file."""

from bisect import bisect_left
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mdflow.io.trajectory.steps import SHORTEST_TIME_STEP, TIME_ERROR, WRAP
from mdflow.model.arrays import Bools, Ints, Reals


class Timestamp(NamedTuple):
    """The time and step of one frame, or arrays of them for many frames. A negative step is unknown."""

    time: Any
    step: Any

    def precedes(self, other: "Timestamp") -> Any:
        """Return whether this frame is earlier than the other.

        The times decide. Steps only break a tie, and only if they are so close that float32 may have rounded both to
        one time. They are trusted no further, since converters number the frames of each file from 0.
        """
        ahead = (other.step - self.step) & (WRAP - 1)
        later_by_step = (ahead > 0) & (ahead * SHORTEST_TIME_STEP <= TIME_ERROR * abs(self.time))
        return (self.time < other.time) | (
            (self.time == other.time) & (self.step >= 0) & (other.step >= 0) & later_by_step
        )

    def coincides(self, other: "Timestamp") -> bool:
        """Return whether neither frame is earlier than the other."""
        return not (self.precedes(other) or other.precedes(self))


@dataclass(frozen=True)
class Clock:
    """The timestamps of all the frames of one file."""

    times: Reals
    """The time of each frame, rounded to the precision in which times are compared.

    In a file without times, these are the steps, or NaN where the step is unknown too.
    """
    steps: Ints
    timed: bool
    """Whether the file has times."""

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, locations: NDArray[np.void], precision: type[np.floating]) -> "Clock":
        """Return the clock of these frames, with the times rounded to `precision`."""
        times, steps = locations["time"].astype(precision).astype(float), locations["step"]
        timed = not np.isnan(times).all()
        return cls(times if timed else np.where(steps >= 0, steps, np.nan), steps, timed)

    def __getitem__(self, frame: int) -> Timestamp:
        return Timestamp(float(self.times[frame]), int(self.steps[frame]))

    def frames_before(self, stamp: Timestamp, frames: range) -> range:
        """Return the leading part of `frames` that precedes `stamp`. The frames must be in order of time."""
        return frames[: bisect_left(frames, True, key=lambda frame: not self[frame].precedes(stamp))]

    def jumps(self) -> Ints:
        """Return the indices of the frames that are not later than the frame before them."""
        after = np.flatnonzero(~(self.times[:-1] < self.times[1:])) + 1
        if not len(after):
            return after
        earlier, later = (Timestamp(self.times[frames], self.steps[frames]) for frames in (after - 1, after))
        return after[~earlier.precedes(later)]


def overwritten_frames(clock: Clock, jumps: Ints) -> list[list[range]]:
    """Return, for each restart inside a file, the ranges of earlier frames that the restarted run wrote again.

    At a restart, the clock of evenly spaced frames jumps back to a time and step that the run has already had. A jump
    to the run's first frame, and any other jump, starts an independent run.
    """
    ends = np.append(jumps[1:], len(clock.times))
    restarts: list[list[range]] = []
    run: list[range] = []  # The frames of the current run that are kept so far.
    for number in np.flatnonzero(_may_be_restarts(clock, jumps)).tolist():
        jump = int(jumps[number])
        if not run or run[-1].stop != jump:
            run = [range(jumps[number - 1] if number else 0, jump)]
        stamp = clock[jump]
        stretch = range(jump, ends[number])
        if not clock[run[0].start].precedes(stamp):
            run = [stretch]
            continue
        overwritten = []
        while not clock[run[-1].start].precedes(stamp):
            overwritten.append(run.pop())
        last_stretch = run.pop()
        kept = clock.frames_before(stamp, last_stretch)
        overwritten = [frames for frames in (*overwritten, last_stretch[len(kept) :]) if frames]
        if overwritten and clock[overwritten[-1].start] == stamp:
            restarts.append(overwritten)
            run += [kept, stretch]
        else:
            run = [stretch]
    return restarts


@np.errstate(all="ignore")
def _may_be_restarts(clock: Clock, jumps: Ints) -> Bools:
    """Return a mask of the jumps that lie between evenly spaced frames, and do not go back to the first frame.

    The test of spacing rules out files of cluster centres or of shuffled frames.
    """
    times = clock.times
    gaps = np.concatenate([np.full(3, np.nan), np.diff(times), np.full(2, np.nan)])
    gaps[jumps + 2] = np.nan
    second_last, last, first, second = (gaps[jumps + shift] for shift in (0, 1, 3, 4))
    error = 2 * TIME_ERROR * np.maximum(np.abs(times[jumps - 1]), np.abs(times[jumps] + np.nan_to_num(first)))

    def same_spacing(gap: Reals, other: Reals) -> Bools:
        return np.abs(gap - other) <= error

    repeats_last = times[jumps] == times[jumps - 1]
    restarts = same_spacing(last, first) | (
        same_spacing(second_last, last) & (same_spacing(first, second) | repeats_last)
    )
    # A part that held only the repeated frame has no spacing of its own.
    restarts[1:] |= restarts[:-1] & repeats_last[1:] & (np.diff(jumps) == 1)
    return restarts & ((times[jumps] != times[0]) | (clock.steps[jumps] != clock.steps[0]))
