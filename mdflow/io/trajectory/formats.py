"""The table of trajectory formats, and the opening of a file with its own format."""

import copyreg
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mdflow.io import signatures
from mdflow.io.compression import starts_packed
from mdflow.io.trajectory import amber, charmm, dcd, gro, gsd, hdf5, lammps, netcdf, pdb, tng, tpr, trr, xtc
from mdflow.io.trajectory.base import Format, TrajectoryFile
from mdflow.io.trajectory.binary import BadFile
from mdflow.model.errors import InputError, reading_file
from mdflow.model.frames import InputFile
from mdflow.model.validators import KeyTable

FORMATS = {
    file_format.name: file_format
    for file_format in (
        *(module.FORMAT for module in (xtc, trr, dcd, netcdf, gsd, tng, hdf5, lammps, gro, pdb, tpr)),
        *(amber.MDCRD, amber.RESTART, charmm.CRD, charmm.COOR),
    )
}
"""The trajectory formats, by their names."""
FORMAT_KEYS: KeyTable = {key: value for each in FORMATS.values() for key, value in (each.keys or {}).items()}
"""The keys that the formats add to the workflow's `[input]` table."""
_EXTENSIONS = {name: file_format.extensions for name, file_format in FORMATS.items()}


def _format_named(name: str) -> Format:
    return FORMATS[name]


copyreg.pickle(Format, lambda file_format: (_format_named, (file_format.name,)))  # A format travels as its name.


def format_of(path: Path) -> Format:
    """Return the format that the file's content shows, or else its extension. Raise `InputError` if there is none."""
    return FORMATS[signatures.choose_format(path, "trajectory", _EXTENSIONS)]


@contextmanager
def opened(source: InputFile) -> Iterator[tuple[TrajectoryFile, Format]]:
    """Open a trajectory file, and yield it with its format. A `BadFile` becomes an `InputError` with the path."""
    with reading_file(source.path), TrajectoryFile(source) as file:
        file_format = format_of(source.path)
        try:
            if file_format is not tpr.FORMAT and starts_packed(file):
                raise BadFile("is a compressed archive, in which frames cannot be read by their place; unpack it first")
            yield file, file_format
        except BadFile as fault:
            raise InputError(f"{source.path}: {fault}") from None


def first_rounding(path: Path) -> float:
    """Return the step to which the positions of a file's first frame are rounded, in nm, or 0 if they are not."""
    with opened(InputFile(path.name, path)) as (file, file_format):
        return file_format.rounding(file) if callable(file_format.rounding) else file_format.rounding
