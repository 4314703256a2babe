"""Give a PSF's terms their parameters. CHARMM's springs are `k (..)^2`, in kcal/mol, angstroms and degrees."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from mdflow.io.topology.assembly import (
    cmap,
    coefficients,
    distinct_rows,
    excluding,
    listed_pairs,
    terms,
    unstated,
)
from mdflow.io.topology.charmm.lone_pairs import lone_pair_sites
from mdflow.io.topology.charmm.matching import find, pair_fixes
from mdflow.io.topology.charmm.numbering import named_types
from mdflow.io.topology.charmm.options import settle_options
from mdflow.io.topology.charmm.parameters import Parameters
from mdflow.io.topology.charmm.psf import Psf
from mdflow.io.topology.limits import check_types
from mdflow.io.units import ANGSTROM, KCAL
from mdflow.model.arrays import Ints, Reals
from mdflow.model.errors import InputError
from mdflow.model.system import Bonded, ForceField

_USUAL_CUTOFF = 1.2
_SPRING = 2 * KCAL / ANGSTROM**2
_MAX_NAMED = 12


def force_field(psf: Psf, parameters: Parameters, coulomb14_scale: float | None) -> ForceField:
    options = settle_options(parameters, coulomb14_scale, named_exclusions=len(psf.excluded()) > 0)
    names, types = named_types(psf, parameters)
    check_types(len(names))
    sites, hosts = lone_pair_sites(psf.lone_pairs, psf.masses)
    bonds = psf.bonds[(hosts[psf.bonds] == psf.bonds).all(axis=1)]
    lists = {
        "nonbonded": np.arange(psf.atoms)[:, None],
        "bond": bonds,
        "angle": psf.terms("NTHETA", 3),
        "dihedral": psf.terms("NPHI", 4),
        "improper": psf.terms("NIMPHI", 4),
        "cmap": _cross_terms(psf, parameters, names),
    }
    found = _look_up(parameters, names, {section: types[atoms] for section, atoms in lists.items()})

    k, length = _padded(*found["bond"], 2)
    bonded = [terms("harmonic_bond", "bond", bonds, length * ANGSTROM, _SPRING * k)]
    k, angle, k13, length = _padded(*found["angle"], 4)
    bonded.append(terms("harmonic_angle", "angle", lists["angle"], np.radians(angle), 2 * KCAL * k))
    bonded.append(terms("harmonic_bond", "angle", lists["angle"][:, ::2], length * ANGSTROM, _SPRING * k13))
    for term in ("dihedral", "improper"):
        bonded += _torsions(term, lists[term], *found[term])
    excluded, pairs = _neighbours(bonds, hosts, psf.excluded())
    table, one_four = _lj_tables(found["nonbonded"][0], names, parameters, options.geometric)
    products = options.coulomb14_scale / options.epsilon_r * psf.charges[pairs].prod(axis=1)
    grids = [KCAL * np.reshape(values, (math.isqrt(len(values)), -1)) for values in found["cmap"][0]]
    return ForceField(
        charges=psf.charges,
        lj_types=types.astype(np.int32),
        lj_table=table,
        exclusions=excluding(np.concatenate([excluded, pairs]), psf.atoms),
        nonbonded=replace(unstated(_USUAL_CUTOFF), epsilon_r=options.epsilon_r, modifier_varies=True),
        bonded=(*bonded, *listed_pairs(pairs, products, one_four[*types[pairs].T])),
        cmap=cmap(lists["cmap"][:, [0, 1, 2, 3, 7]], found["cmap"][1], grids),
        sites=sites,
    )


def _cross_terms(psf: Psf, parameters: Parameters, names: list[str]) -> Ints:
    # They come last, so a file that was cut short would seem to have none.
    expected = "CMAP" in psf.flags and any(set(key) <= set(names) for key in parameters.tables["cmap"])
    atoms = psf.terms("NCRTERM", 8) if "NCRTERM" in psf or expected else np.empty((0, 8), np.int32)
    if (atoms[:, 1:4] != atoms[:, 4:7]).any():
        raise InputError("uses CMAP over dihedrals that do not adjoin, which mdflow does not evaluate")
    return atoms


def _look_up(parameters: Parameters, names: list[str], lists: dict[str, Ints]) -> dict[str, tuple[list[Any], Ints]]:
    """For each section, the entries for its distinct rows of types, and which of them each term takes."""
    found, missing = dict[str, tuple[list[Any], Ints]](), dict[str, None]()
    for section, types in lists.items():
        distinct, which = distinct_rows(types)
        keys = [tuple(names[number] for number in row) for row in distinct.tolist()]
        entries = [find(parameters, section, key) for key in keys]
        lacking = (min(key, key[::-1]) for key, entry in zip(keys, entries, strict=True) if entry is None)
        missing |= dict.fromkeys(f"{section} {' '.join(key)}" for key in lacking)
        several_lines = section in ("dihedral", "improper")
        found[section] = [entry if several_lines else entry[0] for entry in entries if entry], which
    if missing:
        listed = "; ".join(list(missing)[:_MAX_NAMED])
        more = f"; and {len(missing) - _MAX_NAMED:,} more" if len(missing) > _MAX_NAMED else ""
        files = ", ".join(path.name for path in parameters.files)
        raise InputError(f"needs parameters that are not in {files}, for these atom types: {listed}{more}")
    return found


def _padded(entries: list[list[float]], which: Ints, width: int) -> Reals:
    """(parameter, term)"""
    return np.array([entry + [0.0] * (width - len(entry)) for entry in entries]).reshape(-1, width)[which].T


def _torsions(term: str, atoms: Ints, entries: list[list[list[float]]], which: Ints) -> Iterator[Bonded]:
    """A term takes every line of its entry. Multiplicity 0 makes a line harmonic, in either section."""
    counts = np.array([len(entry) for entry in entries], int)
    rows, places = np.nonzero(np.arange(counts.max(initial=0)) < counts[which, None])
    lines = [line for entry in entries for line in entry]
    k, n, phase = _padded(lines, (np.cumsum(counts) - counts)[which[rows]] + places, 3)
    atoms, k, phase, harmonic = atoms[rows], KCAL * k, np.radians(phase), n == 0
    yield terms("harmonic_improper", term, atoms[harmonic], phase[harmonic], 2 * k[harmonic])
    yield terms("periodic_dihedral", term, atoms[~harmonic], phase[~harmonic], k[~harmonic], n[~harmonic])


def _neighbours(bonds: Ints, hosts: Ints, named: Ints) -> tuple[Ints, Ints]:
    """The pairs that are excluded, as a lone pair is wherever its host is; and the 1-4 pairs that are not."""
    from scipy.sparse import csr_array, triu  # Slow to import, and most jobs do without it.

    def graph(*pairs: Ints) -> Any:
        return csr_array((np.ones(sum(map(len, pairs)), bool), np.concatenate(pairs).T), (len(hosts),) * 2)

    atoms = np.arange(len(hosts))
    step, hosted = graph(bonds, bonds[:, ::-1], np.column_stack([atoms, atoms])), graph(np.column_stack([atoms, hosts]))
    excluded = hosted @ step @ step @ hosted.T + graph(named, named[:, ::-1])
    near, one_four = (np.column_stack(triu(part, 1).nonzero()) for part in (excluded, step @ step @ step > excluded))
    return near, one_four


def _lj_tables(
    entries: list[list[float]], names: list[str], parameters: Parameters, geometric: bool
) -> tuple[Reals, Reals]:
    """For all pairs and for 1-4 pairs, whose own numbers may end a line. A type has half of Rmin, and NBFIX all."""
    tables, places = [], {name: place for place, name in enumerate(names)}
    fixes = pair_fixes(parameters, names)
    for own, fixed in ((slice(1, 3), slice(2)), (slice(-2, None), slice(-2, None))):
        depths, radii = np.abs([entry[own] for entry in entries]).T
        epsilon = np.sqrt(np.outer(depths, depths))
        rmin = 2 * np.sqrt(np.outer(radii, radii)) if geometric else np.add.outer(radii, radii)
        for (first, second), numbers in fixes.items():
            pair = [places[first], places[second]]
            epsilon[pair, pair[::-1]], rmin[pair, pair[::-1]] = np.abs(numbers[fixed])
        tables.append(coefficients(KCAL * epsilon, ANGSTROM * rmin / 2 ** (1 / 6)))
    return tables[0], tables[1]
