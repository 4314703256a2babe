"""Build a `System` and its parts from plain arrays. All readers but the TPR's finish with `assemble`."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mdflow.io.topology.limits import UnsupportedForceField, check_atom_count, fits_float32
from mdflow.model.arrays import Array, Ints, Reals, Texts
from mdflow.model.errors import InputError
from mdflow.model.exclusions import tabulate_exclusions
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
"""The constraints of a topology that does not say which bonds were constrained."""
_OPENMM_TAIL = Dispersion(repulsion=True, virial=True, pairs="unordered", shifts=False)


class Labels(NamedTuple):
    """The names and numbers that identify atoms. Each field has an entry for each atom, or one value for all."""

    names: ArrayLike = ""
    types: ArrayLike = ""
    atomic_numbers: ArrayLike = 0
    residue_names: ArrayLike = ""
    residue_numbers: ArrayLike | None = None
    """The residue numbers as the file gives them. None makes each molecule a residue."""
    insertion_codes: ArrayLike = ""
    segments: ArrayLike = "SYSTEM"
    chains: ArrayLike = ""
    breaks: ArrayLike = 0
    """A counter that changes where the file marks a residue's end in another way, as with a PDB's TER record."""


def assemble(
    labels: Labels,
    masses: Reals,
    charges: Reals | None,
    bonds: Ints | None,
    field: ForceField | None = None,
    constraints: Constraints = UNKNOWN_CONSTRAINTS,
    unsupported: Iterable[Unsupported] = (),
) -> System:
    """Check a reader's arrays and build the `System`.

    `masses` (amu) and `charges` (e) have shape (atom,). `bonds` has shape (bond, 2) and defines the molecules, so it
    must also join each virtual site to a parent. If it is None, each residue is taken as a molecule. A residue ends
    where any of its labels changes.
    """
    if not len(masses):
        raise InputError("has no atoms")
    check_atom_count(len(masses))
    _check_numbers(masses, field, constraints)
    molecules = None if bonds is None else spanning_forest(bonds, len(masses)).trees
    if labels.residue_numbers is None and molecules is not None:
        labels = labels._replace(residue_numbers=molecules + 1)
    columns = [np.broadcast_to(np.asarray(column), masses.shape).copy() for column in labels]
    names, types, elements, resnames, numbers, codes, segments, chains, _ = columns
    residues = residue_indices(Labels(*columns))
    segment_indices = _run_indices(segments, chains)
    if molecules is not None:
        residues = split_repeated_residues(residues, names, molecules)
    segment_starts = np.unique(segment_indices, return_index=True)[1]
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
        segments=segment_indices,
    )
    return System(
        atoms=atoms,
        segments=Segments(segments[segment_starts], chains[segment_starts], np.full(len(segment_starts), "")),
        bonds=NO_PAIRS if bonds is None else bonds.astype(np.int32),
        tethers=NO_PAIRS,
        force_field=field,
        constraints=constraints,
        unsupported=tuple(dict.fromkeys(unsupported)),
        guessed=bonds is None,
    )


def split_repeated_residues(residues: Ints, names: Texts, molecules: Ints) -> Ints:
    """Return each atom's residue index, after splitting adjacent residues that have identical labels.

    A new residue begins where a molecule starts with an atom that has the same name as the residue's first atom.
    """
    starts = np.diff(residues, prepend=-1) != 0
    repeated = (names == names[starts][np.cumsum(starts) - 1]) & (names != "")
    repeated &= np.diff(np.maximum.accumulate(molecules), prepend=-1) > 0
    return np.cumsum(starts | repeated, dtype=np.int32) - 1


def residue_indices(labels: Labels) -> Ints:
    """Return each atom's residue index, from the labels alone.

    At least one of the labels that tell residues apart must have an entry for each atom.
    """
    residue_labels = labels.residue_names, labels.residue_numbers, labels.insertion_codes
    return _run_indices(*residue_labels, labels.segments, labels.chains, labels.breaks)


def _run_indices(*columns: Any) -> Ints:
    """Return an index for each row, which starts at 0 and rises by 1 wherever any column changes."""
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
            if not fits_float32(values):
                raise InputError(f"has {what} that is not finite, or absurd")


def checked_indices(values: ArrayLike, count: int, what: str) -> Ints:
    """Return the values as int32, after checking that they are whole numbers in [0, count).

    `what` names a value in the error message.
    """
    array = np.asarray(values)
    if not ((array >= 0) & (array < count) & (array % 1 == 0)).all():
        raise InputError(f"is damaged: {what} is out of range")
    return array.astype(np.int32)


def distinct_rows(rows: Array) -> tuple[Array, Ints]:
    """Return the distinct rows, and each row's index among them. `numpy.unique` takes ten times as long."""
    order = np.lexsort(rows.T)
    first = np.ones(len(rows), bool)
    inverse = np.empty(len(rows), np.int32)
    first[1:] = (rows[order[1:]] != rows[order[:-1]]).any(axis=1)
    inverse[order] = np.cumsum(first) - 1
    return rows[order[first]], inverse


def bonded_group(form: str, term: str, atoms: Ints, *parameters: ArrayLike) -> Bonded:
    """Build a `Bonded` group from atoms of shape (interaction, atom) and the parameters in the form's order.

    Each parameter has an entry for each interaction, or one value for all.
    """
    columns = [np.broadcast_to(np.asarray(column, float), len(atoms)) for column in parameters]
    return Bonded(form, term, np.ascontiguousarray(atoms, np.int32), np.column_stack(columns))


def one_four_groups(pairs: Ints, charge_products: Reals, c6_c12: Reals) -> tuple[Bonded, Bonded]:
    """Build the Lennard-Jones and Coulomb groups of the 1-4 pairs.

    `charge_products` (e^2) has shape (pair,) and `c6_c12` has shape (pair, 2). Both include any 1-4 scaling.
    """
    coulomb = bonded_group("coulomb", "coulomb14", pairs, COULOMB_CONSTANT * charge_products)
    return bonded_group("lennard_jones", "lj14", pairs, *c6_c12.T), coulomb


def lj_coefficients(epsilon: ArrayLike, sigma: ArrayLike) -> Reals:
    """Return c6 = 4 epsilon sigma^6 and c12 = 4 epsilon sigma^12, with shape (..., 2)."""
    sixth = np.asarray(sigma, float) ** 6
    return 4 * (epsilon * sixth)[..., None] * np.stack([np.ones_like(sixth), sixth], axis=-1)


def build_exclusions(pairs: Ints, atom_count: int) -> Exclusions:
    """Build the symmetric exclusion table from pairs of shape (pair, 2), dropping any atom's pair with itself."""
    pairs = pairs[pairs[:, 0] != pairs[:, 1]]
    return tabulate_exclusions(np, pairs.ravel(), pairs[:, ::-1].ravel(), atom_count)


def find_pairs(listed: Ints, wanted: Ints) -> Ints:
    """Return, for each pair in `wanted`, a row of `listed` that has the same two atoms in either order, or -1."""
    keys, queries = (pairs.min(axis=-1).astype(np.int64) << 32 | pairs.max(axis=-1) for pairs in (listed, wanted))
    order = np.append(np.argsort(keys), -1)
    rows = order[np.searchsorted(keys, queries, sorter=order[:-1])]
    return np.where(np.append(keys, -1)[rows] == queries, rows, -1)


def build_cmap(atoms: Ints, maps: Ints, grids: Sequence[Reals]) -> Cmap | None:
    """Build the CMAP terms by fitting periodic bicubic splines to the grids in use. Return None if there are no terms.

    `atoms` has shape (term, 5), and `maps` is each term's index into `grids`. A grid holds energies in kJ/mol with
    shape (phi, psi), and both axes start at -180 degrees.
    """
    used, maps = np.unique(maps, return_inverse=True)
    if not len(used):
        return None
    if len({len(grids[number]) for number in used}) > 1:
        raise UnsupportedForceField("uses CMAP grids of different sizes, which mdflow does not evaluate")
    values = np.array([grids[number] for number in used])
    spacing = 2 * np.pi / values.shape[1]
    identity = np.eye(values.shape[1])
    after, before = np.roll(identity, 1, axis=1), np.roll(identity, -1, axis=1)
    slope = np.linalg.solve(before + 4 * identity + after, 3 / spacing * (after - before))
    nodes = np.stack([values, slope @ values, values @ slope.T, slope @ values @ slope.T], axis=-1)
    return Cmap(np.ascontiguousarray(atoms, np.int32), maps.astype(np.int32), nodes)


def default_nonbonded(usual_cutoff: float, tail: Dispersion = _OPENMM_TAIL) -> Nonbonded:
    """Return the nonbonded settings for a topology that leaves the method and the cutoff to the workflow.

    `usual_cutoff` (nm) and `tail`, the kind of dispersion correction, are those that are usual with the format's
    engine.
    """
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
