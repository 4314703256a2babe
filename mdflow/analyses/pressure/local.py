"""The base class of the analyses that divide the pressure among bins: the profile, and the trials of its rounding."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

from mdflow.analyses.base import Analysis, AnalysisSetup, Batch, ConstraintFn, Need, Requirements
from mdflow.backends.protocol import Backend
from mdflow.model.arrays import Array, Bools
from mdflow.model.errors import error_context
from mdflow.model.sums import PartialSum
from mdflow.physics.algebra import broadcast_frames
from mdflow.physics.constraints.motion import LocalMotion
from mdflow.physics.forcefield.hamiltonian import Hamiltonian
from mdflow.physics.forcefield.lambda_state import plan_own_state
from mdflow.physics.stress.contours import Contour
from mdflow.physics.stress.force_field import LocalVirial, LocalVirialEvaluator

ContourFn: TypeAlias = Callable[[Batch], Contour]


class ChunkMotion(NamedTuple):
    """The output `local_motion` of `[pressure]`, for the molecule chunk whose constraints it has just solved."""

    atoms: Array
    """The chunk's atoms, by which the rest is numbered, or None for all atoms."""
    stepped: Bools
    """Whether each frame's pressure comes from its velocities."""
    motions: list[LocalMotion]
    """The motion of all frames or, if only some are stepped, that of the step and then that of the estimate."""

    def selected(self, backend: Backend, function: Callable[[LocalMotion], Array]) -> Array:
        """Return `function` of the motion that applies to each frame."""
        results = [function(motion) for motion in self.motions]
        if len(results) == 1:
            return results[0]
        return backend.xp.where(broadcast_frames(backend.xp.asarray(self.stepped), results[0]), *results)


def hamiltonian_of(setup: AnalysisSetup) -> Hamiltonian:
    """Return the Hamiltonian that the job evaluates."""
    assert setup.system.force_field
    with error_context(setup.topology.path):
        return plan_own_state(setup.system.force_field, setup.precision)


class LocalPressure(Analysis):
    """An analysis that sums `2 kinetic_tensor + virial + constraint_virial` by part and by bin.

    Without a `LocalVirial` there is one part, on Harasima's contour, from the job's own per-atom shares.
    """

    _virial: LocalVirial | None

    def _use(self, virial: LocalVirial | None) -> Requirements:
        """Set the plan of the force field's virial, and return the sums of the whole force field that it needs."""
        self._virial, self.summations = virial, virial.summations if virial else ()
        if not virial:
            return frozenset({Need.ATOM_SHARES})
        return frozenset({Need.FORCES if virial.sites else Need.VIRIAL})

    def bind_contour(self, backend: Backend) -> ContourFn:
        """Return the function that gives a batch's contour, with its bins."""
        raise NotImplementedError

    def bind_constraints(self, backend: Backend, atom_mask: Bools | None) -> ConstraintFn:
        """Return the function that bins the motion that `[pressure]` has just found for the same molecule chunk."""
        xp, contour_of = backend.xp, self.bind_contour(backend)

        def by_bin(batch: Batch, chunk: ChunkMotion) -> PartialSum:
            contour = contour_of(batch) if chunk.atoms is None else contour_of(batch).among(chunk.atoms)

            def kinetic_and_constraint(motion: LocalMotion) -> Array:
                kinetic = contour.of_atoms(motion.twice_kinetic)
                constraint = contour.of_lines(motion.lines) if motion.lines else xp.zeros_like(kinetic)
                return xp.stack([kinetic, constraint], axis=1)

            return PartialSum("motion_by_bin", chunk.selected(backend, kinetic_and_constraint))

        def partial_sums(batch: Batch) -> Iterator[PartialSum]:
            if chunk := batch.outputs.pop("local_motion", None):
                yield by_bin(batch, chunk)

        return partial_sums

    def bind_parts(self, backend: Backend) -> Callable[[Batch], Array]:
        """Return the function that gives a batch's sums in kJ/mol, with shape (frame, part, bin, i, j)."""
        xp, plan, contour_of = backend.xp, self._virial, self.bind_contour(backend)

        def of_motion(batch: Batch) -> list[Array]:
            return [batch.outputs["motion_by_bin"][:, row, ...] for row in range(2)]

        def from_shares(batch: Batch) -> Array:
            kinetic, constraint = of_motion(batch)
            return (kinetic + constraint + contour_of(batch).of_atoms(batch.totals.atom_virial))[:, None, ...]

        if not plan:
            return from_shares
        evaluate = LocalVirialEvaluator(backend, plan)

        def from_parts(batch: Batch) -> Array:
            kinetic, constraint = of_motion(batch)
            of_force_field = evaluate(batch.frames, batch.sums, batch.totals, contour_of(batch))
            totals = dict.fromkeys(plan.parts, xp.zeros_like(kinetic))
            for name, by_bin in (("kinetic", kinetic), ("constraint", constraint), *of_force_field):
                totals[plan.part_of(name)] = totals[plan.part_of(name)] + by_bin
            return xp.stack(list(totals.values()), axis=1)

        return from_parts
