"""A job as a worker knows it."""

from dataclasses import dataclass

from mdflow.analyses.analysis import Analysis
from mdflow.backends.protocol import Backend
from mdflow.io.trajectory.read import read_frames
from mdflow.model.arrays import Ints
from mdflow.model.frames import FrameIndex, Frames
from mdflow.model.sums import Precision, Wanted
from mdflow.model.variable import Variable
from mdflow.physics.box import check_boxes
from mdflow.physics.force_field import Hamiltonian
from mdflow.physics.rigid_water import RigidWater
from mdflow.physics.summation import Summation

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

    @property
    def variables(self) -> tuple[Variable, ...]:
        return *(variable for analysis in self.analyses for variable in analysis.variables), BOX

    @property
    def wanted(self) -> Wanted:
        return Wanted(*map(any, zip(*(analysis.wanted for analysis in self.analyses), strict=True)))

    @property
    def summations(self) -> list[Summation]:
        """All the work that tiles and molecule chunks can split."""
        own = [self.hamiltonian.summation(self.wanted)] if self.hamiltonian else []
        return own + [summation for analysis in self.analyses for summation in analysis.summations]

    @property
    def frame_bytes(self) -> int:
        """The device memory that a frame takes besides its variables: that of a protein in water, and some to spare."""
        rows = self.atoms + sum(len(values) for analysis in self.analyses for values in analysis.labels().values())
        return rows * (1200 if self.wanted.per_atom else 600 if self.wanted.forces or self.rigid_water else 300)

    def read(self, index: FrameIndex, backend: Backend | None = None) -> Frames:
        """Refuses frames that cannot serve."""
        velocities = any(analysis.uses_velocities for analysis in self.analyses)
        frames = read_frames(index, self.atoms, backend, velocities=velocities)
        if self.hamiltonian and self.hamiltonian.periodic:
            check_boxes(index, frames.box, self.hamiltonian.cutoff)
        elif any(analysis.uses_box for analysis in self.analyses) or (self.rigid_water and not self.hamiltonian):
            check_boxes(index, frames.box, 0.0)
        for analysis in self.analyses:
            analysis.check_boxes(index, frames.box)
        return frames
