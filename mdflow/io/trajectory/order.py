"""Divide a trajectory's parts into independent runs by their clocks, and put each run's parts in order."""

import re
from functools import cmp_to_key
from itertools import pairwise
from pathlib import Path

from mdflow.io.trajectory.part import Part
from mdflow.io.trajectory.steps import TIME_ERROR
from mdflow.model.errors import InputError

_USE_REPLICAS = "list each run's parts under its own name in [replicas]"


def runs_of(parts: list[Part]) -> list[list[Part]]:
    """Return independent runs in the listed order, each with its parts sorted by their first frames.

    A run begins with each part that starts the clock. Unless all parts have a clock of one kind that advances, each
    part is a run of its own.
    """
    if len({part.clock.timed for part in parts}) != 1 or not all(part.advances for part in parts):
        return [[part] for part in parts]
    by_start = cmp_to_key(_compare_starts)
    earliest = min(parts, key=by_start).clock[0]
    runs = {part: [part] for part in parts if part.clock[0].coincides(earliest) or _starts_anew(part)}
    if len(runs) == 1:
        return [sorted(parts, key=by_start)]
    _assign_continuations(parts, runs)
    for run in runs.values():
        run.sort(key=by_start)
        _refuse_equal_starts(run)
    return list(runs.values())


def _assign_continuations(parts: list[Part], runs: dict[Part, list[Part]]) -> None:
    """Add every other part to the run that it continues. Each run is keyed by its first part.

    A part continues the run whose name it has, as `md.part0002.xtc` continues `md.xtc`, although a pattern lists it
    first. Any other part continues the last run that is listed before it, unless its folder points to another run.
    """
    by_name: dict[Path, Part | None] = {}
    for first in runs:
        by_name[_run_name(first)] = None if _run_name(first) in by_name else first
    folders, firsts = {first.source.path.parent for first in runs}, list(runs)
    # Parts may lead the list only if none lies between two runs, where it could just as well lead the second of them.
    adjacent = parts.index(firsts[-1]) - parts.index(firsts[0]) == len(runs) - 1
    listed_before = firsts[0] if adjacent else None
    for part in parts:
        folder = part.source.path.parent
        if part in runs:
            listed_before = part
        elif namesake := by_name.get(_run_name(part)):
            runs[namesake].append(part)
        elif listed_before and (folder == listed_before.source.path.parent or folder not in folders):
            runs[listed_before].append(part)
        else:
            raise InputError(
                f"{part.source.path}: the trajectory has several runs, and it is unclear which of them this part "
                f"continues; {_USE_REPLICAS}"
            )


def _run_name(part: Part) -> Path:
    """Return the path without the part number that `gmx mdrun -noappend` puts in it."""
    path = part.source.path
    return path.with_name(re.sub(r"\.part\d+(?=\.)", "", path.name))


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
                f"it is unclear which run each continues; {_USE_REPLICAS}"
            )
