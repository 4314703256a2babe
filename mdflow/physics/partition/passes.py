"""Restricting a pair pass (`Pairs`) to some of its atoms."""

from dataclasses import replace

import numpy as np

from mdflow.model.arrays import Ints
from mdflow.model.exclusions import csr_rows, localize, tabulate_exclusions
from mdflow.model.terms import Coulomb, LennardJones, Pairs, ShiftedCoulomb


def pairs_among(pairs: Pairs, members: Ints) -> Pairs:
    """Return the pass over all pairs of `members`, which are positions in `pairs.atoms`."""
    potential = pairs.potential
    if isinstance(potential, Coulomb | ShiftedCoulomb):
        potential = replace(potential, charges=potential.charges[members])
    elif isinstance(potential, LennardJones):
        potential = replace(potential, types=potential.types[members])
    exclusions = localize(np, pairs.exclusions, members)
    return replace(pairs, atoms=pairs.atoms[members], exclusions=exclusions, potential=potential, split=0)


def pairs_across(pairs: Pairs, split: int) -> Pairs:
    """Return the pass over only the pairs between its first `split` atoms and the others.

    Exclusions within a side are dropped, so that an atom's remaining partners lie close in index.
    """
    rows, partners = csr_rows(np, pairs.exclusions.offsets), pairs.exclusions.indices
    kept = (rows < split) != (partners < split)
    return replace(pairs, exclusions=tabulate_exclusions(np, rows[kept], partners[kept], len(pairs.atoms)), split=split)
