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
    blank: tuple[int, ...] = ()
    """Places along its second dimension that are not computed, and read NaN."""

    @property
    def of_atoms(self) -> bool:
        """Whether it is stored in working precision."""
        return any(dim == "atom" or dim.endswith("_atom") for dim in self.dims)
