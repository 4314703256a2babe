"""The virtual sites (extra points) of four- and five-site waters, which a prmtop gives only as bonds to the oxygen."""

from collections.abc import Sequence

import numpy as np

from mdflow.io.topology.constraints import find_group, find_waters, water_sides
from mdflow.model.arrays import Reals
from mdflow.model.system import Bonded, Sites

_TILT = np.radians(54.735)
"""The angle between a lone pair and the water's plane, which is half the tetrahedral angle."""


def water_sites(bonded: Sequence[Bonded], masses: Reals) -> tuple[tuple[Sites, ...], int]:
    """Return the virtual sites of the waters, and the number of massless atoms that they place.

    A water's only extra point lies on its bisector. Two extra points are lone pairs, above and below its plane.
    """
    if masses.all():
        return (), 0
    bonds = find_group(bonded, "harmonic_bond", "bond")
    waters = find_waters(bonds.atoms, masses)
    water_of = np.full(len(masses), -1)
    water_of[waters[:, 0]] = np.arange(len(waters))
    ends = np.concatenate([bonds.atoms, bonds.atoms[:, ::-1]])
    lengths = np.tile(bonds.parameters[:, 0], 2)
    rows = np.flatnonzero((masses[ends[:, 0]] == 0) & (water_of[ends[:, 1]] >= 0))
    rows = rows[np.unique(ends[rows, 0], return_index=True)[1]]
    points = ends[rows, 0]
    owners = water_of[ends[rows, 1]]
    distances = lengths[rows]

    o_h, _, h_h = water_sides(waters[owners], bonded).T
    height = np.sqrt(o_h**2 - h_h**2 / 4)
    atoms = np.column_stack([points, waters[owners]])
    weights = distances / (2 * height)
    counts = np.bincount(owners)[owners]
    single, double = counts == 1, counts == 2
    on_bisector = atoms[single][:, [0, 1, 2, 0, 1, 3]].reshape(-1, 3), weights[single].repeat(2)[:, None]

    above = np.isin(np.arange(len(owners)), np.unique(owners, return_index=True)[1])
    in_plane = -np.cos(_TILT) * weights
    out_of_plane = np.where(above, 1, -1) * np.sin(_TILT) * distances / (h_h * height)
    lone_pairs = atoms[double], np.column_stack([in_plane, in_plane, out_of_plane])[double]
    return (Sites("linear", *on_bisector), Sites("3out", *lone_pairs)), int((single | double).sum())
