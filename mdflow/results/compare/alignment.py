"""Which of a store's frames are which of an energy file's."""

from collections.abc import Iterator
from pathlib import PurePath
from typing import NamedTuple

import numpy as np

from mdflow.model.arrays import Bools, Ints, Reals
from mdflow.model.errors import InputError
from mdflow.results.compare.edr import Edr
from mdflow.results.reader import StoreReader

_TIME_ERROR = 2.0**-22
"""Relative. A trajectory's time is a float32, and a DCD's is a multiple of one."""
_STEPS = 1 << 32
"""XTC and TRR keep a step's low 32 bits."""


class Alignment(NamedTuple):
    method: str
    frames: Ints
    """Of the store."""
    rows: Ints
    """Of the energy file."""
    replica: str = ""


def align(store: StoreReader, edr: Edr, replica: str | None) -> Alignment:
    """Where steps, times or replicas leave several ways, the one in which the potentials are closest."""
    known = list(store.group.attrs["settings"].get("replicas", [""]))
    if replica is not None and replica not in known:
        raise InputError(f"{store.path}: has no replica '{replica}'; it has {', '.join(known) or 'none'}")
    steps, times, potential = store.read("md_step"), store.read("time"), store.read("potential")
    replicas = store.read("replica") if any(known) else ""
    chosen = {name: np.flatnonzero(replicas == name if name else np.ones_like(store.done)) for name in known}
    ways = [
        Alignment(method, frames[ours][done], rows[done], name)
        for name, frames in chosen.items()
        if replica in (None, name) and len(frames)
        for method, ours, rows, _ in _ways(steps[frames], times[frames], _places(store, frames, edr), edr)
        if (done := store.done[frames[ours]]).any()
    ]
    if not ways:
        done = store.done & (replicas == replica) if replica else store.done
        raise InputError(
            f"{edr.path}: has no frame in common with {store.path}. It has {_span(edr.steps, edr.times)}, and the "
            f"store has {_span(steps[done], times[done])}. gmx mdrun -rerun writes an .edr for the trajectory's frames"
        )

    def distance(way: Alignment) -> float:
        return np.median(np.nan_to_num(np.abs(potential[way.frames] - edr.columns["Potential"][way.rows]), nan=1e300))

    return min(ways, key=distance)


def _ways(steps: Ints, times: Reals, places: Ints, edr: Edr) -> Iterator[Alignment]:
    by_step = _joins("step", np.where(steps == -1, -1, steps % _STEPS), edr.steps % _STEPS)
    _, frames, rows, _ = by_step[0]
    # Nearly all runs have a step 0 at time 0, so one such frame proves nothing.
    if len(np.unique(steps[frames])) > 1 and _same_time(times[frames], edr.times[rows]).all():
        yield from by_step
        return
    moments, ranks = np.unique(edr.times, return_inverse=True)
    nearest = np.searchsorted((moments[1:] + moments[:-1]) / 2, times)
    by_time = _joins("time", np.where(_same_time(times, moments[nearest]), nearest, -1), ranks)
    ways = [*by_step, *by_time, Alignment("order", np.arange(len(places)), places)]
    # A way that is a part of another would hide the frames that it leaves out.
    pairs = [way.frames * len(edr.steps) + way.rows for way in ways]
    for way, own in zip(ways, pairs, strict=True):
        if not any(len(own) < len(other) and np.isin(own, other).all() for other in pairs):
            yield way


def _joins(method: str, ours: Ints, theirs: Ints) -> list[Alignment]:
    """Equal keys. The copies of a repeated one pair off in order, from the first or from the last."""

    def copies(keys: Ints, direction: int) -> Ints:
        order = np.argsort(keys[::direction], kind="stable")
        ordered, counts = keys[::direction][order], np.empty(len(keys), np.int64)
        counts[order] = np.arange(len(keys)) - np.searchsorted(ordered, ordered)
        return keys << 30 | counts[::direction]

    return [
        Alignment(method, *np.intersect1d(copies(ours, way), copies(theirs, way), return_indices=True)[1:])
        for way in (1, -1)
    ]


def _places(store: StoreReader, frames: Ints, edr: Edr) -> Ints:
    """The frames' places in their file, if its clock cannot be trusted and the energy file could be of just that."""
    files, places = np.unique(store.read("source_file", frames)), store.read("source_frame", frames)
    if len(files) > 1 or PurePath(files[0]).suffix.lower() in (".xtc", ".trr"):
        return places[:0]
    # mdrun logs its last step, whether or not that has a frame.
    spare, sliced = len(edr.steps) - 1 - places.max(), store.group.attrs["settings"]["frames"]
    return places if spare in (0, 1) or (sliced and spare > 0) else places[:0]


def _same_time(ours: Reals, theirs: Reals) -> Bools:
    return np.isclose(ours, theirs, rtol=_TIME_ERROR, atol=1e-6)


def _span(steps: Ints, times: Reals) -> str:
    spans = [f"from step {steps.min()} to {steps.max()}"] if (steps != -1).any() else []
    spans += [f"from {np.nanmin(times):.10g} to {np.nanmax(times):.10g} ps"] if np.isfinite(times).any() else []
    return f"{len(steps):,} frames {' and '.join(spans) or 'without steps or times'}"
