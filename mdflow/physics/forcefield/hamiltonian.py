"""A whole force field: planned once on the host, then evaluated batch by batch on a device."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from mdflow.backends.protocol import Backend, DeviceFrames, Operator
from mdflow.model.arrays import Array
from mdflow.model.external import FlatBottomedRestraints, Restraints, TiltRestraints
from mdflow.model.forms import COMMON_TERMS
from mdflow.model.sums import ComputeFlags, Precision, Sums
from mdflow.model.system import Bonded, ForceField, Sites, Slab
from mdflow.model.terms import TermSet
from mdflow.physics.algebra import broadcast_frames
from mdflow.physics.forcefield import cmap, lennard_jones
from mdflow.physics.forcefield.corrections import AnalyticCorrection, correction_operator
from mdflow.physics.forcefield.coulomb import plan_electrostatics
from mdflow.physics.forcefield.lj_pme import plan_lj_pme
from mdflow.physics.forcefield.restraints import flat_bottomed_operator, restraint_operator, tilt_operator
from mdflow.physics.forcefield.sites import in_building_order, load_sites
from mdflow.physics.forcefield.slab import (
    SlabCorrection,
    SlabCorrectionOperator,
    Wall,
    WallOperator,
    plan_slab_corrections,
    plan_walls,
)
from mdflow.physics.geometry.box import NO_CUTOFF
from mdflow.physics.partition.summation import Summation


@dataclass(frozen=True)
class Hamiltonian:
    """A force field, converted to the terms that are computed.

    Its arrays are on the host, so it can be sent to any worker.
    """

    atoms: int
    """The number of atoms."""
    cutoff: float
    """The longer of the Coulomb and Lennard-Jones cutoffs, in nm."""
    periodic: bool
    sites: tuple[Sites, ...]
    """The virtual sites, in the order in which they must be built."""
    terms: TermSet
    restraints: Restraints | None = None
    corrections: tuple[AnalyticCorrection, ...] = ()
    slab: Slab | None = None
    """The geometry of a system that is not periodic along z. Its frames must come from `open_along_z`."""
    flat_bottomed: FlatBottomedRestraints | None = None
    tilt_restraints: TiltRestraints | None = None
    walls: tuple[Wall, ...] = ()
    slab_corrections: tuple[SlabCorrection, ...] = ()

    @property
    def has_nonlinear_sites(self) -> bool:
        """Whether some site is not a weighted mean of its parents.

        Spreading the force of such a site changes the virial, and its position may be undefined.
        """
        return any(sites.kind != "linear" for sites in self.sites)

    def summation(self, compute_flags: ComputeFlags) -> Summation:
        """Return the summation of `terms`, with the sums that are wanted and any others that those depend on."""
        virial = compute_flags.virial or compute_flags.per_atom
        forces = compute_flags.forces or (virial and self.has_nonlinear_sites)
        needed = ComputeFlags(virial, forces, compute_flags.per_atom)
        return Summation("force field", self.terms, self.atoms, needed, self.periodic)


def energy_terms(field: ForceField) -> tuple[str, ...]:
    """Return the entries of `TERMS` that are stored for a force field: the common ones, and any others that it has."""
    return (*COMMON_TERMS, "lj_recip") if field.nonbonded.lj_pme else COMMON_TERMS


def plan_sites(field: ForceField) -> Hamiltonian:
    """Return a Hamiltonian without terms, for a job that needs its virtual sites placed but no total energy."""
    settings, atoms = field.nonbonded, len(field.charges)
    cutoff = NO_CUTOFF if settings.method == "none" else max(settings.cutoff, settings.lj_cutoff)
    sites = in_building_order(field.sites, atoms)
    return Hamiltonian(atoms, cutoff, settings.periodic, sites, TermSet(), slab=settings.slab)


def plan_hamiltonian(field: ForceField, precision: Precision) -> Hamiltonian:
    """Convert a force field to a Hamiltonian. `precision` sets how closely the Ewald screening is fitted."""
    assert not field.perturbation, "`plan_own_state` takes the force field of a free-energy topology."
    if field.nonbonded.method == "none":
        field = replace(field, nonbonded=replace(field.nonbonded, cutoff=NO_CUTOFF, lj_cutoff=NO_CUTOFF))
    coulomb, corrections = plan_electrostatics(field, precision)
    if field.nonbonded.lj_pme:
        lj, lj_corrections = plan_lj_pme(field, precision)
    else:
        lj, lj_corrections = TermSet(pairs=lennard_jones.pair_passes(field)), lennard_jones.dispersion_correction(field)
    groups = map(_without_zero_parameters, (*field.bonded, *coulomb.bonded, *lj.bonded))
    terms = TermSet(
        bonded=tuple(lennard_jones.switch_one_four(group, field.nonbonded) for group in groups if len(group.atoms)),
        patches=cmap.bicubic_patches(field.cmap) if field.cmap else None,
        pairs=coulomb.pairs + lj.pairs,
        meshes=coulomb.meshes + lj.meshes,
    )
    return replace(
        plan_sites(field),
        terms=terms,
        restraints=field.restraints,
        corrections=corrections + lj_corrections,
        flat_bottomed=field.flat_bottomed,
        tilt_restraints=field.tilt_restraints,
        walls=plan_walls(field),
        slab_corrections=plan_slab_corrections(field),
    )


def _without_zero_parameters(group: Bonded) -> Bonded:
    """Drop the interactions whose parameters are all zero. They have no energy, and their atoms may coincide."""
    kept = group.parameters.any(axis=1)
    return group if kept.all() else group.only(kept)


class ForceFieldEvaluator:
    """The steps before and after a Hamiltonian's summation, on a device. Threads may share an instance.

    Call `place_sites`, evaluate `summation` whole or in partitions, and pass its sums to `complete`.
    """

    def __init__(self, backend: Backend, hamiltonian: Hamiltonian, compute_flags: ComputeFlags) -> None:
        self._xp, self._may_be_undefined = backend.xp, hamiltonian.has_nonlinear_sites
        self.summation = hamiltonian.summation(compute_flags)
        self._sites = [load_sites(backend, sites, hamiltonian.atoms) for sites in hamiltonian.sites]
        self.walls = [WallOperator(backend, wall) for wall in hamiltonian.walls]
        self._operators: list[Operator] = [*self.walls]
        if hamiltonian.restraints:
            self._operators.append(restraint_operator(backend, hamiltonian.restraints))
        if hamiltonian.flat_bottomed:
            self._operators.append(flat_bottomed_operator(backend, hamiltonian.flat_bottomed))
        if hamiltonian.tilt_restraints:
            self._operators.append(tilt_operator(backend, hamiltonian.tilt_restraints))
        self._operators += [SlabCorrectionOperator(backend, correction) for correction in hamiltonian.slab_corrections]
        if hamiltonian.corrections:
            self._operators.append(correction_operator(backend, hamiltonian.corrections, self.summation.compute_flags))

    def place_sites(self, frames: DeviceFrames) -> DeviceFrames:
        """Return the frames with each virtual site rebuilt from its parents."""
        for sites in self._sites:
            frames = frames._replace(positions=sites.place(frames.positions, frames.box))
        return frames

    def complete(self, frames: DeviceFrames, sums: Sums) -> Sums:
        """Add the walls, restraints and corrections to the sums, and spread the virtual sites' forces."""
        for operator in self._operators:
            operator(frames, sums)
        if sums.forces is not None and self._sites:
            on_sites = [sites.spread(frames.positions, frames.box, sums) for sites in reversed(self._sites)]
            sums = replace(sums, site_forces=self._xp.concat(on_sites[::-1], axis=1))
        if self._may_be_undefined:
            return sums.map(partial(nan_in_undefined_frames, self._xp, frames.positions))
        return sums


def nan_in_undefined_frames(xp: Any, positions: Array, values: Array) -> Array:
    """Return `values` with NaN in each frame whose positions are not all finite.

    A virtual site has no defined position if its parents coincide, and the pair search would not notice.
    """
    return xp.where(broadcast_frames(xp.all(xp.isfinite(positions), axis=(1, 2)), values), values, xp.nan)
