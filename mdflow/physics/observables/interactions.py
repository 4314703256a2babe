"""Nonbonded energies between groups of atoms: the force field's own work, cut down to the pairs that count."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np

from mdflow.backends.protocol import Backend
from mdflow.model.arrays import Array, Ints, Reals
from mdflow.model.sums import Precision, Sums
from mdflow.model.system import Bonded, ForceField
from mdflow.model.terms import Coulomb, Groups, Mesh, Pairs, ShiftedCoulomb, TermSet
from mdflow.physics.algebra import broadcast_frames
from mdflow.physics.forcefield.hamiltonian import plan_hamiltonian
from mdflow.physics.geometry.box import volumes
from mdflow.physics.partition.passes import across, among
from mdflow.physics.partition.summation import Summation

Electrostatics: TypeAlias = Literal["ewald", "real-space", "shifted", "direct"]

KINDS = {"lj": "lj_sr", "coulomb": "coulomb_sr", "lj14": "lj14", "coulomb14": "coulomb14"}
"""The term of which each kind is a share."""


@dataclass(frozen=True)
class Decomposition:
    """It holds host arrays only, so it can go to any worker."""

    groups: Groups
    summations: dict[str, Summation]
    """For each of `KINDS`."""
    self_energies: Reals
    """(label,)"""
    net_charge_term: bool

    @property
    def mesh(self) -> Mesh | None:
        return self.summations["coulomb"].terms.mesh


def grouped(rows: Ints, columns: Ints, shape: tuple[int, int]) -> Groups:
    """From each atom's row and column, or -1 for none."""
    width = shape[1] + 1
    keys, labels = np.unique((rows.astype(np.int64) + 1) * width + columns + 1, return_inverse=True)
    return Groups(labels.astype(np.int32), (np.column_stack(np.divmod(keys, width)) - 1).astype(np.int32), shape)


def decompose(field: ForceField, groups: Groups, electrostatics: Electrostatics, precision: Precision) -> Decomposition:
    settings, listed = replace(field.nonbonded, dispersion=None), set(KINDS.values())
    if electrostatics in ("shifted", "direct"):
        method = settings.method if settings.method == "none" else "cutoff"
        settings = replace(settings, method=method, coulomb_modifier="none", strict_exclusions=True)
        listed.remove("coulomb_sr")
    bonded = tuple(group for group in field.bonded if group.term in listed)
    whole = plan_hamiltonian(replace(field, nonbonded=settings, bonded=bonded, cmap=None), precision)

    passes = [_shifted(pairs) if electrostatics == "shifted" else pairs for pairs in whole.terms.pairs]
    summations = {}
    for kind, term in KINDS.items():
        counted = (_counted(group, groups) for group in whole.terms.bonded if group.term == term)
        mesh = whole.terms.mesh if (kind, electrostatics) == ("coulomb", "ewald") else None
        work = TermSet(
            bonded=tuple(group for group in counted if len(group.atoms)),
            pairs=tuple(part for pairs in passes if pairs.term == term for part in _of_rows(pairs, groups)),
            mesh=mesh and _by_source(mesh, groups),
            groups=groups,
        )
        summations[kind] = Summation(f"interaction.{kind}", work, whole.atoms, periodic=whole.periodic)
    selves = sum((part.constant * part.shares for part in whole.corrections), np.zeros(whole.atoms))
    return Decomposition(groups, summations, np.bincount(groups.labels, selves).astype(float), settings.net_charge_term)


def _shifted(pairs: Pairs) -> Pairs:
    if not isinstance(pairs.potential, Coulomb):
        return pairs
    return replace(pairs, potential=ShiftedCoulomb(pairs.potential.charges))


def _counted(group: Bonded, groups: Groups) -> Bonded:
    return group.only((groups.places[groups.labels[group.atoms], 0] >= 0).any(axis=1))


def _of_rows(pairs: Pairs, groups: Groups) -> list[Pairs]:
    """Passes over only the pairs that have an atom in a row."""
    in_row, in_column = (groups.places[groups.labels[pairs.atoms]] >= 0).T
    rows, others = np.flatnonzero(in_row), np.flatnonzero(~in_row)
    passes = []
    if (in_row & in_column).any():
        passes.append(among(np, pairs, rows) if len(others) else pairs)
    if len(rows) and len(others):
        sides = sorted((rows, others), key=len, reverse=True)
        passes.append(across(np, among(np, pairs, np.concatenate(sides)), len(sides[0])))
    return passes


def _by_source(mesh: Mesh, groups: Groups) -> Mesh | None:
    """A mesh for each label of the rows, or of the columns if those are fewer.

    The largest goes first, since a source's potential is read only at the atoms from its own on.
    """
    labels = groups.labels[mesh.atoms]
    sizes = np.bincount(labels, minlength=len(groups.places))
    is_source = min((groups.places.T >= 0) & (sizes > 0), key=np.sum)
    if not is_source.any():
        return None
    order = np.lexsort((labels, -sizes[labels], ~is_source[labels]))
    bounds = np.cumsum(np.sort(sizes[is_source])[::-1])
    return replace(mesh, atoms=mesh.atoms[order], charges=mesh.charges[order], sources=(0, *bounds.tolist()))


class Decomposer:
    """A decomposition on a device. Threads may share it."""

    def __init__(self, backend: Backend, plan: Decomposition) -> None:
        xp, groups, mesh = backend.xp, plan.groups, plan.mesh
        self._xp, self._shape, self._summations = xp, groups.shape, plan.summations
        self._selves = xp.asarray(_of_shared_atoms(groups, plan.self_energies))
        self._neutraliser = xp.asarray(_neutraliser(groups, mesh)) if mesh and plan.net_charge_term else None

    def __call__(self, sums_of: Callable[[Summation], Sums], host_box: Reals) -> Array:
        """(frame, row, column, kind)"""
        xp = self._xp
        energies = xp.empty((len(host_box), *self._shape, len(KINDS)))
        for number, (kind, summation) in enumerate(self._summations.items()):
            matrix = sums_of(summation).by_group
            if kind == "coulomb":
                matrix += self._selves
                if self._neutraliser is not None:
                    matrix += self._neutraliser / broadcast_frames(xp.asarray(volumes(host_box)), matrix)
            energies[..., number] = matrix
        return energies


def _of_shared_atoms(groups: Groups, values: Reals) -> Reals:
    """A matrix with each label's value where its row meets its column."""
    matrix, shared = np.zeros(groups.shape), (groups.places >= 0).all(axis=1)
    matrix[tuple(groups.places[shared].T)] = values[shared]
    return matrix


def _neutraliser(groups: Groups, mesh: Mesh) -> Reals:
    """The volume times the energy with the uniform charge that makes the system neutral."""
    charges = np.bincount(groups.labels[mesh.atoms], mesh.charges, len(groups.places))
    of_rows, of_columns = (
        np.bincount(places + 1, charges, size + 1)[1:]
        for places, size in zip(groups.places.T, groups.shape, strict=True)
    )
    return -math.pi / mesh.alpha**2 * (np.outer(of_rows, of_columns) - _of_shared_atoms(groups, charges**2 / 2))
