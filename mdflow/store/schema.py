"""The description of a store: its variables, their shapes and types, and its coordinates."""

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

FORMAT_VERSION = 2
"""The version of the store's format, which is kept in the root attributes."""
FRAME_KEYS = frozenset({"trajectory", "replicas", "frames"})
"""The keys of a job's identity that change when its trajectory grows. The others describe its physics."""
MORE_TO_COME = "more_frames_to_come"
"""The root attribute that is present while the store has only the first of the frames that its job is known to have."""

DONE = Variable("done", ("frame",), "1", "whether the frame has been evaluated", flag=True)
"""The flag that marks each frame whose results are all in the store."""


class Layout(NamedTuple):
    """The shape and type of one stored variable. The first dimension is `frame`."""

    shape: list[int]
    dtype: np.dtype[Any]

    @property
    def frame_bytes(self) -> int:
        """The size of one frame's values, before compression."""
        return self.dtype.itemsize * math.prod(self.shape[1:])


@dataclass(frozen=True)
class StoreSchema:
    """Everything about a store that is known before any frame is evaluated."""

    frames: FrameIndex
    """The trajectory frames that make up the `frame` dimension."""
    file_atoms: int
    """The number of atoms in each frame of the trajectory's files."""
    atoms: Atoms
    """All the atoms of the system, whether stored or not."""
    stored_atoms: Ints
    """The topology indices of the atoms that make up the `atom` dimension."""
    variables: tuple[Variable, ...]
    """The variables that the job computes for each frame. `DONE` is not among them."""
    time_unit: str
    labels: dict[Variable, NDArray[Any]]
    """The coordinates that the analyses add, such as the names of groups, with their values."""
    precision: Precision
    """The job's precision, which sets the type of per-atom variables. Other numbers are stored as float64."""
    settings: dict[str, Any]
    """The job's settings, as the root attribute `settings` records them."""
    inputs: list[dict[str, Any]]
    """The name (`file`), size (`bytes`) and `digest` of each input file."""
    identity: dict[str, Any]
    """The values that are all equal if a store is that of the same job. Error messages quote the keys that differ."""
    continuity: dict[str, Any]
    """The values that tell whether a job with more frames continues a store, as `job_continuity` describes them."""
    warnings: tuple[JobWarning, ...]
    """The warnings that planning the job gave."""

    @cached_property
    def layouts(self) -> dict[Variable, Layout]:
        """The shape and type of each variable, including `DONE`."""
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
        """The coordinates, with their values, of every dimension that some variable uses."""
        locations = self.frames.locations
        axes = np.array(["x", "y", "z"])
        file_names = np.array([source.name for source in self.frames.files], object)
        replicas = np.array([source.replica for source in self.frames.files], object)
        coordinates = {
            Variable("time", ("frame",), self.time_unit, "simulation time"): locations["time"],
            Variable("md_step", ("frame",), "1", "MD step"): locations["step"],
            Variable("replica", ("frame",), "1", "replica"): replicas[locations["file"]],
            Variable("source_file", ("frame",), "1", "trajectory file"): file_names[locations["file"]],
            Variable("source_frame", ("frame",), "1", "frame within its file, from 0"): locations["frame"],
            Variable("cell", ("cell",), "1", "cell vector"): np.array(["a", "b", "c"]),
            Variable("xyz", ("xyz",), "1", "Cartesian axis"): axes,
            Variable("i", ("i",), "1", "tensor row"): axes,
            Variable("j", ("j",), "1", "tensor column"): axes,
            Variable("term", ("term",), "1", "energy term"): np.array(TERMS),
            Variable("atom", ("atom",), "1", "index in the topology, from 0"): self.stored_atoms.astype(np.int64),
            **self._atom_labels(),
            **self.labels,
        }
        used_dims = {dim for variable in self.variables for dim in variable.dims}
        return {variable: values for variable, values in coordinates.items() if variable.dims[0] in used_dims}

    def _atom_labels(self) -> dict[Variable, NDArray[Any]]:
        """Return the stored atoms' names, residue names and residue numbers, where the topology has them."""
        atoms = self.atoms
        coordinates = {}
        if (atoms.names != "").any():
            coordinates[Variable("atom_name", ("atom",), "1", "atom name")] = atoms.names
        if (atoms.residue_names != "").any():
            coordinates[Variable("resname", ("atom",), "1", "residue name")] = atoms.residue_names
            coordinates[Variable("resid", ("atom",), "1", "residue number")] = atoms.residue_numbers.astype(np.int64)
        return {variable: values[self.stored_atoms] for variable, values in coordinates.items()}
