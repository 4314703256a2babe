"""The frames of an H5MD file (de Buyl, Colberg and Hoefling, 2014).

Each element, such as the positions or the box, is either constant or a group of values with their own steps.
"""

import math
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from mdflow.io.trajectory import binary
from mdflow.io.trajectory.adapter import NO_BOX, Snapshot, upright
from mdflow.io.trajectory.length_unit import unit_from_bonds
from mdflow.io.trajectory.netcdf4 import attributes_of
from mdflow.io.trajectory.times import shortest_decimals
from mdflow.io.units import ANGSTROM
from mdflow.model.arrays import Reals
from mdflow.model.frames import Header, TrajectoryOptions

_LENGTHS = {"nm": 1, "Angstrom": ANGSTROM, "angstrom": ANGSTROM, "A": ANGSTROM, "Å": ANGSTROM, "pm": 0.001, "m": 1e9}
_TIMES = {"ps": 1, "fs": 0.001, "ns": 1000, "s": 1e12}
_VELOCITIES = {
    spelling.format(length, time): _LENGTHS[length] / _TIMES[time]
    for length in _LENGTHS
    for time in _TIMES
    for spelling in ("{} {}-1", "{}/{}")
}


def _unit(dataset: Any, known: Mapping[str, float]) -> float | None:
    """Return the factor from a dataset's stated unit to mdflow's, or None if it states none."""
    if not (unit := str(attributes_of(dataset, "unit").get("unit", ""))):
        return None
    if unit not in known:
        raise binary.BadFile(f"has {dataset.name} in the unit {unit!r}, which mdflow does not read")
    return known[unit]


def _values(element: Any) -> Any:
    """Return the dataset of an element, whether or not the element changes with time."""
    return element["value"] if isinstance(element, Mapping) else element


def _clock(element: Any, name: str, rows: slice) -> Reals:
    """Return the "step" or "time" of some of an element's rows. A file lists them, or gives their interval."""
    dataset = element[name]
    if dataset.ndim:
        return dataset[rows]
    return np.arange(*rows.indices(len(element["value"]))) * dataset[()] + dataset.attrs.get("offset", 0)


class H5md:
    """An open H5MD file. `root` is its `h5py.File`."""

    def __init__(self, root: Any, atoms: int, options: TrajectoryOptions) -> None:
        groups = [group for group in root["particles"].values() if group and "position/value" in group]
        fitting = [group for group in groups if group["position/value"].shape[1:] == (atoms, 3)]
        if groups and not fitting and (shape := groups[0]["position/value"].shape)[2:] == (3,):
            raise binary.wrong_atom_count(0, shape[1], atoms)
        if len(fitting) != 1:
            raise binary.BadFile(f"has {len(fitting)} groups of particles with positions in 3D that fit, and needs one")
        (self._group,) = fitting
        self.positions = self._group["position/value"]
        self._length = _unit(self.positions, _LENGTHS) or unit_from_bonds(self._sorted("position", 0), options) or 0
        if not self._length:
            raise binary.BadFile("does not state its unit of length, and the topology's bonds do not show it")
        self._unstated = 1 if options.reduced_units else None
        """The factor for times and velocities that state no unit, or None if they must be left out."""
        velocities = self._group.get("velocity/value")
        self._velocity = None if velocities is None else _unit(velocities, _VELOCITIES) or self._unstated
        self._has_box = "box/edges" in self._group and binary.uses_box(
            [kind in ("periodic", b"periodic") for kind in self._group["box"].attrs.get("boundary", ["periodic"])],
            options,
        )

    def headers(self) -> Iterator[Header]:
        """Yield each frame's header."""
        position, frames = self._group["position"], slice(len(self.positions))
        steps = _clock(position, "step", frames)
        times = np.full(len(steps), math.nan)
        if "time" in position and (unit := _unit(position["time"], _TIMES) or self._unstated):
            times = _clock(position, "time", frames)
            times = (shortest_decimals(times.astype(float)) if times.dtype == np.float32 else times) * unit
        moving = np.zeros(len(steps), bool)
        if self._velocity:
            moving = np.isin(steps, _clock(self._group["velocity"], "step", slice(len(self._group["velocity/value"]))))
        for frame, (step, time, has_velocities) in enumerate(zip(steps, times, moving, strict=False)):
            yield Header(frame, 0, 0, int(step), float(time), True, bool(has_velocities))
        if (whole := min(len(steps), len(times))) < len(self.positions):
            raise binary.CutShort(whole, "is cut short: its step or time was never written")

    def snapshot(self, frame: int) -> Snapshot:
        """Read one frame."""
        box, velocities = NO_BOX, None
        if self._has_box:
            dataset = _values(self._group["box/edges"])
            if dataset.shape[-2:] != (3, 3) and dataset.shape[-1:] != (3,):
                raise ValueError("its box is neither a vector nor a matrix")
            if (edges := self._value_in("box/edges", frame)) is None:
                raise binary.BadFrame(frame, "has no box at its step")
            box = (np.diag(edges) if edges.ndim == 1 else edges) * (_unit(dataset, _LENGTHS) or self._length)
        if self._velocity and self._value_in("velocity", frame) is not None:
            velocities = self._sorted("velocity", frame) * self._velocity
        return upright(Snapshot(self._sorted("position", frame) * self._length, box, velocities))

    def _sorted(self, name: str, frame: int) -> Reals:
        """Return an element's vectors in one frame, in the order of the particles' IDs if the file has any."""
        vectors = np.asarray(self._value_in(name, frame), float)
        if "id" not in self._group:
            return vectors
        if (ids := self._value_in("id", frame)) is None:
            raise binary.BadFrame(frame, "has no IDs of its particles at its step")
        return vectors[ids.argsort()]

    def _value_in(self, name: str, frame: int) -> Reals | None:
        """Return an element's value at the step of a frame, or None if it has none there."""
        element = self._group[name]
        if not isinstance(element, Mapping):
            return np.asarray(element, float)

        def step_of(series: Any, row: int) -> Any:
            return _clock(series, "step", slice(row, row + 1))[0]

        step, rows, row = step_of(self._group["position"], frame), len(element["value"]), frame
        if row >= rows or step_of(element, row) != step:
            row = bisect_left(range(rows), step, key=lambda row: step_of(element, row))
        return np.asarray(element["value"][row], float) if row < rows and step_of(element, row) == step else None
