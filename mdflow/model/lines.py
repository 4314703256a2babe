"""The records with which a back end divides virials among slabs, along the lines on which their forces act.

A line from a to b has the *arm* `d = x_b - x_a`. With the force `f` on b, its tensor is the symmetric part of `d f^T`.
Each slab receives that tensor times the fraction of the line that lies in it, periodically.
"""

from typing import NamedTuple

from mdflow.model.arrays import Array

UPPER_ENTRIES = ((0, 1, 2), (1, 3, 4), (2, 4, 5))
"""The place of each entry of a symmetric tensor among its six components xx, xy, xz, yy, yz and zz."""
MIN_RISE = 1e-3
"""The extent along the slabs' normal, as a fraction of the cutoff, below which a pair's line is *level*.

A pair pass gives each line a density, which is its tensor over that extent, and sums the densities that begin and end
at each atom. A level line would swamp those sums, so it goes straight to its slabs.
"""
MIN_SINE = 5e-4
"""The sine below which an angle is straight or a dihedral is planar, so that central forces cannot make its forces."""


class SlabPlaces(NamedTuple):
    """The places of a batch's atoms among `slabs` equal slabs of the cell."""

    coordinates: Array
    """Each atom's distance from the first slab's lower face, in slabs and below `slabs`: (frame, atom), in float64."""
    gradients: Array
    """The gradient of that coordinate, which is normal to the slabs: (frame, xyz), in 1/nm."""
    slabs: int


class Lines(NamedTuple):
    """Lines that start at atoms, with the forces on their other ends."""

    starts: Array
    """The atom at which each line starts, with shape (line,)."""
    arms: Array
    """The vector from start to end, in float64, with shape (frame, line, xyz)."""
    forces: Array
    """The force on the end, in float64, with shape (frame, line, xyz)."""
    ends: Array = None
    """The atom at which each line ends, if the virial belongs to two atoms equally. If None, it is the start's own."""
