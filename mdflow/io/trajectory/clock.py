"""A file's clock says which of two frames is the earlier, and where a run was restarted inside the file."""

from bisect import bisect_left
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mdflow.io.trajectory.steps import SHORTEST_TIME_STEP, TIME_ERROR, WRAP
from mdflow.model.arrays import Bools, Ints, Reals


class Stamp(NamedTuple):
    """A frame's time and step, or arrays of those of many frames."""

    time: Any
    step: Any

    def precedes(self, other: "Stamp") -> Any:
        """Compare the times, and then the steps if they are so close that float32 may have rounded them to one time.

        Steps count for no more than that, since converters number the frames of each file from 0.
        """
        ahead = (other.step - self.step) & (WRAP - 1)
        hidden = (ahead > 0) & (ahead * SHORTEST_TIME_STEP <= TIME_ERROR * abs(self.time))
        return (self.time < other.time) | ((self.time == other.time) & (self.step >= 0) & (other.step >= 0) & hidden)

    def coincides(self, other: "Stamp") -> bool:
        """Tell whether neither of two frames is the earlier."""
        return not (self.precedes(other) or other.precedes(self))


@dataclass(frozen=True)
class Clock:
    """The stamps of a file's frames."""

    times: Reals
    """In the precision in which they are compared. In a file without times, the steps stand in, or else NaN."""
    steps: Ints
    timed: bool
    """Whether the file has times."""

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, locations: NDArray[np.void], precision: type[np.floating]) -> "Clock":
        """Read the clock of these frames."""
        times, steps = locations["time"].astype(precision).astype(float), locations["step"]
        timed = not np.isnan(times).all()
        return cls(times if timed else np.where(steps >= 0, steps, np.nan), steps, timed)

    def __getitem__(self, frame: int) -> Stamp:
        return Stamp(float(self.times[frame]), int(self.steps[frame]))

    def frames_before(self, stamp: Stamp, frames: range) -> range:
        """Return those of these frames that precede the stamp. The clock must advance through them."""
        return frames[: bisect_left(frames, True, key=lambda frame: not self[frame].precedes(stamp))]

    def jumps(self) -> Ints:
        """Return the frames that are not later than the frame before them."""
        after = np.flatnonzero(~(self.times[:-1] < self.times[1:])) + 1
        if not len(after):
            return after
        earlier, later = (Stamp(self.times[frames], self.steps[frames]) for frames in (after - 1, after))
        return after[~earlier.precedes(later)]


def superseded(clock: Clock, jumps: Ints) -> list[list[range]]:
    """Return, for each restart inside a file, the earlier frames that it wrote again.

    At a restart, the clock of evenly spaced frames jumps back to a time and step that the run has had. A jump to the
    run's first frame, and any other jump, starts another run.
    """
    ends, restarts = np.append(jumps[1:], len(clock.times)), list[list[range]]()
    run: list[range] = []
    for number in np.flatnonzero(_may_be_restarts(clock, jumps)).tolist():
        jump = int(jumps[number])
        if not run or run[-1].stop != jump:
            run = [range(jumps[number - 1] if number else 0, jump)]
        stamp, stretch = clock[jump], range(jump, ends[number])
        if not clock[run[0].start].precedes(stamp):
            run = [stretch]
            continue
        lost = []
        while not clock[run[-1].start].precedes(stamp):
            lost.append(run.pop())
        kept = clock.frames_before(stamp, top := run.pop())
        lost = [frames for frames in (*lost, top[len(kept) :]) if frames]
        if lost and clock[lost[-1].start] == stamp:
            restarts.append(lost)
            run += [kept, stretch]
        else:
            run = [stretch]
    return restarts


@np.errstate(all="ignore")
def _may_be_restarts(clock: Clock, jumps: Ints) -> Bools:
    """Tell which jumps lie between evenly spaced frames, as those among cluster centres or shuffled frames do not."""
    times = clock.times
    gaps = np.concatenate([np.full(3, np.nan), np.diff(times), np.full(2, np.nan)])
    gaps[jumps + 2] = np.nan
    second_last, last, first, second = (gaps[jumps + shift] for shift in (0, 1, 3, 4))
    error = 2 * TIME_ERROR * np.maximum(np.abs(times[jumps - 1]), np.abs(times[jumps] + np.nan_to_num(first)))

    def even(gap: Reals, other: Reals) -> Bools:
        return np.abs(gap - other) <= error

    repeats_last = times[jumps] == times[jumps - 1]
    restarts = even(last, first) | (even(second_last, last) & (even(first, second) | repeats_last))
    # A part that held only the repeated frame has no spacing of its own.
    restarts[1:] |= restarts[:-1] & repeats_last[1:] & (np.diff(jumps) == 1)
    return restarts & ((times[jumps] != times[0]) | (clock.steps[jumps] != clock.steps[0]))
