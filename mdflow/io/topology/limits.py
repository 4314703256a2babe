"""Limits on the size of a topology and of its numbers. Readers check a count as soon as they meet it."""

import numpy as np
from numpy.typing import ArrayLike

from mdflow.model.errors import InputError

MAX_ATOMS = 100_000_000
"""The largest number of atoms. Kernels index a frame's atoms, their cells and their exclusions in 32 bits."""
MAX_TYPES = 2048
"""The largest number of Lennard-Jones types, whose table of pair coefficients is dense."""


class UnsupportedForceField(InputError):
    """The error for a sound force field that mdflow cannot hold. A job that needs no force field goes on without it."""


def fits_float32(values: ArrayLike) -> bool:
    """Return whether all values are within the range of float32, so that their products are finite in float64."""
    return bool((np.abs(values) <= np.finfo(np.float32).max).all())


def check_atom_count(count: int) -> None:
    """Raise `InputError` if there are more than `MAX_ATOMS` atoms."""
    if count > MAX_ATOMS:
        raise InputError(f"counts {count:,} atoms, and mdflow takes at most {MAX_ATOMS:,}")


def check_type_count(count: int) -> None:
    """Raise `InputError` if there are more than `MAX_TYPES` Lennard-Jones types."""
    if count > MAX_TYPES:
        raise UnsupportedForceField(f"has {count:,} Lennard-Jones types, and mdflow takes at most {MAX_TYPES:,}")
