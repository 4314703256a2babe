"""The declaration of a stored variable."""

from typing import NamedTuple


class Variable(NamedTuple):
    name: str
    dims: tuple[str, ...]
    units: str
    long_name: str
    comment: str = ""
    """What a user must know before trusting it."""
    flag: bool = False
    """Whether it is true or false, and not a real."""
    compressed_bytes: int | None = None
    """For one that is mostly zeros, and so is stored compressed: what a frame is expected to take."""
