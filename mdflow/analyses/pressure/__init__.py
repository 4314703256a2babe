"""`[pressure]`: the engine's own where a frame has velocities, and else an estimate."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from mdflow.analyses.base import (
    UNCHECKED,
    Analysis,
    AnalysisSetup,
    Batch,
    ComputeFn,
    ConstraintFn,
    Fault,
    Need,
    SectionBuilder,
)
from mdflow.analyses.base.section import DataArray as DataArray
from mdflow.analyses.base.section import Dataset
from mdflow.analyses.pressure.rounding_bias import RoundingCorrection
from mdflow.analyses.pressure.tension import surface_tension
from mdflow.backends.protocol import Backend, open_backend
from mdflow.io.trajectory.binary import holes
from mdflow.model import validators
from mdflow.model.arrays import Array, Bools
from mdflow.model.errors import InputError
from mdflow.model.frames import FrameIndex, Frames
from mdflow.model.sums import ComputeFlags as ComputeFlags
from mdflow.model.sums import PartialSum
from mdflow.model.system import Dynamics
from mdflow.model.variable import Variable
from mdflow.physics.algebra import broadcast_frames
from mdflow.physics.constraints.motion import (
    ConstrainedBodies,
    IntegratorStep,
    Motion,
    PositionEstimator,
    StepIntegrator,
    frozen_atoms,
    plan_bodies,
    plan_step,
    whole_bodies,
)
from mdflow.physics.geometry.box import check_boxes, volumes
from mdflow.physics.geometry.molecules import Unwrapper

ESTIMATED = "in frames without velocities the pressure is an estimate that is right on average only"
_UNMET = (
    "has constraints that no step can meet, from a clash, another run's TPR, or a rigid straight rod or flat sheet; "
    "the pressure reads NaN, in this frame and in any other"
)
_AT_REST = (
    "has a block of velocities that are all zero, though its atoms are not frozen, so the file is damaged. If those "
    f"atoms really were at rest, {UNCHECKED}"
)
_TENSOR = ("frame", "i", "j")
_SMALL_BODY = 5
"""Atoms: a heavy one with its hydrogens."""


class Pressure(Analysis):
    keys: ClassVar[validators.KeyTable] = {"temperature": validators.POSITIVE, "rounding_correction": validators.SWITCH}
    requires = frozenset({Need.VIRIAL, "virial"})
    provides = frozenset({"pressure", "surface_tension", "motion_shares"})
    title = "Pressure"
    variables = (
        Variable("pressure", _TENSOR, "bar", "pressure tensor", ESTIMATED),
        Variable("constraint_virial", _TENSOR, "kJ/mol", "virial of the constraints", ESTIMATED),
        Variable("kinetic_tensor", _TENSOR, "kJ/mol", "kinetic energy tensor", ESTIMATED),
        Variable("surface_tension", ("frame",), "bar nm", "surface tension along z, of all interfaces", ESTIMATED),
        Variable("has_velocities", ("frame",), "1", "whether the pressure is from velocities", flag=True),
    )

    def __init__(self, keys: dict[str, Any], setup: AnalysisSetup) -> None:
        dynamics, name, moving = setup.system.dynamics, setup.topology.path.name, setup.frames.locations["velocities"]
        if setup.system.force_field and not setup.system.force_field.nonbonded.periodic:
            raise InputError(f"{setup.topology.path}: its nonbonded method is not periodic, so there is no pressure")
        if moving.any() and not dynamics:
            setup.warn(
                "unused-velocities",
                f"{name}: holds no time step, so the trajectory's velocities go unused in the pressure",
            )
            moving = np.zeros_like(moving)
        self.step = _step(setup, dynamics) if dynamics and moving.any() else None
        self.settings: dict[str, Any] = {} if moving.all() else {"temperature": _temperature(keys, setup, ~moving)}
        self.bodies = None if moving.all() else _bodies(self.settings["temperature"], setup, ~moving)
        if setup.frames.locations["rounding"].any():
            self.settings["rounding_correction"] = keys.get("rounding_correction", True)
        self._to_pressure, self._checks_velocities = setup.units.pressure, setup.check_frames
        self._constraints = setup.system.constraints
        self._per_atom = "pressure_profile" in setup.analyses
        if self.step:
            self.requires |= {Need.VELOCITIES, Need.FORCES}
        if self.bodies and self.bodies.largest > 1:
            self.requires |= {Need.FORCES}
        self._freezes = bool(frozen_atoms(setup.system).any())
        if self._freezes:
            setup.warn("frozen-atoms", f"{name}: freezes atoms, and what holds them is missing from the pressure")
        if self._per_atom and self.bodies and self.bodies.largest > _SMALL_BODY:
            setup.warn(
                "large-bodies",
                f"{name}: constraints join up to {self.bodies.largest} atoms into one body, "
                "and in frames without velocities such large bodies smear the pressure profile",
            )

    def identity(self) -> dict[str, Any]:
        """Only a correction that is made, and atoms that are frozen in an estimate, set a job apart."""
        frozen = {"frozen atoms": "at rest"} if self._freezes and self.bodies else {}
        return {key: value for key, value in self.settings.items() if value} | frozen

    def corrections(self, setup: AnalysisSetup) -> tuple[Analysis, ...]:
        return (RoundingCorrection(setup, self),) if self.settings.get("rounding_correction") else ()

    def check_frames(self, frames: Frames, index: FrameIndex) -> Iterator[Fault]:
        if self.step and frames.velocities is not None and self._checks_velocities:
            flags, mobile = np.zeros(len(index), bool), self.step.mobile.ravel()
            for frame in np.flatnonzero(index.locations["velocities"]):
                values = frames.velocities[frame].ravel()
                flags[frame] = any(mobile[place].any() for place in holes(values)) and values.any()
            yield Fault(flags, _AT_REST)

    def bind_constraints(self, backend: Backend, chosen: Bools | None) -> ConstraintFn:
        xp, step, bodies, atoms = backend.xp, self.step, self.bodies, None
        if chosen is not None:
            members = whole_bodies(self._constraints, chosen)
            if not len(members):
                return lambda batch: ()
            step, bodies, atoms = step and step.only(members), bodies and bodies.only(members), xp.asarray(members)
        integrate = step and StepIntegrator(backend, step, per_atom=self._per_atom)
        estimate = bodies and PositionEstimator(backend, bodies, per_atom=self._per_atom)

        def pieces(batch: Batch) -> Iterator[PartialSum]:
            positions, velocities, forces = (
                array if array is None or atoms is None else xp.take(array, atoms, axis=1)
                for array in (batch.positions, batch.velocities, batch.totals.forces)
            )
            found = []
            if integrate and batch.has_velocities.any():
                found.append(integrate(positions, velocities, forces, batch.box))
            if estimate and not batch.has_velocities.all():
                found.append(estimate(positions, forces, batch.box))
            kinetic, constraint, shares = found[0] if len(found) == 1 else _either(xp, batch.has_velocities, *found)
            yield PartialSum("kinetic_tensor", kinetic)
            yield PartialSum("constraint_virial", constraint)
            if self._per_atom:
                shares = xp.broadcast_to(shares, (*positions.shape, 3))
                yield PartialSum("motion_shares", shares, atoms=atoms, total=batch.positions.shape[1])

        return pieces

    def bind(self, backend: Backend) -> ComputeFn:
        xp = backend.xp

        def compute(batch: Batch) -> dict[str, Array]:
            moving, virial = xp.asarray(batch.has_velocities), batch.totals.virial
            kinetic, constraint = batch.outputs["kinetic_tensor"], batch.outputs["constraint_virial"]
            if self.step:
                unmet = moving & xp.isnan(constraint[:, 0, 0])
                batch.faults.append(
                    Fault(unmet & xp.isfinite(virial[:, 0, 0]), _UNMET, "unmet-constraints", explains_nan=True)
                )
                kinetic = xp.where(broadcast_frames(unmet, kinetic), xp.nan, kinetic)
            pressure = (2 * kinetic + virial + constraint) * broadcast_frames(
                self._to_pressure / volumes(batch.box), virial
            )
            return {
                "pressure": pressure,
                "kinetic_tensor": kinetic,
                "surface_tension": surface_tension(pressure, batch.box),
                "has_velocities": moving,
            }

        return compute

    @classmethod
    def report(cls, ds: Dataset, section: SectionBuilder) -> None:
        components = section.components(ds.pressure, "pressure")
        tension = ds.surface_tension.assign_attrs(long_name="surface tension")
        section.add_series(components.isel(part=0, drop=True), tension)
        section.add_means(components)
        section.add_means(ds.surface_tension, ["surface tension"])
        moving = int(section.reduce_each_frame(ds.has_velocities, lambda flags: flags[:, None]).sum())
        done = int(ds.done.sum())
        section.add_note(f"{moving:,} of {done:,} frames took their pressure from velocities.")
        if moving < done:
            section.add_comment(ds.pressure)
        section.add_note("The surface tension is Lz (Pzz - (Pxx + Pyy) / 2), for all interfaces normal to z together.")


def _either(xp: Any, moving: Bools, stepped: Motion, estimated: Motion) -> Motion:
    flags, pairs = xp.asarray(moving), zip(stepped, estimated, strict=True)
    return Motion(*(None if a is None else xp.where(broadcast_frames(flags, a), a, b) for a, b in pairs))


def _step(setup: AnalysisSetup, dynamics: Dynamics) -> IntegratorStep:
    locations = setup.frames.locations
    if not dynamics.dt > 0:
        raise InputError(
            f"{setup.topology.path}: has a time step of {dynamics.dt:g} ps, so velocities give no pressure"
        )
    steps = locations["step"][locations["velocities"]]
    for departure in dynamics.unmodelled_steps:
        if affected := np.isin(steps % departure.interval, departure.phases).sum():
            setup.warn(
                "unmodelled-steps",
                f"{setup.topology.path.name}: uses {departure.feature}; mdflow does not reproduce that in a step, so "
                f"the pressure of {affected:,} of the frames may differ from the engine's",
            )
    return plan_step(setup.system, dynamics)


def _temperature(keys: dict[str, Any], setup: AnalysisSetup, still: Bools) -> float:
    dynamics = setup.system.dynamics
    own = sorted(set(dynamics.temperatures if dynamics else ()))
    temperature = keys.get("temperature", own[0] if len(own) == 1 else 0)
    if not temperature > 0:
        found = f"has ref-t = {' '.join(f'{value:g}' for value in own)}" if own else "has no fixed ref-t"
        if dynamics and dynamics.no_fixed_temperature:
            found = f"uses {dynamics.no_fixed_temperature}, so it has no fixed temperature"
        cause = (
            f"{setup.frames.describe(int(still.argmax()))} has no velocities, so its pressure needs one temperature, "
            f"and {setup.topology.path} {found}"
            if dynamics
            else f"{setup.topology.path}: holds no time step or temperature, and the pressure needs one of them"
        )
        unit, example = ("as kT", 1) if setup.system.reduced_units else ("in K", 300)
        raise InputError(f"{cause}; give 'pressure.temperature' {unit}: --set pressure.temperature={example}")
    return temperature


def _bodies(temperature: float, setup: AnalysisSetup, still: Bools) -> ConstrainedBodies:
    dynamics = setup.system.dynamics
    setup.warn("estimated-pressure", f"{still.sum():,} of {len(still):,} frames have no velocities: {ESTIMATED}")
    if dynamics and not dynamics.checked:
        doubt = "has not been checked against the engine" if dynamics.scheme else "assumes a temperature that it lacks"
        setup.warn(
            "unchecked-integrator",
            f"{setup.topology.path.name}: uses integrator = {dynamics.integrator}, where the estimate {doubt}",
        )
    bodies = plan_bodies(setup.system, setup.units.boltzmann * temperature)
    _refuse_endless(bodies, setup)
    return bodies


def _refuse_endless(bodies: ConstrainedBodies, setup: AnalysisSetup) -> None:
    pairs = setup.system.constraints.pairs
    if bodies.largest > _SMALL_BODY:
        first = setup.first_frame
        check_boxes(setup.frames, first.box, 0.0)
        endless = Unwrapper(open_backend("cpu", "double"), bodies.forest).torn(pairs, first.positions, first.box)[0]
        if endless.any():
            raise InputError(
                f"{setup.topology.path}: constraints join atom {pairs[endless.argmax(), 0]} to its own periodic image, "
                "and such a body has no centre of mass; its pressure needs a trajectory with velocities"
            )
