"""What an analysis can require of a job."""

from collections.abc import Iterable
from enum import Enum, auto
from typing import TypeAlias


class Need(Enum):
    """Something that the pipeline reads or computes only if an analysis requires it."""

    IMAGES = auto()
    """The periodic images of the frames that have a box. Fitted frames are then refused."""
    BOX = auto()
    """A usable box in every frame."""
    VELOCITIES = auto()
    """`Batch.velocities`, in the frames that have any."""
    FORCE_FIELD = auto()
    """The topology's parameters, and `Batch.frames` with the virtual sites rebuilt."""
    ENERGY = auto()
    """`Batch.totals` with the energy of each term. That takes every atom, so a stripped trajectory is refused."""
    VIRIAL = auto()
    """The virial in `Batch.totals`."""
    FORCES = auto()
    """The forces in `Batch.totals`."""
    ATOM_SHARES = auto()
    """Each atom's share of the energy and of the virial, in `Batch.totals`."""


Requirements: TypeAlias = frozenset[Need | str]
"""Needs, and the names of outputs that other analyses provide."""

_IMPLIED = (
    (Need.ATOM_SHARES, Need.VIRIAL),
    (Need.VIRIAL, Need.ENERGY),
    (Need.FORCES, Need.ENERGY),
    (Need.ENERGY, Need.FORCE_FIELD),
    (Need.BOX, Need.IMAGES),
)
"""The first need of each pair brings the second. One pass in this order follows every chain."""


def combined(requirements: Iterable[Requirements]) -> Requirements:
    """Return all that several analyses require, with the needs that those imply."""
    union: set[Need | str] = set().union(*requirements)
    for need, implied in _IMPLIED:
        if need in union:
            union.add(implied)
    return frozenset(union)
