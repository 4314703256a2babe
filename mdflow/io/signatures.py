"""Recognise file formats by their first bytes, so that an error can say what a misnamed file really is.

A format is identified by the phrase that messages use for it, such as "an XTC trajectory".
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from mdflow.model.errors import InputError, reading_file

XTC, TRR, DCD = "an XTC trajectory", "a TRR trajectory", "a DCD trajectory"
NETCDF, GSD, TPR = "a NetCDF file", "a GSD file", "a GROMACS TPR"
PRMTOP, PSF, XML, GRO, PDB = "an Amber topology", "a PSF file", "an XML file", "a GRO file", "a PDB file"
INDEX, PARAMETERS, WORKFLOW = "a GROMACS index file", "a CHARMM parameter file", "a workflow file"

_HEAD_BYTES = 4096
_BINARY_SIGNATURES = {
    "an HDF5 file": rb"\x89HDF",
    XTC: rb"\0\0\x07[\xcb\xe7]",
    TRR: rb"\0\0\x07\xc9",
    DCD: rb"[T\0]{4,8}(CORD|VELD)",
    NETCDF: rb"CDF[\1\2\5]|\x89HDF",
    GSD: rb"(\xdf\x65){4}",
    TPR: rb"\0[\0-\xff]{7}VERSION",
    "a GROMACS checkpoint": rb"\0\x02\x9f\x29",
    "a GROMACS energy file": rb"\xff\xff\x26\xfd",
    "a TNG trajectory": rb"[\0-\xff]{40}GENERAL INFO\0",
    "a compressed archive": rb"\x1f\x8b|BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|PK\x03\x04",
}
"""A pattern for the first bytes of each binary format. The text formats are tried only if none of these matches."""
_TEXT_SIGNATURES = {
    "a Git LFS pointer": rb"version https://git-lfs",
    "a web page": rb"(?i)\s*<(!DOCTYPE )?html",
    "a LAMMPS dump": rb"ITEM: ",
    XML: rb"\s*<",
    PRMTOP: rb"\s*%(VERSION|FLAG|COMMENT)",
    PSF: rb"\s*PSF",
    GRO: rb".*\n *\d+\s*\n[ \d]{4}\d",
    PDB: rb"HEADER|TITLE |REMARK|CRYST1|MODEL |ATOM  |HETATM",
    INDEX: rb"\s*\[.*\]\s*\n\s*\d+\s",
    PARAMETERS: rb"\s*([*!]|REMARK)",
}


@contextmanager
def expect_format(path: Path, kind: str) -> Iterator[None]:
    """Wrap the reading of a file that should have the format `kind`.

    If the reader raises `InputError` and the file begins like another format, the error is replaced by one that names
    that format. A missing or empty file is refused on entry.
    """
    detected = _detect_formats(path)
    try:
        yield
    except InputError:
        if detected and kind not in detected:
            raise InputError(f"{path}: is {detected[0]}, not {kind}") from None
        raise


def unknown_extension_error(path: Path, role: str, known: Iterable[str]) -> InputError:
    """Return the error for a file whose extension is not `known`. `role` is "topology" or "trajectory"."""
    detected = "".join(f"; it is {kind}" for kind in _detect_formats(path)[:1])
    return InputError(f"{path}: by its extension, not a {role} format that mdflow reads ({', '.join(known)}){detected}")


def _detect_formats(path: Path) -> list[str]:
    """Return the formats that match the file's first bytes. Raise `InputError` if it is unreadable or empty."""
    with reading_file(path), path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    if not head:
        raise InputError(f"{path}: is empty")
    text = head.removeprefix(b"\xef\xbb\xbf")
    binary = [kind for kind, start in _BINARY_SIGNATURES.items() if re.match(start, head)]
    return binary or [kind for kind, start in _TEXT_SIGNATURES.items() if re.match(start, text)]
