"""The passes over pairs as the GPU runs them: Coulomb and Lennard-Jones become one where they have the same atoms."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mdflow.backends.cuda.launch import struct
from mdflow.backends.cuda.potentials import KernelPotential, kernel_potential
from mdflow.model.arrays import Ints
from mdflow.model.exclusions import csr_rows, tabulate_exclusions
from mdflow.model.system import Exclusions
from mdflow.model.terms import Coulomb, LennardJones, Pairs

_MAX_UNCHARGED = 0.1
"""The most uncharged atoms for each charged one at which two passes are joined.

Four-site water has a third: one pass would take 16 pairs where two take 10.
"""


class Pass(NamedTuple):
    """One pass of the pair kernel: its atoms and exclusions, and its potential."""

    pairs: Pairs
    potential: KernelPotential
    second_term: str | None = None
    """The term of the Lennard-Jones energy in a joint pass, whose `pairs.term` is Coulomb's."""


def passes_for(passes: Sequence[Pairs], real: type[np.floating], *, by_group: bool) -> list[Pass]:
    """Return the GPU's passes, with Coulomb and Lennard-Jones joined if their cutoffs and most of their atoms agree."""
    match passes:
        case [Pairs(potential=Coulomb(), split=0) as first, Pairs(potential=LennardJones(), split=0) as second] if (
            not by_group
        ):
            uncharged = np.setdiff1d(second.atoms, first.atoms, assume_unique=True)
            if first.cutoff == second.cutoff and len(uncharged) <= _MAX_UNCHARGED * len(first.atoms):
                return [_join_passes(first, second, np.sort(np.concatenate([first.atoms, uncharged])), real)]
    return [Pass(pairs, kernel_potential(pairs.potential, pairs.cutoff, real)) for pairs in passes]


def _join_passes(coulomb: Pairs, lennard_jones: Pairs, atoms: Ints, real: type[np.floating]) -> Pass:
    """Return one pass over `atoms` with both potentials.

    A pair that is in neither pass has neither term, so it does not matter whether it is excluded.
    """
    assert isinstance(coulomb.potential, Coulomb)
    assert isinstance(lennard_jones.potential, LennardJones)
    places = [np.searchsorted(atoms, pairs.atoms) for pairs in (coulomb, lennard_jones)]
    charges, types = np.zeros(len(atoms)), np.zeros(len(atoms), np.int32)
    charges[places[0]], types[places[1]] = coulomb.potential.charges, lennard_jones.potential.types + 1
    padded = replace(lennard_jones.potential, table=np.pad(lennard_jones.potential.table, [(1, 0), (1, 0), (0, 0)]))
    first, second = (kernel_potential(potential, coulomb.cutoff, real) for potential in (coulomb.potential, padded))
    uncharged = len(atoms) > len(coulomb.atoms)
    name = f"Joint<{first.name}, {second.name}, {int(uncharged)}>"
    fields = struct(first.fields, second.fields)
    exclusions = coulomb.exclusions
    if not np.array_equal(atoms, coulomb.atoms):
        exclusions = _merge_exclusions([exclusions, lennard_jones.exclusions], places, len(atoms))
    joint = KernelPotential(name, fields, first.tables + second.tables, charges, types)
    return Pass(replace(coulomb, atoms=atoms, exclusions=exclusions), joint, lennard_jones.term)


def _merge_exclusions(tables: Sequence[Exclusions], places: Sequence[Ints], atoms: int) -> Exclusions:
    """Return the union of tables of exclusions. `places` gives the new index of each table's atoms."""
    entries = [
        place[np.stack([csr_rows(np, table.offsets), table.indices])]
        for table, place in zip(tables, places, strict=True)
    ]
    rows, partners = np.hstack(entries)
    return tabulate_exclusions(np, rows, partners, atoms)
