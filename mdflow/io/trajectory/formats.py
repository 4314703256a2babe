"""The table of trajectory formats."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mdflow.io.trajectory import trr, xtc
from mdflow.io.trajectory.binary import BadFrame
from mdflow.model.errors import InputError, reading
from mdflow.model.frames import Frames, Header


class Format(NamedTuple):
    """Both functions raise `BadFrame`."""

    scan: Callable[[BufferedReader, int], Iterator[Header]]
    """Walk the headers of the frames that hold positions, given the number of atoms."""
    read: Callable[[BufferedReader, NDArray[np.void], Frames], None]
    """Fill a batch from these locations."""


FORMATS = {".xtc": Format(xtc.scan, xtc.read), ".trr": Format(trr.scan, trr.read)}


@contextmanager
def opened(path: Path) -> Iterator[tuple[BufferedReader, Format]]:
    """Open a trajectory, whose extension in any letter case names its format. Faults are reported with its path."""
    with reading(path), path.open("rb") as file:
        if path.suffix.lower() not in FORMATS:
            raise InputError(f"{path}: not a trajectory format that mdflow reads ({', '.join(FORMATS)})")
        try:
            yield file, FORMATS[path.suffix.lower()]
        except BadFrame as fault:
            raise InputError(f"{path}: {fault}") from None
