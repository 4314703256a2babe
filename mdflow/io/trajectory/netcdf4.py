"""The frames of an Amber trajectory or restart in NetCDF-4, which stores each variable as an HDF5 dataset."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from mdflow.io.trajectory import binary, netcdf
from mdflow.io.trajectory.adapter import NO_BOX, Snapshot
from mdflow.io.trajectory.netcdf_header import Attributes
from mdflow.io.trajectory.times import shortest_decimals
from mdflow.model.arrays import Reals
from mdflow.model.frames import Header


def attributes_of(item: Any, *names: str) -> Attributes:
    """Return those of the named attributes that an HDF5 group or dataset has, each as text or as one number."""
    values = {name: np.ravel(item.attrs[name])[0] for name in names if name in item.attrs}
    texts = {name: value.decode() if isinstance(value, bytes) else value for name, value in values.items()}
    return {name: str(value) if isinstance(value, str) else float(value) for name, value in texts.items()}


class Netcdf4:
    """An open file that follows Amber's convention. `root` is its `h5py.File`."""

    def __init__(self, root: Any, atoms: int) -> None:
        self._is_restart = netcdf.is_restart(attributes_of(root, "Conventions"))
        self._variables = {name: root[name] for name in netcdf.UNITS if name in root}
        netcdf.require_variables(self._variables)
        self._scales = {
            name: netcdf.scale(name, attributes_of(variable, "units", "scale_factor"))
            for name, variable in self._variables.items()
        }
        self.positions = self._variables["coordinates"]
        for name, variable in self._variables.items():
            shape = variable.shape if self._is_restart else variable.shape[1:]
            if name == "coordinates" and len(shape) == 2 and shape[0] != atoms:
                raise binary.wrong_atom_count(0, shape[0], atoms)
            if shape not in ([(), (1,)] if name == "time" else [(3,)] if name in netcdf.CELL else [(atoms, 3)]):
                raise binary.BadFile(f"is damaged: its variable '{name}' has the wrong shape")

    def headers(self) -> Iterator[Header]:
        """Yield each frame's header, and then raise `CutShort` if only some variables have a further frame."""
        lengths = [1 if self._is_restart else len(each) for name, each in self._variables.items() if name != "time"]
        times = np.full(min(lengths), math.nan)
        if (variable := self._variables.get("time")) is not None:
            stored = np.ravel(variable[()] if self._is_restart else variable[: len(times)])
            decimals = shortest_decimals(stored.astype(float)) if stored.dtype.itemsize == 4 else stored
            times[: len(stored)] = np.where(stored < netcdf.FILL_VALUE / 2, decimals, math.nan) * self._scales["time"]
        for frame, time in enumerate(times.tolist()):
            yield Header(frame, 0, 0, -1, time, double=True, velocities="velocities" in self._variables)
        if max(lengths) > min(lengths):
            raise binary.CutShort(min(lengths), "is cut short: some of its values were never written")

    def snapshot(self, frame: int) -> Snapshot:
        """Read one frame."""

        def values(name: str) -> Reals:
            return np.asarray(self._variables[name][() if self._is_restart else frame], float) * self._scales[name]

        cell = np.hstack([*map(values, netcdf.CELL)]) if netcdf.CELL[0] in self._variables else NO_BOX
        return Snapshot(values("coordinates"), cell, values("velocities") if "velocities" in self._variables else None)
