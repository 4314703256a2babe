"""A job as a worker knows it."""

from dataclasses import dataclass, field, replace

import numpy as np

from mdflow.analyses.base import Analysis
from mdflow.backends.protocol import Backend
from mdflow.io.trajectory.read import FrameReader
from mdflow.model.arrays import Ints, Reals
from mdflow.model.frames import FrameIndex, Frames
from mdflow.model.sums import ComputeFlags, Precision
from mdflow.model.system import Periodicity
from mdflow.model.variable import Variable
from mdflow.physics.constraints.rigid_water import RigidWater
from mdflow.physics.forcefield.hamiltonian import Hamiltonian
from mdflow.physics.geometry.box import check_boxes, fill_missing_boxes
from mdflow.physics.geometry.gathering import Gathering
from mdflow.physics.partition.summation import Summation
from mdflow.pipeline.frame_checks import FrameChecks

BOX = Variable("box", ("frame", "cell", "xyz"), "nm", "cell vectors")


@dataclass(frozen=True)
class Plan:
    """It holds host arrays only."""

    atoms: int
    precision: Precision
    rigid_water: RigidWater | None
    hamiltonian: Hamiltonian | None
    analyses: tuple[Analysis, ...]
    stored_atoms: Ints | None
    """None for all."""
    molecules: Ints
    """Each atom's."""
    reader: FrameReader
    periodicity: Periodicity
    gathering: Gathering | None
    """For a job that takes frames of a periodic run as a vacuum."""
    checks: FrameChecks = field(default_factory=FrameChecks)

    @property
    def uses_images(self) -> bool:
        """Whether any result depends on distances across the faces of a frame's box."""
        periodic = self.hamiltonian is not None and self.hamiltonian.periodic
        return periodic or any(analysis.uses_box or analysis.uses_images for analysis in self.analyses)

    def bond_box(self, box: Reals) -> Reals:
        """Return the boxes across which bonds may be broken. A run in a vacuum has none, whatever its file holds."""
        in_vacuum = self.hamiltonian is not None and not self.hamiltonian.periodic and not self.gathering
        return np.zeros_like(box) if in_vacuum and not self.uses_images else box

    def for_probing(self, analyses: tuple[Analysis, ...]) -> "Plan":
        """Return a plan of other analyses, for frames that have been changed on purpose and so are not checked."""
        return replace(self, analyses=analyses, stored_atoms=None, checks=FrameChecks())

    @property
    def variables(self) -> tuple[Variable, ...]:
        return *(variable for analysis in self.analyses for variable in analysis.variables), BOX

    @property
    def wanted(self) -> ComputeFlags:
        return ComputeFlags(*map(any, zip(*(analysis.wanted for analysis in self.analyses), strict=True)))

    @property
    def summations(self) -> list[Summation]:
        """All the work that tiles and molecule chunks can split."""
        own = [self.hamiltonian.summation(self.wanted)] if self.hamiltonian else []
        return own + [summation for analysis in self.analyses for summation in analysis.summations]

    @property
    def frame_bytes(self) -> int:
        """The device memory that a frame takes besides its variables: that of a protein in water, and some to spare."""
        rows = self.atoms + sum(len(values) for analysis in self.analyses for values in analysis.labels().values())
        in_float64 = self.wanted.forces or self.rigid_water or self.gathering
        return rows * (1200 if self.wanted.per_atom else 600 if in_float64 else 300)

    def read(self, index: FrameIndex, backend: Backend | None = None) -> Frames:
        """Refuses frames that cannot serve."""
        velocities = any(analysis.uses_velocities for analysis in self.analyses)
        frames = self.reader.read(index, backend, velocities=velocities)
        self.check_boxes(index, frames.box)
        return frames

    def check_boxes(self, index: FrameIndex, box: Reals) -> None:
        if self.hamiltonian and self.hamiltonian.periodic:
            check_boxes(index, box, self.hamiltonian.cutoff)
        elif any(analysis.uses_box for analysis in self.analyses):
            check_boxes(index, box, 0.0)
        elif self.gathering or self.rigid_water:
            check_boxes(index, fill_missing_boxes(box, np.eye(3)), 0.0)
        for analysis in self.analyses:
            analysis.check_boxes(index, box)
