"""A whole force field: planned once on the host, then evaluated batch by batch on a device."""

from dataclasses import dataclass, replace

import numpy as np

from mdflow.backends.protocol import Backend
from mdflow.model.forms import TERMS
from mdflow.model.frames import Frames
from mdflow.model.sums import REAL, Precision, Sums, Wanted
from mdflow.model.system import Bonded, ForceField, Restraints, Sites
from mdflow.model.work import Work
from mdflow.physics import cmap, lennard_jones
from mdflow.physics.background import Background
from mdflow.physics.coulomb import electrostatics
from mdflow.physics.restraints import restraint_operator
from mdflow.physics.sites import SiteGroup, in_building_order


@dataclass(frozen=True)
class Hamiltonian:
    """A force field in the terms in which it is computed. It holds host arrays only, so it can go to any worker."""

    atoms: int
    precision: Precision
    cutoff: float
    """The longest."""
    sites: tuple[Sites, ...]
    work: Work
    restraints: Restraints | None
    backgrounds: tuple[Background, ...]


def plan_hamiltonian(field: ForceField, precision: Precision) -> Hamiltonian:
    coulomb, backgrounds = electrostatics(field, precision)
    work = Work(
        bonded=tuple(group for group in map(_active, (*field.bonded, *coulomb.bonded)) if len(group.atoms)),
        patches=cmap.patches(field.cmap) if field.cmap else None,
        pairs=coulomb.pairs + lennard_jones.pair_passes(field),
        mesh=coulomb.mesh,
    )
    return Hamiltonian(
        atoms=len(field.charges),
        precision=precision,
        cutoff=max(field.nonbonded.cutoff, field.nonbonded.lj_cutoff),
        sites=in_building_order(field.sites, len(field.charges)),
        work=work,
        restraints=field.restraints,
        backgrounds=backgrounds + lennard_jones.dispersion_correction(field),
    )


def _active(group: Bonded) -> Bonded:
    """Without the rows that are all zeros, whose atoms may coincide."""
    kept = group.parameters.any(axis=1)
    return group if kept.all() else replace(group, atoms=group.atoms[kept], parameters=group.parameters[kept])


class Evaluator:
    """A Hamiltonian on a device. Threads may share it."""

    def __init__(self, backend: Backend, hamiltonian: Hamiltonian, wanted: Wanted) -> None:
        self._backend, self._hamiltonian, self._wanted = backend, hamiltonian, wanted
        self._sites = [SiteGroup(backend, sites) for sites in hamiltonian.sites]
        self._operators = backend.load(hamiltonian.work)
        if hamiltonian.restraints:
            self._operators.append(restraint_operator(backend, hamiltonian.restraints))
        # Spreading the force of a site that is no linear mean of its parents changes the virial.
        bent = any(sites.kind != "linear" for sites in hamiltonian.sites)
        self._needs_forces = wanted.forces or (wanted.virial and bent)

    def __call__(self, frames: Frames) -> Sums:
        """The batch's sums on the host, with forces in working precision. Whatever overflowed is NaN."""
        with np.errstate(all="ignore"):
            with self._backend.queue():
                sums = self._on_device(frames).map(self._backend.download)
            for background in self._hamiltonian.backgrounds:
                background.add(frames.box, sums)
        return sums.map(lambda array: np.where(np.isinf(array), np.nan, array) if np.isinf(array).any() else array)

    def _on_device(self, frames: Frames) -> Sums:
        xp, count = self._backend.xp, len(frames.box)
        positions, box, _ = resident = self._backend.upload(frames)
        sums = Sums(
            energy=xp.zeros((count, len(TERMS))),
            virial=xp.zeros((count, 3, 3)) if self._wanted.virial else None,
            forces=xp.zeros(positions.shape) if self._needs_forces else None,
        )
        for sites in self._sites:
            sites.place(positions, box)
        for operator in self._operators:
            operator(resident, sums)
        if sums.forces is not None:
            for sites in reversed(self._sites):
                sites.spread(positions, box, sums)
        real = REAL[self._hamiltonian.precision]
        sums = replace(sums, forces=xp.asarray(sums.forces, real) if self._wanted.forces else None)
        if self._sites:
            # Parents that coincide leave a site nowhere, and the pair search would not notice.
            placed = xp.isfinite(positions).all(axis=(1, 2))
            sums = sums.map(
                lambda array: xp.where(placed.reshape(-1, *[1] * (array.ndim - 1)), array, array.dtype.type(np.nan))
            )
        return sums
