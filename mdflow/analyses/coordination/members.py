"""Turn the groups of a coordination number into the points that are counted, and spread their gradient to atoms."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from mdflow.analyses.base import AnalysisSetup
from mdflow.backends.protocol import Backend
from mdflow.model.arrays import Array, Ints, Reals
from mdflow.model.errors import InputError
from mdflow.physics.algebra import ordered_sum
from mdflow.physics.geometry.backbone import with_backbone_links
from mdflow.physics.geometry.gathering import Gatherer, Gathering, plan_gathering
from mdflow.physics.geometry.molecules import molecules_among

_MAX_SAFE_GAP = 8
"""The most bonds that a gap in a molecule may have without a warning. They span about 1 nm, half of a small box."""


class Centre(NamedTuple):
    """The plan for mending a group's molecules and bringing them together, so that their centre can be taken."""

    atoms: Ints
    """All atoms of the group's molecules that the trajectory holds, including those outside the group."""
    gathering: Gathering


class Members(NamedTuple):
    """One group of a coordination number. Each of its atoms is a point, or its centre of mass is the only one."""

    atoms: Ints
    weights: Reals
    """The weight of each atom in the point that it belongs to."""
    centre: Centre | None = None

    @property
    def points(self) -> int:
        """The number of points that are counted."""
        return 1 if self.centre else len(self.atoms)

    @property
    def is_gathered(self) -> bool:
        """Whether the point is the centre of several molecules."""
        return self.centre is not None and bool(self.centre.gathering.molecules.pieces.trees.any())


def select_members(key: str, selection: str, setup: AnalysisSetup, *, centre: bool) -> Members:
    """Select a group's atoms, and plan its centre of mass if asked. `key` names the group in messages."""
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
    if setup.system.guessed:
        first = setup.first_frame
        molecules = molecules_among(with_backbone_links(setup.system, around, first.positions[0], first.box[0]), around)
    else:
        molecules = molecules_among(setup.whole, setup.present[around])
    if molecules.longest_link > _MAX_SAFE_GAP:
        setup.warn(
            "stripped-gaps",
            f"{setup.origin}: 'input.trajectory_atoms' leaves gaps of up to {molecules.longest_link} bonds in a "
            f"molecule of '{key}', whose centre is right only while they are shorter than half the box",
        )
    return Members(atoms, masses / masses.sum(), Centre(around, plan_gathering(molecules)))


def locator(backend: Backend, groups: Sequence[Members]) -> Callable[[Array, Array], Array]:
    """Return a function from positions and boxes to the points of all groups, one group after the other."""
    xp = backend.xp

    def of_group(group: Members) -> Callable[[Array, Array], Array]:
        atoms = xp.asarray(group.centre.atoms if group.centre else group.atoms)
        if not group.centre:
            return lambda coordinates, box: xp.take(coordinates, atoms, axis=1)
        gather, weights = Gatherer(backend, group.centre.gathering), xp.asarray(group.weights[:, None])
        places = xp.asarray(np.searchsorted(group.centre.atoms, group.atoms))

        def centre(coordinates: Array, box: Array) -> Array:
            gathered = gather(xp.take(coordinates, atoms, axis=1), box)
            return ordered_sum(xp.take(gathered, places, axis=1) * weights)[:, None, :]

        return centre

    parts = [of_group(group) for group in groups]
    return lambda coordinates, box: xp.concat([part(coordinates, box) for part in parts], axis=1)


def spreader(backend: Backend, groups: Sequence[Members], stored: Ints) -> Callable[[Array], Array]:
    """Return a function from a gradient with respect to the points to one with respect to the stored atoms."""
    xp, firsts = backend.xp, (0, groups[0].points)
    columns = [
        (group.atoms, first + np.arange(len(group.atoms)) % group.points, group.weights)
        for group, first in zip(groups, firsts, strict=False)
    ]
    atoms, points, all_weights = map(np.concatenate, zip(*columns, strict=True))
    kept = np.isin(atoms, stored)
    if not kept.any():
        return lambda gradient: xp.zeros((gradient.shape[0], len(stored), 3))
    targets, sources, weights = map(
        xp.asarray, (np.searchsorted(stored, atoms[kept]), points[kept], all_weights[kept, None])
    )
    return lambda gradient: backend.sum_by(xp.take(gradient, sources, axis=1) * weights, targets, len(stored))
