"""The table of trajectory formats, by file extension."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mdflow.io import signatures
from mdflow.io.trajectory import dcd, gsd, netcdf, trr, xtc
from mdflow.io.trajectory.binary import BadFile, in_blocks
from mdflow.model.errors import InputError, reading_file
from mdflow.model.frames import Frames, Header

Locator: TypeAlias = Callable[[BufferedReader, int], Iterator[NDArray[np.void]]]
"""A function that takes an open file and its number of atoms, and yields blocks of frame locations."""


class Format(NamedTuple):
    """The reader of one trajectory format. Both of its functions raise `BadFile` for a file that cannot be used."""

    name: str
    locate: Locator
    """A function that yields the locations of the frames with positions, in blocks, given the number of atoms."""
    read: Callable[[BufferedReader, NDArray[np.void], Frames], None]
    """A function that reads the frames at the given locations into a batch."""
    gromacs: bool = False
    """Whether this is a GROMACS format: its steps have 32 bits, a run writes step 0, and `cat` can join files."""
    time_dtype: type[np.floating] = np.float32
    """The precision in which times are compared. Times in float64 are taken to be exact."""


def _locator_from(scan: Callable[[BufferedReader, int], Iterator[Header]]) -> Locator:
    return lambda file, atoms: in_blocks(scan(file, atoms))


FORMATS = {
    ".xtc": Format(signatures.XTC, xtc.locate, xtc.read, gromacs=True),
    ".trr": Format(signatures.TRR, _locator_from(trr.scan), trr.read, gromacs=True),
    ".dcd": Format(signatures.DCD, _locator_from(dcd.scan), dcd.read),
    **dict.fromkeys([".nc", ".ncdf", ".netcdf"], Format(signatures.NETCDF, netcdf.locate, netcdf.read)),
    ".gsd": Format(signatures.GSD, _locator_from(gsd.scan), gsd.read, time_dtype=np.float64),
}
"""The format for each file extension, in lower case."""


def format_of(path: Path) -> Format:
    """Return the format that the file's extension names, in any letter case. Raise `InputError` if there is none."""
    if path.suffix.lower() not in FORMATS:
        raise signatures.unknown_extension_error(path, "trajectory", FORMATS)
    return FORMATS[path.suffix.lower()]


@contextmanager
def opened(path: Path) -> Iterator[tuple[BufferedReader, Format]]:
    """Open a trajectory file, and yield it with its format. A `BadFile` becomes an `InputError` with the path."""
    with reading_file(path), path.open("rb") as file:
        try:
            yield file, format_of(path)
        except BadFile as fault:
            raise InputError(f"{path}: {fault}") from None
