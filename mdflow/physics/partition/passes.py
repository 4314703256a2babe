"""Cut a pass over pairs down to some of its atoms, on the host or on a device."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from mdflow.model.arrays import Array
from mdflow.model.exclusions import localize, rows_of, tabulate
from mdflow.model.system import Exclusions
from mdflow.model.terms import Coulomb, LennardJones, Pairs, ShiftedCoulomb


def _with_columns(pairs: Pairs, change: Callable[[Array], Array], exclusions: Exclusions) -> Pairs:
    """Columns are the arrays that have an entry for each atom."""
    potential = pairs.potential
    if isinstance(potential, Coulomb | ShiftedCoulomb):
        potential = replace(potential, charges=change(potential.charges))
    elif isinstance(potential, LennardJones):
        potential = replace(potential, types=change(potential.types))
    return replace(pairs, atoms=change(pairs.atoms), exclusions=exclusions, potential=potential)


def resident(xp: Any, pairs: Pairs) -> Pairs:
    """With all that grows with the atoms on the device."""
    return _with_columns(pairs, xp.asarray, Exclusions(*map(xp.asarray, vars(pairs.exclusions).values())))


def among(xp: Any, pairs: Pairs, members: Array) -> Pairs:
    """All pairs of these members."""
    exclusions = localize(xp, pairs.exclusions, members)
    return replace(_with_columns(pairs, lambda column: xp.take(column, members), exclusions), split=0)


def across(xp: Any, pairs: Pairs, split: int) -> Pairs:
    """Only the pairs of the first `split` members with the others.

    Exclusions within a side are dropped, so that an atom's remaining partners lie close in index.
    """
    rows, partners = rows_of(xp, pairs.exclusions.offsets), pairs.exclusions.indices
    kept = (rows < split) != (partners < split)
    return replace(pairs, exclusions=tabulate(xp, rows[kept], partners[kept], pairs.atoms.shape[0]), split=split)
