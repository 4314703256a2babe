"""A prmtop's lists of bonded terms. Its springs are `k (..)^2`, in kcal/mol, angstroms and radians."""

from collections.abc import Callable

import numpy as np

from mdflow.io.topology.amber.sections import Prmtop
from mdflow.io.topology.assembly import cmap, indices, listed_pairs, terms
from mdflow.io.units import ANGSTROM, KCAL
from mdflow.model.arrays import Ints, Reals
from mdflow.model.system import Bonded, Cmap


def _rows(file: Prmtop, name: str, width: int, *counts: str) -> Reals:
    """Three times each atom's index, and then the type."""
    lists = zip(("INC", "WITHOUT"), counts, strict=True)
    parts = [file.numbers(f"{name}_{part}_HYDROGEN", file.pointer(count) * (width + 1)) for part, count in lists]
    return np.concatenate(parts).reshape(-1, width + 1)


def _atoms(file: Prmtop, rows: Reals) -> Ints:
    return indices(np.abs(rows[:, :-1]) / 3, file.atoms, "an atom of a bonded term")


def _numbered(file: Prmtop, flag: str, count_flag: str, width: int) -> tuple[Ints, Reals]:
    """The atoms and rows of a later addition to the format, which counts atoms from 1."""
    rows = file.numbers(flag, int(file.numbers(count_flag)[:1].sum()) * (width + 1)).reshape(-1, width + 1)
    return indices(np.abs(rows[:, :-1]) - 1, file.atoms, f"an atom of {flag}"), rows


def _by_type(file: Prmtop, rows: Reals, flag: str, types: int) -> Reals:
    values = file.numbers(flag, types)
    return values[indices(rows[:, -1] - 1, len(values), f"an index into {flag}")]


def _last(file: Prmtop, flag: str) -> int:
    return int(file.numbers(flag)[-1:].sum())


def _bonds(file: Prmtop, term: str, atoms: Ints, rows: Reals, prefix: str, types: int) -> Bonded:
    length, k = (_by_type(file, rows, f"{prefix}_{name}", types) for name in ("EQUIL_VALUE", "FORCE_CONSTANT"))
    return terms("harmonic_bond", term, atoms, length * ANGSTROM, 2 * KCAL / ANGSTROM**2 * k)


def springs(file: Prmtop) -> list[Bonded]:
    bonds, angles = _rows(file, "BONDS", 2, "NBONH", "NBONA"), _rows(file, "ANGLES", 3, "NTHETH", "NTHETA")
    types = file.pointer("NUMANG")
    rest, k = (_by_type(file, angles, f"ANGLE_{name}", types) for name in ("EQUIL_VALUE", "FORCE_CONSTANT"))
    groups = [
        _bonds(file, "bond", _atoms(file, bonds), bonds, "BOND", file.pointer("NUMBND")),
        terms("harmonic_angle", "angle", _atoms(file, angles), rest, 2 * KCAL * k),
    ]
    if "CHARMM_UREY_BRADLEY" in file:
        atoms, rows = _numbered(file, "CHARMM_UREY_BRADLEY", "CHARMM_UREY_BRADLEY_COUNT", 2)
        types = _last(file, "CHARMM_UREY_BRADLEY_COUNT")
        groups.append(_bonds(file, "angle", atoms, rows, "CHARMM_UREY_BRADLEY", types))
    if "CHARMM_IMPROPERS" in file:
        atoms, rows = _numbered(file, "CHARMM_IMPROPERS", "CHARMM_NUM_IMPROPERS", 4)
        types = _last(file, "CHARMM_NUM_IMPR_TYPES")
        rest, k = (_by_type(file, rows, f"CHARMM_IMPROPER_{name}", types) for name in ("PHASE", "FORCE_CONSTANT"))
        rest = np.radians(rest) if (np.abs(rest) > 2 * np.pi).any() else rest  # Some versions of ParmEd wrote degrees.
        groups.append(terms("harmonic_improper", "improper", atoms, rest, 2 * KCAL * k))
    return groups


def dihedrals(file: Prmtop, charges: Reals, lennard_jones: Callable[[Ints], Reals]) -> tuple[list[Bonded], Ints]:
    """The torsions with their 1-4 terms, and the 1-4 pairs.

    A negative third atom means that there is no pair, and a negative fourth marks an improper.
    """
    rows, types = _rows(file, "DIHEDRALS", 4, "NPHIH", "NPHIA"), file.pointer("NPTRA")
    atoms, improper, paired = _atoms(file, rows), rows[:, 3] < 0, (rows[:, 2:4] >= 0).all(axis=1)
    phase, k, n = (
        _by_type(file, rows, f"DIHEDRAL_{name}", types) for name in ("PHASE", "FORCE_CONSTANT", "PERIODICITY")
    )
    groups = [
        terms("periodic_dihedral", term, atoms[chosen], phase[chosen], KCAL * k[chosen], np.abs(n[chosen]).round())
        for term, chosen in (("dihedral", ~improper), ("improper", improper))
    ]

    def scale(flag: str, usual: float) -> Reals:
        if flag not in file:
            return np.full(paired.sum(), 1.0 if file.chamber else 1 / usual)
        divisors = _by_type(file, rows[paired], flag, types)
        return np.where(divisors == 0, 0.0, 1 / divisors)

    pairs = atoms[paired][:, ::3]
    products = charges[pairs].prod(axis=1) * scale("SCEE_SCALE_FACTOR", 1.2)
    coefficients = lennard_jones(pairs) * scale("SCNB_SCALE_FACTOR", 2.0)[:, None]
    return [*groups, *listed_pairs(pairs, products, coefficients)], pairs


def corrections(file: Prmtop) -> Cmap | None:
    prefix = "CHARMM_CMAP" if "CHARMM_CMAP_COUNT" in file else "CMAP"
    if f"{prefix}_COUNT" not in file:
        return None
    atoms, rows = _numbered(file, f"{prefix}_INDEX", f"{prefix}_COUNT", 5)
    sizes = 1 + indices(file.numbers(f"{prefix}_RESOLUTION") - 1, 360, "a CMAP resolution")
    grids = [file.numbers(f"{prefix}_PARAMETER_{k:02}", n * n).reshape(n, n) * KCAL for k, n in enumerate(sizes, 1)]
    return cmap(atoms, indices(rows[:, -1] - 1, len(grids), "a CMAP type"), grids)
