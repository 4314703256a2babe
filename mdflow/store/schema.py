"""What every store holds, whatever its analyses."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mdflow.model.arrays import Ints
from mdflow.model.forms import TERMS
from mdflow.model.frames import FrameIndex
from mdflow.model.sums import REAL, Precision
from mdflow.model.system import Atoms
from mdflow.model.variable import Variable
from mdflow.model.warnings import JobWarning

FORMAT_VERSION = 1

DONE = Variable("done", ("frame",), "1", "whether the frame has been evaluated", flag=True)


class Layout(NamedTuple):
    shape: list[int]
    dtype: np.dtype[Any]

    @property
    def frame_bytes(self) -> int:
        return self.dtype.itemsize * math.prod(self.shape[1:])


@dataclass(frozen=True)
class StoreSchema:
    """Everything about a store that is known before any frame is evaluated."""

    frames: FrameIndex
    atoms: Atoms
    stored_atoms: Ints
    """Those of the `atom` dimension."""
    variables: tuple[Variable, ...]
    time_unit: str
    labels: dict[Variable, NDArray[Any]]
    """The analyses' own coordinates."""
    precision: Precision
    settings: dict[str, Any]
    inputs: list[dict[str, Any]]
    identity: dict[str, Any]
    """Equal for the same job. Each key names, for a message, something that may differ."""
    warnings: tuple[JobWarning, ...]

    @cached_property
    def layouts(self) -> dict[Variable, Layout]:
        sizes = {variable.dims[0]: len(values) for variable, values in self.coordinates.items()}
        return {
            variable: Layout(
                [sizes[dim] for dim in variable.dims],
                np.dtype(bool if variable.flag else REAL[self.precision] if variable.of_atoms else np.float64),
            )
            for variable in (*self.variables, DONE)
        }

    @cached_property
    def coordinates(self) -> dict[Variable, NDArray[Any]]:
        """Those of the dimensions in use."""
        locations, stored, axes = self.frames.locations, self.stored_atoms, np.array(["x", "y", "z"])
        names = np.array([source.name for source in self.frames.files], object)
        replicas = np.array([source.replica for source in self.frames.files], object)
        known = {
            Variable("time", ("frame",), self.time_unit, "simulation time"): locations["time"],
            Variable("md_step", ("frame",), "1", "MD step"): locations["step"],
            Variable("replica", ("frame",), "1", "replica"): replicas[locations["file"]],
            Variable("source_file", ("frame",), "1", "trajectory file"): names[locations["file"]],
            Variable("source_frame", ("frame",), "1", "frame within its file, from 0"): locations["frame"],
            Variable("cell", ("cell",), "1", "cell vector"): np.array(["a", "b", "c"]),
            Variable("xyz", ("xyz",), "1", "Cartesian axis"): axes,
            Variable("i", ("i",), "1", "tensor row"): axes,
            Variable("j", ("j",), "1", "tensor column"): axes,
            Variable("term", ("term",), "1", "energy term"): np.array(TERMS),
            Variable("atom", ("atom",), "1", "index in the topology, from 0"): stored.astype(np.int64),
            **self._names(),
            **self.labels,
        }
        used = {dim for variable in self.variables for dim in variable.dims}
        return {variable: values for variable, values in known.items() if variable.dims[0] in used}

    def _names(self) -> dict[Variable, NDArray[Any]]:
        """Those that the topology knows."""
        atoms, known = self.atoms, {}
        if (atoms.names != "").any():
            known[Variable("atom_name", ("atom",), "1", "atom name")] = atoms.names
        if (atoms.residue_names != "").any():
            known[Variable("resname", ("atom",), "1", "residue name")] = atoms.residue_names
            known[Variable("resid", ("atom",), "1", "residue number")] = atoms.residue_numbers.astype(np.int64)
        return {variable: values[self.stored_atoms] for variable, values in known.items()}
