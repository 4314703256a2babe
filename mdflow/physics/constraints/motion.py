"""What moving atoms add to the pressure: their kinetic energy, and the virial of the constraints that hold them."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mdflow.backends.protocol import Backend
from mdflow.model.arrays import Array, Bools, Ints, Reals
from mdflow.model.lines import Lines
from mdflow.model.system import Constraints, Dynamics, Scheme, System
from mdflow.physics.algebra import ordered_sum, outer
from mdflow.physics.constraints.arms import load_arms
from mdflow.physics.constraints.solvers import Constrainer, constrained_pairs, plan_solvers
from mdflow.physics.geometry.molecules import SpanningForest, mass_shares, spanning_forest
from mdflow.physics.partition.subset import constraints_among, renumbering


class LocalMotion(NamedTuple):
    """The places at which motion and constraints contribute to the pressure, which a profile needs."""

    twice_kinetic: Array
    """Twice each atom's kinetic energy tensor: (frame, atom, i, j), or (atom, i, j) if it is the same in all frames."""
    lines: Lines | None
    """The constraints, or in an estimate the line from every atom to its body's centre. None if there are none."""


class MotionTerms(NamedTuple):
    """The contributions of motion and constraints to the pressure of each frame, in kJ/mol."""

    kinetic: Array
    """The kinetic energy tensor, with shape (frame, i, j)."""
    constraint_virial: Array
    """The virial of the constraint forces, with shape (frame, i, j)."""
    local: LocalMotion | None
    """The places of both, or None if they are not wanted."""


@dataclass(frozen=True)
class IntegratorStep:
    """The data that are needed to repeat one step of the engine's integrator."""

    scheme: Scheme
    dt: float
    masses: Reals
    mobile: Bools
    """Whether each atom can move along each axis, being neither frozen nor massless, with shape (atom, xyz)."""
    constraints: Constraints

    def only(self, atoms: Ints) -> "IntegratorStep":
        """Return the step for only these atoms, which must be whole bodies (see `ConstrainedBodies`)."""
        constraints = constraints_among(self.constraints, renumbering(atoms, len(self.masses)))
        return replace(self, masses=self.masses[atoms], mobile=self.mobile[atoms], constraints=constraints)


def plan_step(system: System, dynamics: Dynamics) -> IntegratorStep:
    """Return the engine's integrator step, taken as leap-frog if the engine's scheme has no counterpart."""
    masses = system.atoms.masses
    mobile = ~dynamics.frozen & (masses > 0)[:, None]
    return IntegratorStep(dynamics.scheme or "leap-frog", dynamics.dt, masses, mobile, system.constraints)


class StepIntegrator:
    """A callable that reproduces the engine's kinetic energy and constraint virial from a frame's velocities.

    It repeats the step that follows the frame, and takes the constraint forces of that step. In it, velocity Verlet
    lets the forces act for half the time. Leap-frog's kinetic energy is the mean of those of the half steps on either
    side.
    """

    def __init__(self, backend: Backend, step: IntegratorStep, *, per_atom: bool) -> None:
        xp = self._xp = backend.xp
        self._dt, self._per_atom = step.dt, per_atom
        self._leap_frog = step.scheme == "leap-frog"
        self._masses = xp.asarray(step.masses[:, None])
        self._mobile = xp.asarray(step.mobile.astype(float))
        self._kick_time = step.dt if self._leap_frog else step.dt / 2
        self._kick_per_force = xp.asarray(
            self._kick_time * step.mobile / np.where(step.mobile, step.masses[:, None], 1.0)
        )
        mobilities = step.mobile.any(axis=1) / np.where(step.masses > 0, step.masses, 1.0)
        solvers = plan_solvers(step.constraints, step.masses, mobilities)
        self._constrain = Constrainer(backend, solvers, len(step.masses), with_lines=per_atom)

    def __call__(self, positions: Array, velocities: Array, forces: Array, box: Array) -> MotionTerms:
        xp, dt = self._xp, self._dt
        velocities = velocities * self._mobile
        free_moves = dt * (velocities + forces * self._kick_per_force)
        moves, virial, lines = self._constrain(xp.astype(positions, xp.float64), free_moves, box)
        twice_kinetic = outer(self._masses * velocities, velocities)
        if self._leap_frog:
            next_velocities = moves * self._mobile / dt
            twice_kinetic = (twice_kinetic + outer(self._masses * next_velocities, next_velocities)) / 2
        scale = 1 / (dt * self._kick_time)
        # The lines are scaled before they are summed, since a GPU sums them in fixed steps that suit kJ/mol.
        lines = lines and lines._replace(forces=scale * lines.forces)
        local = LocalMotion(twice_kinetic, lines) if self._per_atom else None
        return MotionTerms(ordered_sum(twice_kinetic) / 2, scale * virial, local)


@dataclass(frozen=True)
class ConstrainedBodies:
    """The *bodies* of a system: the sets of atoms that constraints join.

    An unconstrained atom is a body by itself. A virtual site has no thermal motion, and so does not count as one.
    """

    forest: SpanningForest
    masses: Reals
    mobile: Bools
    """Whether each atom has thermal motion along each axis, with shape (atom, xyz). Sites and frozen atoms have none.
    """
    thermal_energy: float
    """The thermal energy kT, in kJ/mol."""

    @property
    def largest(self) -> int:
        """The number of atoms in the largest body."""
        return int(np.bincount(self.forest.trees).max())

    def only(self, atoms: Ints) -> "ConstrainedBodies":
        """Return the bodies of only these atoms, which must be whole bodies."""
        return ConstrainedBodies(self.forest.only(atoms), self.masses[atoms], self.mobile[atoms], self.thermal_energy)


def atoms_of_bodies(constraints: Constraints, chosen: Bools) -> Ints:
    """Return the indices of all atoms of the bodies whose first atom the mask `chosen` selects."""
    trees = spanning_forest(constrained_pairs(constraints), len(chosen)).trees
    return np.flatnonzero(chosen[np.unique(trees, return_index=True)[1]][trees])


def _is_site(system: System) -> Bools:
    is_site = np.zeros(len(system.atoms), bool)
    for sites in system.sites:
        is_site[sites.atoms[:, 0]] = True
    return is_site


def _mobile_axes(system: System) -> Bools:
    """Return (atom, xyz): whether the atom moves freely along that axis. OpenMM freezes an atom by a mass of 0."""
    mobile = np.repeat(((system.atoms.masses > 0) & ~_is_site(system))[:, None], 3, axis=1)
    return mobile & ~system.dynamics.frozen if system.dynamics else mobile


def frozen_atoms(system: System) -> Bools:
    """Return for each atom whether it is held still along any axis. Virtual sites are not."""
    return ~_mobile_axes(system).all(axis=1) & ~_is_site(system)


def plan_bodies(system: System, thermal_energy: float) -> ConstrainedBodies:
    """Return the system's bodies. A constraint between two immobile atoms exerts no force, and so joins nothing."""
    mobile = _mobile_axes(system)
    pairs = constrained_pairs(system.constraints)
    moving = np.asarray(mobile.any(axis=1))
    forest = spanning_forest(pairs[moving[pairs[:, 0]] | moving[pairs[:, 1]]], len(mobile))
    return ConstrainedBodies(forest, system.atoms.masses, mobile, thermal_energy)


class PositionEstimator:
    """A callable that estimates the kinetic energy and constraint virial without velocities.

    It treats each body as one particle at its centre of mass, with the thermal energy of one. The pressure that results
    is right on average, but not frame by frame.
    """

    def __init__(self, backend: Backend, bodies: ConstrainedBodies, *, per_atom: bool) -> None:
        xp, trees = backend.xp, bodies.forest.trees
        thermal = bodies.thermal_energy * np.eye(3)
        self._xp, self._per_atom = xp, per_atom
        # Along an axis on which one of its atoms is frozen, a body has no thermal motion, and turns about that atom.
        pinned = np.column_stack([np.bincount(trees, ~column) > 0 for column in bodies.mobile.T])
        self._about_centres = None
        if bodies.largest > 1:
            weights = np.where(pinned[trees], ~bodies.mobile, bodies.masses[:, None])
            self._about_centres = load_arms(backend, bodies.forest, weights, with_arms=per_atom)
        self._kinetic = xp.asarray((~pinned).sum(axis=0) * thermal / 2)
        shares = mass_shares(bodies.masses, trees)[:, None] * ~pinned[trees]
        self._thermal = xp.asarray(shares[:, None] * thermal) if per_atom else None
        self._atoms = xp.arange(len(trees), dtype=xp.int32) if per_atom else None

    def __call__(self, positions: Array, forces: Array, box: Array) -> MotionTerms:
        """Return the estimate for a batch. The forces are used only if there are constraints."""
        zeros = self._xp.zeros(box.shape)
        virial, arms = self._about_centres(positions, forces, box) if self._about_centres else (zeros, None)
        lines = None if arms is None else Lines(self._atoms, arms, forces)
        return MotionTerms(self._kinetic + zeros, virial, LocalMotion(self._thermal, lines) if self._per_atom else None)
