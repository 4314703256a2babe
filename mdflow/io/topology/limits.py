"""How large a topology may be. Readers check a count as soon as they meet it."""

import numpy as np
from numpy.typing import ArrayLike

from mdflow.model.errors import InputError

MAX_ATOMS = 100_000_000
"""Kernels number a frame's atoms, their cells and their exclusions in 32 bits."""
MAX_TYPES = 2048
"""Of Lennard-Jones parameters, whose table is dense."""


def in_range(values: ArrayLike) -> bool:
    """Whether float32 can hold them all, so that their products are finite in float64."""
    return bool((np.abs(values) <= np.finfo(np.float32).max).all())


def check_atoms(count: int) -> None:
    if count > MAX_ATOMS:
        raise InputError(f"counts {count:,} atoms, and mdflow takes at most {MAX_ATOMS:,}")


def check_types(count: int) -> None:
    if count > MAX_TYPES:
        raise InputError(f"has {count:,} Lennard-Jones types, and mdflow takes at most {MAX_TYPES:,}")
