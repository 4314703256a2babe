"""The parts of a `System`, from the plain lists that all topologies but a TPR hold."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mdflow.io.topology.limits import check_atoms, in_range
from mdflow.model.arrays import Array, Ints, Reals, Texts
from mdflow.model.errors import InputError
from mdflow.model.exclusions import tabulate
from mdflow.model.forms import COULOMB_CONSTANT
from mdflow.model.system import (
    Atoms,
    Bonded,
    Cmap,
    Constraints,
    Dispersion,
    Exclusions,
    ForceField,
    Nonbonded,
    Segments,
    System,
    Unsupported,
)
from mdflow.physics.geometry.molecules import spanning_forest

NO_PAIRS: Ints = np.empty((0, 2), np.int32)
UNKNOWN_CONSTRAINTS = Constraints(NO_PAIRS, np.empty(0), np.empty((0, 3), np.int32), np.empty((0, 2)), known=False)
_OPENMM_TAIL = Dispersion(repulsion=True, virial=True, pairs="unordered", shifts=False)


class Labels(NamedTuple):
    """For each atom, or one for all."""

    names: ArrayLike = ""
    types: ArrayLike = ""
    atomic_numbers: ArrayLike = 0
    residue_names: ArrayLike = ""
    residue_numbers: ArrayLike | None = None
    """None makes each molecule a residue."""
    insertion_codes: ArrayLike = ""
    segments: ArrayLike = "SYSTEM"
    chains: ArrayLike = ""
    stretches: ArrayLike = 0
    """Changes where the file shows in another way that a residue ends."""


def assemble(
    labels: Labels,
    masses: Reals,
    charges: Reals | None,
    bonds: Ints | None,
    field: ForceField | None = None,
    constraints: Constraints = UNKNOWN_CONSTRAINTS,
    unsupported: Iterable[Unsupported] = (),
) -> System:
    """A residue ends where any of its labels changes. Bonds hold virtual sites too; without any, residues stand for
    molecules."""
    if not len(masses):
        raise InputError("has no atoms")
    check_atoms(len(masses))
    _check_numbers(masses, field, constraints)
    molecules = None if bonds is None else spanning_forest(bonds, len(masses)).trees
    if labels.residue_numbers is None and molecules is not None:
        labels = labels._replace(residue_numbers=molecules + 1)
    columns = [np.broadcast_to(np.asarray(column), masses.shape).copy() for column in labels]
    names, types, elements, resnames, numbers, codes, segments, chains, _ = columns
    residues, runs = residues_of(Labels(*columns)), _runs(segments, chains)
    if molecules is not None:
        residues = kept_apart(residues, names, molecules)
    firsts = np.unique(runs, return_index=True)[1]
    atoms = Atoms(
        names=names,
        types=types,
        atomic_numbers=elements.astype(np.int32),
        masses=masses,
        charges=charges,
        residue_names=resnames,
        residue_numbers=numbers.astype(np.int32),
        insertion_codes=codes,
        residues=residues,
        molecules=residues if molecules is None else molecules,
        segments=runs,
    )
    return System(
        atoms=atoms,
        segments=Segments(segments[firsts], chains[firsts], np.full(len(firsts), "")),
        bonds=NO_PAIRS if bonds is None else bonds.astype(np.int32),
        tethers=NO_PAIRS,
        force_field=field,
        constraints=constraints,
        unsupported=tuple(dict.fromkeys(unsupported)),
        guessed=bonds is None,
    )


def kept_apart(residues: Ints, names: Texts, molecules: Ints) -> Ints:
    """Neighbours may have the same labels. Another one begins where a molecule starts with the first atom's name."""
    starts = np.diff(residues, prepend=-1) != 0
    again = (names == names[starts][np.cumsum(starts) - 1]) & (names != "")
    again &= np.diff(np.maximum.accumulate(molecules), prepend=-1) > 0
    return np.cumsum(starts | again, dtype=np.int32) - 1


def residues_of(labels: Labels) -> Ints:
    """Each atom's, by the labels alone. At least one of those that tell residues apart must be given for each atom."""
    own = labels.residue_names, labels.residue_numbers, labels.insertion_codes
    return _runs(*own, labels.segments, labels.chains, labels.stretches)


def _runs(*columns: Any) -> Ints:
    """A count that rises where any column changes."""
    changes = np.any([column[1:] != column[:-1] for column in np.broadcast_arrays(*columns)], axis=0)
    return np.cumsum(np.append(False, changes), dtype=np.int32)


def _check_numbers(masses: Reals, field: ForceField | None, constraints: Constraints) -> None:
    if not (np.isfinite(masses) & (masses >= 0)).all():
        raise InputError("has a mass that is negative or not finite")
    if not (np.isfinite(constraints.lengths) & (constraints.lengths > 0)).all():
        raise InputError("has a constraint whose length is not positive and finite")
    if field:
        numbers = [("a charge", field.charges), ("a Lennard-Jones parameter", field.lj_table)]
        numbers += [(f"a parameter of the term '{group.term}'", group.parameters) for group in field.bonded]
        numbers += [("a virtual site's parameter", sites.parameters) for sites in field.sites]
        for what, values in [*numbers, ("a CMAP value", field.cmap.nodes if field.cmap else 0.0)]:
            if not in_range(values):
                raise InputError(f"has {what} that is not finite, or absurd")


def indices(values: ArrayLike, count: int, what: str) -> Ints:
    """Checked to be whole numbers from 0 to below `count`."""
    array = np.asarray(values)
    if not ((array >= 0) & (array < count) & (array % 1 == 0)).all():
        raise InputError(f"is damaged: {what} is out of range")
    return array.astype(np.int32)


def distinct_rows(rows: Array) -> tuple[Array, Ints]:
    """And which of them each row is. `numpy.unique` takes ten times as long."""
    order = np.lexsort(rows.T)
    first, which = np.ones(len(rows), bool), np.empty(len(rows), np.int32)
    first[1:] = (rows[order[1:]] != rows[order[:-1]]).any(axis=1)
    which[order] = np.cumsum(first) - 1
    return rows[order[first]], which


def terms(form: str, term: str, atoms: Ints, *parameters: ArrayLike) -> Bonded:
    columns = [np.broadcast_to(np.asarray(column, float), len(atoms)) for column in parameters]
    return Bonded(form, term, np.ascontiguousarray(atoms, np.int32), np.column_stack(columns))


def listed_pairs(pairs: Ints, charge_products: Reals, coefficients: Reals) -> tuple[Bonded, Bonded]:
    """1-4 pairs, from their c6 and c12."""
    coulomb = terms("coulomb", "coulomb14", pairs, COULOMB_CONSTANT * charge_products)
    return terms("lennard_jones", "lj14", pairs, *coefficients.T), coulomb


def coefficients(epsilon: ArrayLike, sigma: ArrayLike) -> Reals:
    """(..., 2): c6 and c12."""
    sixth = np.asarray(sigma, float) ** 6
    return 4 * (epsilon * sixth)[..., None] * np.stack([np.ones_like(sixth), sixth], axis=-1)


def excluding(pairs: Ints, atoms: int) -> Exclusions:
    pairs = pairs[pairs[:, 0] != pairs[:, 1]]
    return tabulate(np, pairs.ravel(), pairs[:, ::-1].ravel(), atoms)


def find_pairs(listed: Ints, wanted: Ints) -> Ints:
    """A row of `listed` that joins the same two atoms as each of `wanted`, or -1."""
    keys, queries = (pairs.min(axis=-1).astype(np.int64) << 32 | pairs.max(axis=-1) for pairs in (listed, wanted))
    order = np.append(np.argsort(keys), -1)
    found = order[np.searchsorted(keys, queries, sorter=order[:-1])]
    return np.where(np.append(keys, -1)[found] == queries, found, -1)


def cmap(atoms: Ints, maps: Ints, grids: Sequence[Reals]) -> Cmap | None:
    """Periodic bicubic splines through the grids in use, which are (phi, psi) from -180 degrees."""
    used, maps = np.unique(maps, return_inverse=True)
    if not len(used):
        return None
    if len({len(grids[number]) for number in used}) > 1:
        raise InputError("uses CMAP grids of different sizes, which mdflow does not evaluate")
    values = np.array([grids[number] for number in used])
    spacing, identity = 2 * np.pi / values.shape[1], np.eye(values.shape[1])
    after, before = np.roll(identity, 1, axis=1), np.roll(identity, -1, axis=1)
    slope = np.linalg.solve(before + 4 * identity + after, 3 / spacing * (after - before))
    nodes = np.stack([values, slope @ values, values @ slope.T, slope @ values @ slope.T], axis=-1)
    return Cmap(np.ascontiguousarray(atoms, np.int32), maps.astype(np.int32), nodes)


def unstated(usual_cutoff: float, tail: Dispersion = _OPENMM_TAIL) -> Nonbonded:
    """What holds for a topology that leaves the method and the cutoff to the workflow."""
    return Nonbonded(
        method=None,
        cutoff=usual_cutoff,
        lj_cutoff=usual_cutoff,
        lj_modifier="none",
        lj_switch=math.nan,
        coulomb_modifier="none",
        dispersion=None,
        epsilon_r=1.0,
        epsilon_rf=78.3,
        ewald_rtol=1e-5,
        pme_grid=(0, 0, 0),
        pme_order=5,
        usual_dispersion=tail,
        strict_exclusions=True,
    )
