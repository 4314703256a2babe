"""The declaration of a stored variable."""

from typing import NamedTuple


class Variable(NamedTuple):
    name: str
    dims: tuple[str, ...]
    units: str
    long_name: str
