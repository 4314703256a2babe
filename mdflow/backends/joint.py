"""The choice of whether Coulomb and Lennard-Jones share one pass over pairs, which then finds each pair only once."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mdflow.model.exclusions import csr_rows, tabulate_exclusions
from mdflow.model.terms import Coulomb, LennardJones, Pairs

_MAX_UNCHARGED = 0.1
"""The most uncharged atoms for each charged one at which two passes are joined.

Four-site water has a third: one pass would take 16 pairs where two take 10.
"""


def joined(passes: Sequence[Pairs]) -> list[tuple[Pairs, ...]]:
    """Return each pass alone or, if their cutoffs and most of their atoms agree, Coulomb with Lennard-Jones.

    Joined passes have the same atoms and exclusions. Type 0 is that of the atoms without Lennard-Jones.
    """
    match passes:
        case [Pairs(potential=Coulomb(), split=0) as first, Pairs(potential=LennardJones(), split=0) as second]:
            uncharged = np.setdiff1d(second.atoms, first.atoms, assume_unique=True)
            if first.cutoff == second.cutoff and len(uncharged) <= _MAX_UNCHARGED * len(first.atoms):
                return [_on_the_same_atoms(first, second)]
    return [(pairs,) for pairs in passes]


def _on_the_same_atoms(coulomb: Pairs, lennard_jones: Pairs) -> tuple[Pairs, Pairs]:
    """Extend both passes to the atoms of either. A pair that is in neither has neither term, excluded or not."""
    assert isinstance(coulomb.potential, Coulomb)
    assert isinstance(lennard_jones.potential, LennardJones)
    is_member = np.bincount(np.concatenate([coulomb.atoms, lennard_jones.atoms])) > 0
    atoms, exclusions = np.flatnonzero(is_member).astype(coulomb.atoms.dtype), coulomb.exclusions
    place_of_atom = np.cumsum(is_member) - 1
    places = [place_of_atom[pairs.atoms] for pairs in (coulomb, lennard_jones)]
    if not np.array_equal(atoms, coulomb.atoms):
        tables = zip((exclusions, lennard_jones.exclusions), places, strict=True)
        rows, partners = np.hstack([place[np.stack([csr_rows(np, old.offsets), old.indices])] for old, place in tables])
        exclusions = tabulate_exclusions(np, rows, partners, len(atoms))
    charges, types = np.zeros(len(atoms)), np.zeros(len(atoms), np.int32)
    charges[places[0]], types[places[1]] = coulomb.potential.charges, lennard_jones.potential.types + 1
    table = np.pad(lennard_jones.potential.table, [(1, 0), (1, 0), (0, 0)])
    first, second = (
        replace(coulomb.potential, charges=charges),
        replace(lennard_jones.potential, types=types, table=table),
    )
    return (
        replace(coulomb, atoms=atoms, exclusions=exclusions, potential=first),
        replace(lennard_jones, atoms=atoms, exclusions=exclusions, potential=second),
    )
