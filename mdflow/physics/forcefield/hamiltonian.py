"""A whole force field: planned once on the host, then evaluated batch by batch on a device."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from mdflow.backends.protocol import Backend, DeviceFrames
from mdflow.model.arrays import Array
from mdflow.model.sums import Precision, Sums, Wanted
from mdflow.model.system import Bonded, ForceField, Restraints, Sites
from mdflow.model.terms import Work
from mdflow.physics.algebra import by_frame
from mdflow.physics.forcefield import cmap, lennard_jones
from mdflow.physics.forcefield.corrections import Background, background_operator
from mdflow.physics.forcefield.coulomb import electrostatics
from mdflow.physics.forcefield.restraints import restraint_operator
from mdflow.physics.forcefield.sites import SiteGroup, in_building_order
from mdflow.physics.geometry.box import ENDLESS
from mdflow.physics.partition.summation import Summation


@dataclass(frozen=True)
class Hamiltonian:
    """A force field in the terms in which it is computed. It holds host arrays only, so it can go to any worker."""

    atoms: int
    cutoff: float
    """The longest."""
    periodic: bool
    sites: tuple[Sites, ...]
    work: Work
    restraints: Restraints | None = None
    backgrounds: tuple[Background, ...] = ()

    def summation(self, wanted: Wanted) -> Summation:
        # Spreading the force of a site that is no linear mean of its parents changes the virial.
        bent, virial = any(sites.kind != "linear" for sites in self.sites), wanted.virial or wanted.per_atom
        needed = Wanted(virial, wanted.forces or (virial and bent), wanted.per_atom)
        return Summation("force field", self.work, self.atoms, needed, self.periodic)


def plan_sites(field: ForceField) -> Hamiltonian:
    """For a job that wants no totals: it has no terms, and only prepares the positions."""
    settings, atoms = field.nonbonded, len(field.charges)
    cutoff = ENDLESS if settings.method == "none" else max(settings.cutoff, settings.lj_cutoff)
    return Hamiltonian(atoms, cutoff, settings.periodic, in_building_order(field.sites, atoms), Work())


def plan_hamiltonian(field: ForceField, precision: Precision) -> Hamiltonian:
    if field.nonbonded.method == "none":
        field = replace(field, nonbonded=replace(field.nonbonded, cutoff=ENDLESS, lj_cutoff=ENDLESS))
    coulomb, backgrounds = electrostatics(field, precision)
    work = Work(
        bonded=tuple(group for group in map(_active, (*field.bonded, *coulomb.bonded)) if len(group.atoms)),
        patches=cmap.patches(field.cmap) if field.cmap else None,
        pairs=coulomb.pairs + lennard_jones.pair_passes(field),
        mesh=coulomb.mesh,
    )
    backgrounds += lennard_jones.dispersion_correction(field)
    return replace(plan_sites(field), work=work, restraints=field.restraints, backgrounds=backgrounds)


def _active(group: Bonded) -> Bonded:
    """Without the rows that are all zeros, whose atoms may coincide."""
    kept = group.parameters.any(axis=1)
    return group if kept.all() else group.only(kept)


class Evaluator:
    """What a Hamiltonian needs before and after its summation, on a device. Threads may share it."""

    def __init__(self, backend: Backend, hamiltonian: Hamiltonian, wanted: Wanted) -> None:
        self._xp, self.summation = backend.xp, hamiltonian.summation(wanted)
        self._sites = [SiteGroup(backend, sites, hamiltonian.atoms) for sites in hamiltonian.sites]
        self._operators = []
        if hamiltonian.restraints:
            self._operators.append(restraint_operator(backend, hamiltonian.restraints))
        if hamiltonian.backgrounds:
            self._operators.append(background_operator(backend, hamiltonian.backgrounds, self.summation.wanted))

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
    return xp.where(by_frame(xp.all(xp.isfinite(positions), axis=(1, 2)), values), values, xp.nan)
