"""Nonbonded energies between groups of atoms, from the force field's terms restricted to the pairs that count."""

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
from mdflow.physics.partition.passes import pairs_across, pairs_among
from mdflow.physics.partition.summation import Summation

Electrostatics: TypeAlias = Literal["ewald", "real-space", "shifted", "direct"]
"""The Coulomb energy between groups.

"ewald" is the force field's whole energy, and "real-space" leaves out the mesh. "shifted" is `ShiftedCoulomb`, and
"direct" is plain 1/r within the cutoff.
"""

ENERGY_KINDS = {"lj": "lj_sr", "coulomb": "coulomb_sr", "lj14": "lj14", "coulomb14": "coulomb14"}
"""The kinds of energy between groups, each with the entry of `TERMS` that its pairs come from."""


@dataclass(frozen=True)
class Decomposition:
    """The plan of a matrix of energies between groups. Its arrays are on the host, so any worker can load it."""

    groups: Groups
    summations: dict[str, Summation]
    """The summation of each of `ENERGY_KINDS`."""
    self_energies: Reals
    """The Coulomb self energy of the atoms of each label of `groups`, in kJ/mol."""
    net_charge_term: bool

    @property
    def mesh(self) -> Mesh | None:
        """The PME mesh of the Coulomb energy, or None if there is none."""
        return self.summations["coulomb"].terms.mesh


def make_groups(rows: Ints, columns: Ints, shape: tuple[int, int]) -> Groups:
    """Return the `Groups` of a matrix of this shape, given each atom's row and column, or -1 for none."""
    width = shape[1] + 1
    keys, labels = np.unique((rows.astype(np.int64) + 1) * width + columns + 1, return_inverse=True)
    return Groups(labels.astype(np.int32), (np.column_stack(np.divmod(keys, width)) - 1).astype(np.int32), shape)


def plan_decomposition(
    field: ForceField, groups: Groups, electrostatics: Electrostatics, precision: Precision
) -> Decomposition:
    """Plan the decomposition of a force field's nonbonded energy into a matrix between groups."""
    settings = replace(field.nonbonded, dispersion=None)
    listed_terms = set(ENERGY_KINDS.values())
    if electrostatics in ("shifted", "direct"):
        method = settings.method if settings.method == "none" else "cutoff"
        settings = replace(settings, method=method, coulomb_modifier="none", strict_exclusions=True)
        listed_terms.remove("coulomb_sr")
    bonded = tuple(group for group in field.bonded if group.term in listed_terms)
    hamiltonian = plan_hamiltonian(replace(field, nonbonded=settings, bonded=bonded, cmap=None), precision)

    passes = [_shifted(pairs) if electrostatics == "shifted" else pairs for pairs in hamiltonian.terms.pairs]
    summations = {}
    for kind, term in ENERGY_KINDS.items():
        counted = (_listed_pairs_in_rows(group, groups) for group in hamiltonian.terms.bonded if group.term == term)
        mesh = hamiltonian.terms.mesh if (kind, electrostatics) == ("coulomb", "ewald") else None
        terms = TermSet(
            bonded=tuple(group for group in counted if len(group.atoms)),
            pairs=tuple(part for pairs in passes if pairs.term == term for part in _passes_in_rows(pairs, groups)),
            mesh=mesh and _mesh_with_sources(mesh, groups),
            groups=groups,
        )
        summations[kind] = Summation(f"interaction.{kind}", terms, hamiltonian.atoms, periodic=hamiltonian.periodic)
    self_energies = sum((part.constant * part.shares for part in hamiltonian.corrections), np.zeros(hamiltonian.atoms))
    return Decomposition(
        groups, summations, np.bincount(groups.labels, self_energies).astype(float), settings.net_charge_term
    )


def _shifted(pairs: Pairs) -> Pairs:
    """Return the pass with `ShiftedCoulomb` in place of a Coulomb potential."""
    if not isinstance(pairs.potential, Coulomb):
        return pairs
    return replace(pairs, potential=ShiftedCoulomb(pairs.potential.charges))


def _listed_pairs_in_rows(group: Bonded, groups: Groups) -> Bonded:
    """Return the listed pairs that have an atom in a row of the matrix."""
    return group.only((groups.places[groups.labels[group.atoms], 0] >= 0).any(axis=1))


def _passes_in_rows(pairs: Pairs, groups: Groups) -> list[Pairs]:
    """Return passes over only the pairs that have an atom in a row of the matrix."""
    in_row, in_column = (groups.places[groups.labels[pairs.atoms]] >= 0).T
    rows, others = np.flatnonzero(in_row), np.flatnonzero(~in_row)
    passes = []
    if (in_row & in_column).any():
        passes.append(pairs_among(pairs, rows) if len(others) else pairs)
    if len(rows) and len(others):
        sides = sorted((rows, others), key=len, reverse=True)
        passes.append(pairs_across(pairs_among(pairs, np.concatenate(sides)), len(sides[0])))
    return passes


def _mesh_with_sources(mesh: Mesh, groups: Groups) -> Mesh | None:
    """Return the mesh with a source for each label of the rows, or of the columns if those are fewer.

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


class DecompositionEvaluator:
    """A callable that assembles the energy matrices of a `Decomposition` on a device. Threads may share an instance."""

    def __init__(self, backend: Backend, plan: Decomposition) -> None:
        xp, groups, mesh = backend.xp, plan.groups, plan.mesh
        self._xp, self._shape, self._summations = xp, groups.shape, plan.summations
        self._self_energies = xp.asarray(_label_matrix(groups, plan.self_energies))
        self._net_charge_energies = (
            xp.asarray(_net_charge_energies(groups, mesh)) if mesh and plan.net_charge_term else None
        )

    def __call__(self, sums_of: Callable[[Summation], Sums], host_box: Reals) -> Array:
        """Return the energies, with shape (frame, row, column, kind), in kJ/mol.

        `sums_of` gives a summation's sums for the batch. The self energies and the net charge term are added here.
        """
        xp = self._xp
        energies = xp.empty((len(host_box), *self._shape, len(ENERGY_KINDS)))
        for number, (kind, summation) in enumerate(self._summations.items()):
            matrix = sums_of(summation).by_group
            if kind == "coulomb":
                matrix += self._self_energies
                if self._net_charge_energies is not None:
                    matrix += self._net_charge_energies / broadcast_frames(xp.asarray(volumes(host_box)), matrix)
            energies[..., number] = matrix
        return energies


def _label_matrix(groups: Groups, values: Reals) -> Reals:
    """Return a matrix with each label's value where its row meets its column, for the labels that have both."""
    matrix = np.zeros(groups.shape)
    shared = (groups.places >= 0).all(axis=1)
    matrix[tuple(groups.places[shared].T)] = values[shared]
    return matrix


def _net_charge_energies(groups: Groups, mesh: Mesh) -> Reals:
    """Return the matrix of the energy with the uniform charge that neutralises the system, times the volume."""
    charges = np.bincount(groups.labels[mesh.atoms], mesh.charges, len(groups.places))
    row_charges, column_charges = (
        np.bincount(places + 1, charges, size + 1)[1:]
        for places, size in zip(groups.places.T, groups.shape, strict=True)
    )
    return -math.pi / mesh.alpha**2 * (np.outer(row_charges, column_charges) - _label_matrix(groups, charges**2 / 2))
