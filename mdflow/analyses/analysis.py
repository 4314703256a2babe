"""What a table of the workflow file turns on."""

from collections.abc import Callable
from typing import NamedTuple

from mdflow.model.arrays import Array
from mdflow.model.sums import Sums, Wanted
from mdflow.model.variable import Variable


class Analysis(NamedTuple):
    needs: Wanted
    variables: dict[Variable, Callable[[Sums], Array]]
    """Each with the function that makes a batch of it."""
