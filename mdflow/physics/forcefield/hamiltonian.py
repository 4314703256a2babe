"""A whole force field: planned once on the host, then evaluated batch by batch on a device."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from mdflow.backends.protocol import Backend, DeviceFrames
from mdflow.model.arrays import Array
from mdflow.model.sums import ComputeFlags, Precision, Sums
from mdflow.model.system import Bonded, ForceField, Restraints, Sites
from mdflow.model.terms import TermSet
from mdflow.physics.algebra import broadcast_frames
from mdflow.physics.forcefield import cmap, lennard_jones
from mdflow.physics.forcefield.corrections import AnalyticCorrection, correction_operator
from mdflow.physics.forcefield.coulomb import electrostatics
from mdflow.physics.forcefield.restraints import restraint_operator
from mdflow.physics.forcefield.sites import SiteGroup, in_building_order
from mdflow.physics.geometry.box import NO_CUTOFF
from mdflow.physics.partition.summation import Summation


@dataclass(frozen=True)
class Hamiltonian:
    """A force field in the terms in which it is computed. It holds host arrays only, so it can go to any worker."""

    atoms: int
    cutoff: float
    """The longest."""
    periodic: bool
    sites: tuple[Sites, ...]
    terms: TermSet
    restraints: Restraints | None = None
    corrections: tuple[AnalyticCorrection, ...] = ()

    def summation(self, wanted: ComputeFlags) -> Summation:
        # Spreading the force of a site that is no linear mean of its parents changes the virial.
        bent, virial = any(sites.kind != "linear" for sites in self.sites), wanted.virial or wanted.per_atom
        needed = ComputeFlags(virial, wanted.forces or (virial and bent), wanted.per_atom)
        return Summation("force field", self.terms, self.atoms, needed, self.periodic)


def plan_sites(field: ForceField) -> Hamiltonian:
    """For a job that wants no totals: it has no terms, and only prepares the positions."""
    settings, atoms = field.nonbonded, len(field.charges)
    cutoff = NO_CUTOFF if settings.method == "none" else max(settings.cutoff, settings.lj_cutoff)
    return Hamiltonian(atoms, cutoff, settings.periodic, in_building_order(field.sites, atoms), TermSet())


def plan_hamiltonian(field: ForceField, precision: Precision) -> Hamiltonian:
    if field.nonbonded.method == "none":
        field = replace(field, nonbonded=replace(field.nonbonded, cutoff=NO_CUTOFF, lj_cutoff=NO_CUTOFF))
    coulomb, corrections = electrostatics(field, precision)
    work = TermSet(
        bonded=tuple(group for group in map(_active, (*field.bonded, *coulomb.bonded)) if len(group.atoms)),
        patches=cmap.patches(field.cmap) if field.cmap else None,
        pairs=coulomb.pairs + lennard_jones.pair_passes(field),
        mesh=coulomb.mesh,
    )
    corrections += lennard_jones.dispersion_correction(field)
    return replace(plan_sites(field), terms=work, restraints=field.restraints, corrections=corrections)


def _active(group: Bonded) -> Bonded:
    """Without the rows that are all zeros, whose atoms may coincide."""
    kept = group.parameters.any(axis=1)
    return group if kept.all() else group.only(kept)


class ForceFieldEvaluator:
    """What a Hamiltonian needs before and after its summation, on a device. Threads may share it."""

    def __init__(self, backend: Backend, hamiltonian: Hamiltonian, wanted: ComputeFlags) -> None:
        self._xp, self.summation = backend.xp, hamiltonian.summation(wanted)
        self._sites = [SiteGroup(backend, sites, hamiltonian.atoms) for sites in hamiltonian.sites]
        self._operators = []
        if hamiltonian.restraints:
            self._operators.append(restraint_operator(backend, hamiltonian.restraints))
        if hamiltonian.corrections:
            self._operators.append(correction_operator(backend, hamiltonian.corrections, self.summation.wanted))

    def place_sites(self, frames: DeviceFrames) -> DeviceFrames:
        for sites in self._sites:
            frames = frames._replace(positions=sites.place(frames.positions, frames.box))
        return frames

    def complete(self, frames: DeviceFrames, sums: Sums) -> Sums:
        """Add the terms that have no loop to split, and spread the sites' forces."""
        for operator in self._operators:
            operator(frames, sums)
        if sums.forces is not None:
            for sites in reversed(self._sites):
                sites.spread(frames.positions, frames.box, sums)
        return sums.map(partial(unless_misplaced, self._xp, frames.positions)) if self._sites else sums


def unless_misplaced(xp: Any, positions: Array, values: Array) -> Array:
    """Parents that coincide leave a site nowhere, and the pair search would not notice. Such frames read NaN."""
    return xp.where(broadcast_frames(xp.all(xp.isfinite(positions), axis=(1, 2)), values), values, xp.nan)
