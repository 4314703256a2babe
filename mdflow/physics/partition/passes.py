"""Restricting a pair pass (`Pairs`) to some of its atoms, on the host or on a device."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from mdflow.model.arrays import Array
from mdflow.model.exclusions import csr_rows, localize, tabulate_exclusions
from mdflow.model.system import Exclusions
from mdflow.model.terms import Coulomb, LennardJones, Pairs, ShiftedCoulomb


def _map_atom_arrays(pairs: Pairs, change: Callable[[Array], Array], exclusions: Exclusions) -> Pairs:
    """Return the pass with `change` applied to each of its per-atom arrays, and with the given exclusions."""
    potential = pairs.potential
    if isinstance(potential, Coulomb | ShiftedCoulomb):
        potential = replace(potential, charges=change(potential.charges))
    elif isinstance(potential, LennardJones):
        potential = replace(potential, types=change(potential.types))
    return replace(pairs, atoms=change(pairs.atoms), exclusions=exclusions, potential=potential)


def pairs_on_device(xp: Any, pairs: Pairs) -> Pairs:
    """Return the pass with its per-atom arrays and its exclusions on the device."""
    return _map_atom_arrays(pairs, xp.asarray, Exclusions(*map(xp.asarray, vars(pairs.exclusions).values())))


def pairs_among(xp: Any, pairs: Pairs, members: Array) -> Pairs:
    """Return the pass over all pairs of `members`, which are positions in `pairs.atoms`."""
    exclusions = localize(xp, pairs.exclusions, members)
    return replace(_map_atom_arrays(pairs, lambda array: xp.take(array, members), exclusions), split=0)


def pairs_across(xp: Any, pairs: Pairs, split: int) -> Pairs:
    """Return the pass over only the pairs between its first `split` atoms and the others.

    Exclusions within a side are dropped, so that an atom's remaining partners lie close in index.
    """
    rows, partners = csr_rows(xp, pairs.exclusions.offsets), pairs.exclusions.indices
    kept = (rows < split) != (partners < split)
    return replace(
        pairs, exclusions=tabulate_exclusions(xp, rows[kept], partners[kept], pairs.atoms.shape[0]), split=split
    )
