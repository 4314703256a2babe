"""What no simulation gives: absurd energies, and bonds far from their lengths."""

from typing import NamedTuple

import numpy as np

from mdflow.model.arrays import Ints, Reals
from mdflow.model.system import System
from mdflow.physics.constraints import all_lengths, all_pairs

LIKELY_CAUSES = (
    "was the trajectory fitted, which rotates the atoms but not the box, or are its atoms in another order than the "
    "topology's?"
)
ABSURD = f"has an absurd energy: {LIKELY_CAUSES}"
MOST_POTENTIAL, MOST_REPULSION = 100.0, 1000.0
"""In kJ/mol for each atom. Water has -15, and a bead-spring melt 20. Lennard-Jones alone is high in ionic solids."""
_MOST_SPRING_ENERGY = 1000.0
_MOST_STRETCH = 0.25


class Links(NamedTuple):
    atoms: Ints
    lengths: Reals
    slack: Reals
    """How far each can be from its length."""


def links_of(system: System) -> Links:
    """Constraints and bonds, but none to a virtual site, whose place in the file is not used."""
    atoms, lengths = [all_pairs(system.constraints)], [all_lengths(system.constraints)]
    stiffness = [np.full(len(atoms[0]), np.inf)]
    with np.errstate(all="ignore"):
        for group in system.force_field.bonded if system.force_field else ():
            if group.form in ("harmonic_bond", "quartic_bond") and group.term == "bond":
                (rest, k), quartic = group.parameters.T, group.form == "quartic_bond"
                atoms.append(group.atoms)
                lengths.append(np.sqrt(rest) if quartic else rest)
                stiffness.append(2 * k * rest if quartic else k)
        pairs, rests = np.concatenate(atoms), np.concatenate(lengths)
        slack = np.maximum(_MOST_STRETCH * rests, np.sqrt(2 * _MOST_SPRING_ENERGY / np.concatenate(stiffness)))
    kept = (system.atoms.masses[pairs] > 0).all(axis=1) & (slack > 0)
    return Links(pairs[kept], rests[kept], slack[kept])


@np.errstate(all="ignore")
def most_strained(links: Links, positions: Reals, box: Reals, rounding: float) -> tuple[Ints, float, float] | None:
    """The atoms, distance and length of the worst link that is beyond its slack."""
    first, second = (positions.take(ends, axis=0).T for ends in links.atoms.T)
    vectors, slack = np.subtract(first, second, dtype=float, order="C"), links.slack + 2 * rounding
    if box.diagonal().all():
        for axis in (2, 1, 0):
            (crossing,) = np.nonzero(shifts := np.round(vectors[axis] / box[axis, axis]))
            vectors[:, crossing] -= shifts[crossing] * box[axis, :, None]
        # That finds the nearest image only up to half the least height.
        slack = np.where(2 * (links.lengths + slack) < box.diagonal().min(), slack, np.inf)
    distances = np.sqrt(np.einsum("ij,ij->j", vectors, vectors))
    worst = (strain := np.abs(distances - links.lengths) / slack).argmax()
    return (links.atoms[worst], distances[worst], links.lengths[worst]) if strain[worst] > 1 else None
