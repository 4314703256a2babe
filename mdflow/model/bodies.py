"""The record with which a back end finds the centres of small bodies, which are sets of atoms that constraints join."""

from typing import NamedTuple

from mdflow.model.arrays import Ints, Reals


class SmallBodies(NamedTuple):
    """Bodies of a few atoms each. An atom's *arm* is the vector from the atom to the centre of its body.

    A body is made whole by following the links from each atom to its parent, up to the body's root.
    """

    starts: Ints
    """The index in `members` at which each body begins, and at which the last one ends."""
    members: Ints
    """The atoms, body by body."""
    parents: Ints
    """The parent of each atom of the system. A root is its own parent."""
    shares: Reals
    """The weight of each atom of the system in its body's centre, with shape (atom, xyz). A body's add up to 1."""
