"""Recovery of full step numbers from the times, since XTC and TRR files keep only the low 32 bits of a step."""

import numpy as np

from mdflow.io.trajectory.times import round_significant
from mdflow.model.arrays import Bools, Ints, Reals

WRAP = 1 << 32
"""The number at which a 32-bit step wraps round to 0."""
SHORTEST_TIME_STEP = 1e-4
"""The shortest time step that a simulation is assumed to use, in ps."""
TIME_ERROR = 2.0**-23
"""A bound on the rounding error of the difference between two float32 times, relative to the times."""
_TIME_STEP_DIGITS = 3


def unsigned(steps: Ints) -> Ints:
    """Read signed 32-bit steps as unsigned ones. A step of -1 stays unknown."""
    return np.where(steps < -1, steps + WRAP, steps)


@np.errstate(all="ignore")
def full_steps(steps: Ints, times: Reals, files: Ints) -> Ints:
    """Return the steps of consecutive frames, with the multiples of 2^32 added that their times confirm.

    `steps` are unsigned 32-bit values, `times` are in ps, and `files` holds the number of each frame's file.
    """
    elapsed = np.diff(times)
    breaks = (steps[1:] < steps[:-1]) | ~(elapsed >= 0)
    breaks |= (files[1:] != files[:-1]) & (elapsed > WRAP * SHORTEST_TIME_STEP)
    first, last = _stretches(breaks)
    wraps, linked = _wraps_between(steps, times, first, last)

    # Stretches that the times link are one run, and each run counts its wraps from its own first frame.
    begins, ends = _stretches(~linked)
    carried = np.concatenate([[0], np.cumsum(wraps)])
    carried -= np.repeat(carried[begins], ends - begins + 1)
    start, end = first[begins], last[ends]
    earlier = _wraps_before(steps[start], times[start], steps[end] + WRAP * carried[ends], times[end])
    carried += np.repeat(earlier, ends - begins + 1)
    return steps + np.repeat(WRAP * carried, last - first + 1) if carried.any() else steps


def _stretches(breaks: Bools) -> tuple[Ints, Ints]:
    """Return the first and last index of each stretch between breaks. `breaks[i]` marks a break after index i."""
    places = np.flatnonzero(breaks)
    return np.concatenate([[0], places + 1]), np.concatenate([places, [len(breaks)]])


def _wraps_between(steps: Ints, times: Reals, first: Ints, last: Ints) -> tuple[Ints, Bools]:
    """Return how often the step wraps from each stretch to the next, and whether the times confirm that."""
    step_spans, spans = steps[last] - steps[first], times[last] - times[first]
    before, after = last[:-1], first[1:]
    longer = np.arange(len(before)) + (step_spans[1:] > step_spans[:-1])
    time_step, elapsed = spans[longer] / step_spans[longer], times[after] - times[before]
    missing = elapsed / time_step - (steps[after] - steps[before])
    wraps = np.rint(missing / WRAP)
    error = 2 * TIME_ERROR * np.abs(times[last[1:]]) * (1 + elapsed / spans[longer]) / time_step
    linked = (elapsed >= 0) & (wraps >= 0) & (np.abs(missing - wraps * WRAP) <= error) & (error < WRAP / 4)
    return np.where(linked, wraps, 0).astype(np.int64), linked


def _wraps_before(first_steps: Ints, first_times: Reals, last_steps: Ints, last_times: Reals) -> Ints:
    """Return how often the step wrapped before each run's first frame, or 0 where the times do not determine it.

    They determine it if exactly one count makes the time equal to the step multiplied by a time step. That time step
    must be a short decimal, and must match the spacing of the run's frames.
    """
    spans = last_times - first_times
    estimated_steps = last_times / spans * (last_steps - first_steps)
    wraps = np.rint((estimated_steps - last_steps) / WRAP)
    steps = last_steps + wraps * WRAP
    error, time_step = 2 * TIME_ERROR * last_times / spans * estimated_steps, last_times / steps
    confirmed = (wraps > 0) & (np.abs(estimated_steps - steps) <= error) & (error < WRAP / 2)
    confirmed &= np.abs(round_significant(time_step, _TIME_STEP_DIGITS) - time_step) <= 2 * TIME_ERROR * time_step
    return np.where(confirmed, wraps, 0).astype(np.int64)
