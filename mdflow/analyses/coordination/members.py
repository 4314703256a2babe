"""The groups of a coordination number: from atoms to the points that are counted, and from their gradient back."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from mdflow.analyses.base import AnalysisSetup
from mdflow.backends.protocol import Backend
from mdflow.model.arrays import Array, Ints, Reals
from mdflow.model.errors import InputError
from mdflow.physics.algebra import ordered_sum
from mdflow.physics.geometry.gathering import Gatherer, Gathering, plan_gathering
from mdflow.physics.geometry.molecules import molecules_among

_SURE_BONDS = 8
"""So many span about 1 nm at most, and hardly any box is less than twice that."""


class Centre(NamedTuple):
    """What it takes to mend a group's molecules and bring them together."""

    atoms: Ints
    """All those of the molecules that the trajectory holds."""
    gathering: Gathering


class Members(NamedTuple):
    atoms: Ints
    shares: Reals
    """Of each atom in its point."""
    centre: Centre | None = None

    @property
    def points(self) -> int:
        return 1 if self.centre else len(self.atoms)

    @property
    def is_gathered(self) -> bool:
        """Whether it is the centre of several molecules."""
        return self.centre is not None and bool(self.centre.gathering.molecules.pieces.trees.any())


def select_members(key: str, selection: str, setup: AnalysisSetup, *, centre: bool) -> Members:
    atoms, known = setup.select(key, selection), setup.system.atoms
    if not centre:
        return Members(atoms, np.ones(len(atoms)))
    masses = known.masses[atoms]
    if not masses.sum() > 0:
        raise InputError(
            f"{setup.origin}: '{key}': the selection {selection!r} has no mass in {setup.topology.name}, "
            "so it has no centre of mass"
        )
    around = np.flatnonzero(np.isin(known.molecules, known.molecules[atoms]))
    molecules = molecules_among(setup.whole, setup.present[around])
    if molecules.longest_link > _SURE_BONDS:
        setup.warn(
            "stripped-gaps",
            f"{setup.origin}: 'input.trajectory_atoms' leaves gaps of up to {molecules.longest_link} bonds in a "
            f"molecule of '{key}', whose centre is right only while they are shorter than half the box",
        )
    return Members(atoms, masses / masses.sum(), Centre(around, plan_gathering(molecules)))


def locator(backend: Backend, groups: Sequence[Members]) -> Callable[[Array, Array], Array]:
    """From coordinates and boxes to the groups' points, end to end."""
    xp = backend.xp

    def of_group(group: Members) -> Callable[[Array, Array], Array]:
        atoms = xp.asarray(group.centre.atoms if group.centre else group.atoms)
        if not group.centre:
            return lambda coordinates, box: xp.take(coordinates, atoms, axis=1)
        gather, shares = Gatherer(backend, group.centre.gathering), xp.asarray(group.shares[:, None])
        places = xp.asarray(np.searchsorted(group.centre.atoms, group.atoms))

        def centre(coordinates: Array, box: Array) -> Array:
            gathered = gather(xp.take(coordinates, atoms, axis=1), box)
            return ordered_sum(xp.take(gathered, places, axis=1) * shares)[:, None, :]

        return centre

    parts = [of_group(group) for group in groups]
    return lambda coordinates, box: xp.concat([part(coordinates, box) for part in parts], axis=1)


def spreader(backend: Backend, groups: Sequence[Members], stored: Ints) -> Callable[[Array], Array]:
    """From a gradient with respect to the points to one with respect to the stored atoms."""
    xp, firsts = backend.xp, (0, groups[0].points)
    columns = [
        (group.atoms, first + np.arange(len(group.atoms)) % group.points, group.shares)
        for group, first in zip(groups, firsts, strict=False)
    ]
    atoms, points, shares = map(np.concatenate, zip(*columns, strict=True))
    kept = np.isin(atoms, stored)
    if not kept.any():
        return lambda gradient: xp.zeros((gradient.shape[0], len(stored), 3))
    targets, sources, weights = map(
        xp.asarray, (np.searchsorted(stored, atoms[kept]), points[kept], shares[kept, None])
    )
    return lambda gradient: backend.sum_by(xp.take(gradient, sources, axis=1) * weights, targets, len(stored))
