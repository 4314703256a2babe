"""What moving atoms add to the pressure: their kinetic energy, and the virial of the constraints that hold them."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mdflow.backends.protocol import Backend
from mdflow.model.arrays import Array, Bools, Ints, Reals
from mdflow.model.system import Constraints, Dynamics, Scheme, System
from mdflow.physics.algebra import ordered_sum, outer, symmetrised
from mdflow.physics.constraints.solvers import Constrainer, all_pairs, plan_solvers
from mdflow.physics.geometry.molecules import CentresOfMass, SpanningForest, Unwrapper, mass_shares, spanning_forest
from mdflow.physics.partition.subset import constraints_among, renumbering


class Motion(NamedTuple):
    kinetic: Array
    """(frame, i, j)"""
    constraint_virial: Array
    shares: Array
    """(frame, atom, i, j), if wanted: of twice the first plus the second. Only their symmetric part counts."""


@dataclass(frozen=True)
class IntegratorStep:
    """How to take the engine's step again."""

    scheme: Scheme
    dt: float
    masses: Reals
    mobile: Bools
    """(atom, xyz): neither frozen nor massless."""
    constraints: Constraints

    def only(self, atoms: Ints) -> "IntegratorStep":
        """These must be whole bodies."""
        held = constraints_among(self.constraints, renumbering(atoms, len(self.masses)))
        return replace(self, masses=self.masses[atoms], mobile=self.mobile[atoms], constraints=held)


def plan_step(system: System, dynamics: Dynamics) -> IntegratorStep:
    masses = system.atoms.masses
    mobile = ~dynamics.frozen & (masses > 0)[:, None]
    return IntegratorStep(dynamics.scheme or "leap-frog", dynamics.dt, masses, mobile, system.constraints)


class StepIntegrator:
    """The engine's own values, from a frame's velocities.

    The constraint forces are those of the step to come, in which velocity Verlet lets forces act for half the time.
    Leap-frog's kinetic energy is the mean of those of the half steps on either side.
    """

    def __init__(self, backend: Backend, step: IntegratorStep, *, per_atom: bool) -> None:
        xp = self._xp = backend.xp
        self._dt, self._leaps, self._per_atom = step.dt, step.scheme == "leap-frog", per_atom
        self._masses, self._mobile = xp.asarray(step.masses[:, None]), xp.asarray(step.mobile.astype(float))
        self._kick_time = step.dt if self._leaps else step.dt / 2
        self._kicks = xp.asarray(self._kick_time * step.mobile / np.where(step.mobile, step.masses[:, None], 1.0))
        mobilities = step.mobile.any(axis=1) / np.where(step.masses > 0, step.masses, 1.0)
        solvers = plan_solvers(step.constraints, step.masses, mobilities)
        self._constrain = Constrainer(backend, solvers, len(step.masses), per_atom=per_atom)

    def __call__(self, positions: Array, velocities: Array, forces: Array, box: Array) -> Motion:
        xp, dt, velocities = self._xp, self._dt, velocities * self._mobile
        free = dt * (velocities + forces * self._kicks)
        moves, virial, atom_virial = self._constrain(xp.astype(positions, xp.float64), free, box)
        twice_kinetic = outer(self._masses * velocities, velocities)
        if self._leaps:
            after = moves * self._mobile / dt
            twice_kinetic = (twice_kinetic + outer(self._masses * after, after)) / 2
        scale = 1 / (dt * self._kick_time)
        shares = twice_kinetic + scale * atom_virial if self._per_atom else None
        return Motion(ordered_sum(twice_kinetic) / 2, scale * virial, shares)


@dataclass(frozen=True)
class ConstrainedBodies:
    """The sets of atoms that constraints join. A lone atom is one, and a virtual site is none."""

    forest: SpanningForest
    masses: Reals
    mobile: Bools
    """(atom, xyz): whether the atom has thermal motion along that axis. Sites and frozen atoms have none."""
    thermal_energy: float
    """kT"""

    @property
    def largest(self) -> int:
        return int(np.bincount(self.forest.trees).max())

    def only(self, atoms: Ints) -> "ConstrainedBodies":
        """These must be whole bodies."""
        parents, trees = self.forest.parents[atoms], self.forest.trees[atoms]
        forest = SpanningForest(renumbering(atoms, len(self.masses))[parents], np.unique(trees, return_inverse=True)[1])
        return ConstrainedBodies(forest, self.masses[atoms], self.mobile[atoms], self.thermal_energy)


def whole_bodies(constraints: Constraints, chosen: Bools) -> Ints:
    """The atoms of the bodies whose first atom is chosen."""
    trees = spanning_forest(all_pairs(constraints), len(chosen)).trees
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
    """A constraint between two atoms that cannot move exerts no force, and joins no body."""
    mobile, pairs = _mobile_axes(system), all_pairs(system.constraints)
    moving = np.asarray(mobile.any(axis=1))
    forest = spanning_forest(pairs[moving[pairs[:, 0]] | moving[pairs[:, 1]]], len(mobile))
    return ConstrainedBodies(forest, system.atoms.masses, mobile, thermal_energy)


class PositionEstimator:
    """Values that are right on average, from positions alone: each body is one particle at its centre of mass."""

    def __init__(self, backend: Backend, bodies: ConstrainedBodies, *, per_atom: bool) -> None:
        xp, trees, thermal = backend.xp, bodies.forest.trees, bodies.thermal_energy * np.eye(3)
        self._xp, self._per_atom, self._rigid = xp, per_atom, bodies.largest > 1
        # Along an axis on which one of its atoms is frozen, a body has no thermal motion, and turns about that atom.
        pinned = np.column_stack([np.bincount(trees, ~column) > 0 for column in bodies.mobile.T])
        if self._rigid:
            weights = np.where(pinned[trees], ~bodies.mobile, bodies.masses[:, None])
            self._mender, self._centres = Unwrapper(backend, bodies.forest), CentresOfMass(backend, weights, trees)
        self._kinetic = xp.asarray((~pinned).sum(axis=0) * thermal / 2)
        shares = mass_shares(bodies.masses, trees)[:, None] * ~pinned[trees]
        self._thermal = xp.asarray(shares[:, None] * thermal) if per_atom else None

    def __call__(self, positions: Array, forces: Array, box: Array) -> Motion:
        """Without constraints, the forces are not used."""
        nothing = self._xp.zeros(box.shape)
        if not self._rigid:
            return Motion(self._kinetic + nothing, nothing, self._thermal)
        offsets = self._mender.offsets(positions, box)
        terms = outer(self._centres(offsets) - offsets, forces)
        shares = terms + self._thermal if self._per_atom else None
        return Motion(self._kinetic + nothing, symmetrised(ordered_sum(terms)), shares)
