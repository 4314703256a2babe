"""Type aliases for arrays. All but `Array` stand for NumPy arrays on the host."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Reals: TypeAlias = NDArray[np.floating]
Ints: TypeAlias = NDArray[np.integer]
Bools: TypeAlias = NDArray[np.bool_]
Texts: TypeAlias = NDArray[np.str_]
Array: TypeAlias = Any
"""A NumPy or CuPy array, on whichever device does the work."""
