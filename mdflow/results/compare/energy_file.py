"""`EnergyFile`: the energies that an engine wrote during a run, in mdflow's units."""

from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from mdflow.model.arrays import Bools, Ints, Reals

IN_PHASE_TIME = 0.5
"""The time for which bonds may vibrate in phase after the start of a run, in ps."""
_DEFAULT_TEMPERATURE, _MIN_TEMPERATURE = 300.0, 10.0


@dataclass(frozen=True)
class EnergyFile:
    """The contents of an energy file. Every array has one entry for each row, which is a step with energies."""

    engine: ClassVar[str]
    label: ClassVar[str]
    """What messages call the file, such as ".edr"."""
    rerun_advice: ClassVar[str]
    """How to get the engine's energies for the very frames of a trajectory."""

    path: Path
    steps: Ints
    """The step of each row, or -1 if it is unknown."""
    times: Reals
    """The time of each row in ps, or NaN if it is unknown."""
    columns: dict[str, Reals]
    """Each quantity's values by the engine's name for it. All engines have "Potential", and most "Temperature"."""
    truncated: bool
    """Whether the file ends within a row, as that of a running job may."""
    dt: float
    """The time step in ps."""

    def select_rows(self, rows: Ints) -> Self:
        """Return a copy with only these rows."""
        values: dict[str, Any] = {field.name: getattr(self, field.name) for field in fields(self)}
        arrays: dict[str, Any] = {name: array[rows] for name, array in values.items() if isinstance(array, np.ndarray)}
        return replace(self, columns={name: column[rows] for name, column in self.columns.items()}, **arrays)

    def total(self, names: tuple[str, ...]) -> Reals:
        """Return the sum of these columns. Absent ones count as 0."""
        return np.sum([self.columns.get(name, np.zeros(len(self.steps))) for name in names], axis=0)

    @property
    def temperature(self) -> float:
        """The median temperature in K, but at least 10 K. It is 300 K for a file that has none, such as a rerun's."""
        return float(np.fmax(np.median(self.columns.get("Temperature", _DEFAULT_TEMPERATURE)), _MIN_TEMPERATURE))


@dataclass(frozen=True)
class EnergyLog(EnergyFile):
    """A text file of energies, whose terms are coarser than mdflow's."""

    names: ClassVar[dict[tuple[str, ...], tuple[str, ...]]]
    """The columns that add up to each sum of mdflow's terms."""
    other_terms: ClassVar[tuple[str, ...]]
    """The columns that are part of the potential and match none of mdflow's terms."""
    coulomb_constant: ClassVar[float]
    """The engine's Coulomb constant, in kJ/mol nm/e^2."""

    trajectory_frames: Ints
    """The index of the row's frame in the trajectory that the run wrote or read, or -1 if it has none."""
    one_step_early: Bools
    """Whether the row's energies are those of one step before its frame."""
    early_ranges: dict[str, float]
    """The range of each energy during `IN_PHASE_TIME`. Only a file with rows that are one step early needs them."""
    rounding: float
    """The spacing in nm of the coordinates in the run's trajectory, or 0 if they are not rounded."""
    rerun: bool
    """Whether the engine evaluated the frames of a trajectory again, and did not simulate."""
    tabulated: bool
    """Whether the engine may have taken its pair energies from coarse tables, or in single precision."""
