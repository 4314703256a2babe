"""The virtual sites of four- and five-site waters, which a prmtop gives only as bonds to the oxygen."""

from collections.abc import Sequence

import numpy as np

from mdflow.io.topology.constraints import find_waters, group_of, water_sides
from mdflow.model.arrays import Reals
from mdflow.model.system import Bonded, Sites

_TILT = np.radians(54.735)
"""Of a lone pair from the water's plane: half the tetrahedral angle."""


def water_sites(bonded: Sequence[Bonded], masses: Reals) -> tuple[tuple[Sites, ...], int]:
    """The sites, and how many there are."""
    if masses.all():
        return (), 0
    bonds = group_of(bonded, "harmonic_bond", "bond")
    waters, water_of = find_waters(bonds.atoms, masses), np.full(len(masses), -1)
    water_of[waters[:, 0]] = np.arange(len(waters))
    ends, lengths = np.concatenate([bonds.atoms, bonds.atoms[:, ::-1]]), np.tile(bonds.parameters[:, 0], 2)
    rows = np.flatnonzero((masses[ends[:, 0]] == 0) & (water_of[ends[:, 1]] >= 0))
    rows = rows[np.unique(ends[rows, 0], return_index=True)[1]]
    points, owners, distances = ends[rows, 0], water_of[ends[rows, 1]], lengths[rows]

    arm, _, across = water_sides(waters[owners], bonded).T
    height = np.sqrt(arm**2 - across**2 / 4)
    atoms, weights = np.column_stack([points, waters[owners]]), distances / (2 * height)
    counts = np.bincount(owners)[owners]
    single, double = counts == 1, counts == 2
    on_bisector = atoms[single][:, [0, 1, 2, 0, 1, 3]].reshape(-1, 3), weights[single].repeat(2)[:, None]

    above = np.isin(np.arange(len(owners)), np.unique(owners, return_index=True)[1])
    behind, out = -np.cos(_TILT) * weights, np.where(above, 1, -1) * np.sin(_TILT) * distances / (across * height)
    lone_pairs = atoms[double], np.column_stack([behind, behind, out])[double]
    return (Sites("linear", *on_bisector), Sites("3out", *lone_pairs)), int((single | double).sum())
