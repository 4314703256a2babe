"""The table of trajectory formats."""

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


class Format(NamedTuple):
    """Both functions raise `BadFile`."""

    name: str
    locate: Locator
    """Find the frames that hold positions, some at a time, given the number of atoms."""
    read: Callable[[BufferedReader, NDArray[np.void], Frames], None]
    """Fill a batch from these locations."""
    gromacs: bool = False
    """Whether it is one of GROMACS's: steps have 32 bits, a run writes step 0, and `cat` can join files."""
    clock: type[np.floating] = np.float32
    """The precision in which times are compared. Those in float64 are exact."""


def _by(scan: Callable[[BufferedReader, int], Iterator[Header]]) -> Locator:
    return lambda file, atoms: in_blocks(scan(file, atoms))


FORMATS = {
    ".xtc": Format(signatures.XTC, xtc.locate, xtc.read, gromacs=True),
    ".trr": Format(signatures.TRR, _by(trr.scan), trr.read, gromacs=True),
    ".dcd": Format(signatures.DCD, _by(dcd.scan), dcd.read),
    **dict.fromkeys([".nc", ".ncdf", ".netcdf"], Format(signatures.NETCDF, netcdf.locate, netcdf.read)),
    ".gsd": Format(signatures.GSD, _by(gsd.scan), gsd.read, clock=np.float64),
}


def format_of(path: Path) -> Format:
    """The extension, in any letter case, names it."""
    if path.suffix.lower() not in FORMATS:
        raise signatures.unknown_extension(path, "trajectory", FORMATS)
    return FORMATS[path.suffix.lower()]


@contextmanager
def opened(path: Path) -> Iterator[tuple[BufferedReader, Format]]:
    """Faults are reported with the path."""
    with reading_file(path), path.open("rb") as file:
        try:
            yield file, format_of(path)
        except BadFile as fault:
            raise InputError(f"{path}: {fault}") from None
