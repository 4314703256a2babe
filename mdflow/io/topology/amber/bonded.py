"""Convert a prmtop's bonded terms. Its harmonic terms are `k (x - x0)^2`, in kcal/mol, angstroms and radians."""

from collections.abc import Callable

import numpy as np

from mdflow.io.topology.amber.sections import Prmtop
from mdflow.io.topology.assembly import bonded_group, build_cmap, checked_indices, one_four_groups
from mdflow.io.units import ANGSTROM, KCAL
from mdflow.model.arrays import Ints, Reals
from mdflow.model.system import Bonded, Cmap


def _rows(file: Prmtop, name: str, width: int, *counts: str) -> Reals:
    """Return a list's rows with hydrogen, then those without. A row holds 3 times each atom's index, then the type."""
    lists = zip(("INC", "WITHOUT"), counts, strict=True)
    parts = [file.numbers(f"{name}_{part}_HYDROGEN", file.pointer(count) * (width + 1)) for part, count in lists]
    return np.concatenate(parts).reshape(-1, width + 1)


def _atoms(file: Prmtop, rows: Reals) -> Ints:
    return checked_indices(np.abs(rows[:, :-1]) / 3, file.atom_count, "an atom of a bonded term")


def _one_based_rows(file: Prmtop, flag: str, count_flag: str, width: int) -> tuple[Ints, Reals]:
    """Return the 0-based atoms and the raw rows of a CHARMM or CMAP section, which counts atoms from 1."""
    rows = file.numbers(flag, int(file.numbers(count_flag)[:1].sum()) * (width + 1)).reshape(-1, width + 1)
    return checked_indices(np.abs(rows[:, :-1]) - 1, file.atom_count, f"an atom of {flag}"), rows


def _parameter_by_type(file: Prmtop, rows: Reals, flag: str, type_count: int) -> Reals:
    """Return each row's parameter from the section `flag`, which has a value for each type."""
    values = file.numbers(flag, type_count)
    return values[checked_indices(rows[:, -1] - 1, len(values), f"an index into {flag}")]


def _last_integer(file: Prmtop, flag: str) -> int:
    return int(file.numbers(flag)[-1:].sum())


def _bonds(file: Prmtop, term: str, atoms: Ints, rows: Reals, prefix: str, type_count: int) -> Bonded:
    length, k = (
        _parameter_by_type(file, rows, f"{prefix}_{name}", type_count) for name in ("EQUIL_VALUE", "FORCE_CONSTANT")
    )
    return bonded_group("harmonic_bond", term, atoms, length * ANGSTROM, 2 * KCAL / ANGSTROM**2 * k)


def bonded_pairs(file: Prmtop) -> Ints:
    """Return the atoms of each bond, with shape (bond, 2)."""
    return _atoms(file, _rows(file, "BONDS", 2, "NBONH", "NBONA"))


def harmonic_terms(file: Prmtop) -> list[Bonded]:
    """Return the harmonic bonds and angles, and CHARMM's Urey-Bradley terms and impropers if there are any."""
    bonds, angles = _rows(file, "BONDS", 2, "NBONH", "NBONA"), _rows(file, "ANGLES", 3, "NTHETH", "NTHETA")
    type_count = file.pointer("NUMANG")
    rest, k = (
        _parameter_by_type(file, angles, f"ANGLE_{name}", type_count) for name in ("EQUIL_VALUE", "FORCE_CONSTANT")
    )
    groups = [
        _bonds(file, "bond", _atoms(file, bonds), bonds, "BOND", file.pointer("NUMBND")),
        bonded_group("harmonic_angle", "angle", _atoms(file, angles), rest, 2 * KCAL * k),
    ]
    if "CHARMM_UREY_BRADLEY" in file:
        atoms, rows = _one_based_rows(file, "CHARMM_UREY_BRADLEY", "CHARMM_UREY_BRADLEY_COUNT", 2)
        type_count = _last_integer(file, "CHARMM_UREY_BRADLEY_COUNT")
        groups.append(_bonds(file, "angle", atoms, rows, "CHARMM_UREY_BRADLEY", type_count))
    if "CHARMM_IMPROPERS" in file:
        atoms, rows = _one_based_rows(file, "CHARMM_IMPROPERS", "CHARMM_NUM_IMPROPERS", 4)
        type_count = _last_integer(file, "CHARMM_NUM_IMPR_TYPES")
        rest, k = (
            _parameter_by_type(file, rows, f"CHARMM_IMPROPER_{name}", type_count)
            for name in ("PHASE", "FORCE_CONSTANT")
        )
        rest = np.radians(rest) if (np.abs(rest) > 2 * np.pi).any() else rest  # Some versions of ParmEd wrote degrees.
        groups.append(bonded_group("harmonic_improper", "improper", atoms, rest, 2 * KCAL * k))
    return groups


def dihedrals(file: Prmtop, charges: Reals, lennard_jones: Callable[[Ints], Reals]) -> tuple[list[Bonded], Ints]:
    """Return the bonded groups of the torsions and their 1-4 terms, and the 1-4 pairs with shape (pair, 2).

    `lennard_jones` gives the unscaled c6 and c12 of pairs of atoms. In the file, a negative third atom means that there
    is no 1-4 pair, and a negative fourth atom marks an improper.
    """
    rows = _rows(file, "DIHEDRALS", 4, "NPHIH", "NPHIA")
    type_count = file.pointer("NPTRA")
    atoms = _atoms(file, rows)
    improper = rows[:, 3] < 0
    paired = (rows[:, 2:4] >= 0).all(axis=1)
    phase, k, n = (
        _parameter_by_type(file, rows, f"DIHEDRAL_{name}", type_count)
        for name in ("PHASE", "FORCE_CONSTANT", "PERIODICITY")
    )
    groups = [
        bonded_group(
            "periodic_dihedral", term, atoms[chosen], phase[chosen], KCAL * k[chosen], np.abs(n[chosen]).round()
        )
        for term, chosen in (("dihedral", ~improper), ("improper", improper))
    ]

    def scale(flag: str, usual: float) -> Reals:
        if flag not in file:
            return np.full(paired.sum(), 1.0 if file.is_chamber else 1 / usual)
        divisors = _parameter_by_type(file, rows[paired], flag, type_count)
        return np.where(divisors == 0, 0.0, 1 / divisors)

    pairs = atoms[paired][:, ::3]
    products = charges[pairs].prod(axis=1) * scale("SCEE_SCALE_FACTOR", 1.2)
    coefficients = lennard_jones(pairs) * scale("SCNB_SCALE_FACTOR", 2.0)[:, None]
    return [*groups, *one_four_groups(pairs, products, coefficients)], pairs


def cmap_terms(file: Prmtop) -> Cmap | None:
    """Return the CMAP terms, or None if there are none."""
    prefix = "CHARMM_CMAP" if "CHARMM_CMAP_COUNT" in file else "CMAP"
    if f"{prefix}_COUNT" not in file:
        return None
    atoms, rows = _one_based_rows(file, f"{prefix}_INDEX", f"{prefix}_COUNT", 5)
    sizes = 1 + checked_indices(file.numbers(f"{prefix}_RESOLUTION") - 1, 360, "a CMAP resolution")
    grids = [file.numbers(f"{prefix}_PARAMETER_{k:02}", n * n).reshape(n, n) * KCAL for k, n in enumerate(sizes, 1)]
    return build_cmap(atoms, checked_indices(rows[:, -1] - 1, len(grids), "a CMAP type"), grids)
