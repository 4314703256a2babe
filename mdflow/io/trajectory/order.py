"""The parts' clocks divide them into runs, and put each run's parts in order."""

from functools import cmp_to_key
from itertools import pairwise

from mdflow.io.trajectory.part import Part
from mdflow.io.trajectory.steps import TIME_ERROR
from mdflow.model.errors import InputError


def runs_of(parts: list[Part]) -> list[list[Part]]:
    """Return independent runs in the listed order, each with its parts sorted by their first frames.

    A run begins with each part that starts the clock. Unless all parts have a clock of one kind that advances, each
    part is a run of its own.
    """
    if len({part.clock.timed for part in parts}) != 1 or not all(part.advances for part in parts):
        return [[part] for part in parts]
    by_start = cmp_to_key(_compare_starts)
    earliest = min(parts, key=by_start).clock[0]
    origins = [place for place, part in enumerate(parts) if part.clock[0].coincides(earliest) or _starts_anew(part)]
    runs = [sorted(parts[first:stop], key=by_start) for first, stop in pairwise([0, *origins[1:], len(parts)])]
    if len(runs) > 1:
        for run in runs:
            _refuse_equal_starts(run)
    return runs


def _compare_starts(one: Part, other: Part) -> int:
    ours, theirs = one.clock[0], other.clock[0]
    return theirs.precedes(ours) - ours.precedes(theirs)


def _starts_anew(part: Part) -> bool:
    """Tell whether the first frame is one interval into a run, which is where programs that skip step 0 write it."""
    if part.format.gromacs or len(part.locations) < 2:
        return False
    first, second = part.clock.times[:2]
    return bool(first <= second - first + 4 * TIME_ERROR * abs(second))


def _refuse_equal_starts(run: list[Part]) -> None:
    for earlier, later in pairwise(run):
        if len(earlier.locations) > 1 and earlier.clock[0].coincides(later.clock[0]):
            time, step = later.clock[0]
            raise InputError(
                f"{earlier.source.path} and {later.source.path}: both start at "
                f"{f'{time:g} ps' if later.clock.timed else f'step {step}'}, and the trajectory has several runs, so "
                "it is unclear which run each continues; list each run's parts under its own name in [replicas]"
            )
