"""The passes over pairs as the GPU runs them: Coulomb and Lennard-Jones become one where they have the same atoms."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mdflow.backends.cuda.launch import struct
from mdflow.backends.cuda.potentials import Form, form_of
from mdflow.model.arrays import Ints
from mdflow.model.exclusions import rows_of, tabulate
from mdflow.model.system import Exclusions
from mdflow.model.terms import Coulomb, LennardJones, Pairs

_MAX_UNCHARGED = 0.1
"""For each charged atom. Four-site water has a third: one pass would take 16 pairs where two take 10."""


class Pass(NamedTuple):
    pairs: Pairs
    form: Form
    second_term: str | None = None


def passes_for(passes: Sequence[Pairs], real: type[np.floating], *, by_group: bool) -> list[Pass]:
    match passes:
        case [Pairs(potential=Coulomb(), split=0) as first, Pairs(potential=LennardJones(), split=0) as second] if (
            not by_group
        ):
            uncharged = np.setdiff1d(second.atoms, first.atoms, assume_unique=True)
            if first.cutoff == second.cutoff and len(uncharged) <= _MAX_UNCHARGED * len(first.atoms):
                return [_joint(first, second, np.sort(np.concatenate([first.atoms, uncharged])), real)]
    return [Pass(pairs, form_of(pairs.potential, pairs.cutoff, real)) for pairs in passes]


def _joint(coulomb: Pairs, dispersive: Pairs, atoms: Ints, real: type[np.floating]) -> Pass:
    """A pair that is in neither pass has neither term, so it does not matter whether it is excluded."""
    assert isinstance(coulomb.potential, Coulomb)
    assert isinstance(dispersive.potential, LennardJones)
    places = [np.searchsorted(atoms, pairs.atoms) for pairs in (coulomb, dispersive)]
    charges, types = np.zeros(len(atoms)), np.zeros(len(atoms), np.int32)
    charges[places[0]], types[places[1]] = coulomb.potential.charges, dispersive.potential.types + 1
    padded = replace(dispersive.potential, table=np.pad(dispersive.potential.table, [(1, 0), (1, 0), (0, 0)]))
    first, second = (form_of(potential, coulomb.cutoff, real) for potential in (coulomb.potential, padded))
    uncharged = len(atoms) > len(coulomb.atoms)
    name, fields = f"Joint<{first.name}, {second.name}, {int(uncharged)}>", struct(first.fields, second.fields)
    exclusions = coulomb.exclusions
    if not np.array_equal(atoms, coulomb.atoms):
        exclusions = _merged([exclusions, dispersive.exclusions], places, len(atoms))
    form = Form(name, fields, first.tables + second.tables, charges, types)
    return Pass(replace(coulomb, atoms=atoms, exclusions=exclusions), form, dispersive.term)


def _merged(tables: Sequence[Exclusions], places: Sequence[Ints], atoms: int) -> Exclusions:
    """`places` renumber each table's atoms."""
    entries = [
        place[np.stack([rows_of(np, table.offsets), table.indices])]
        for table, place in zip(tables, places, strict=True)
    ]
    rows, partners = np.hstack(entries)
    return tabulate(np, rows, partners, atoms)
