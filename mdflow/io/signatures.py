"""Recognise file formats by their first bytes, to choose a reader and to say what an unsuitable file really is.

A format is identified by the phrase that messages use for it, such as "an XTC trajectory". The patterns stand in one
table because several of them overlap, so that their order matters.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from mdflow.io.compression import PACKED_EXTENSIONS, open_unpacked
from mdflow.model.errors import InputError

XTC, TRR, DCD, TNG = "an XTC trajectory", "a TRR trajectory", "a DCD trajectory", "a TNG trajectory"
NETCDF, HDF5, GSD, TPR = "a NetCDF file", "an HDF5 file", "a GSD file", "a GROMACS TPR"
PRMTOP, PSF, XML, GRO, PDB = "an Amber topology", "a PSF file", "an XML file", "a GRO file", "a PDB file"
RESTART, MDCRD, LAMMPS = "an Amber restart", "an Amber text trajectory", "a LAMMPS dump"
CRD, COOR = "a CHARMM coordinate file", "a binary NAMD coordinate file"
INDEX, PARAMETERS, WORKFLOW = "a GROMACS index file", "a CHARMM parameter file", "a workflow file"
_GROMACS_TOPOLOGY = "a GROMACS text topology"

_HEAD_BYTES = 1 << 14
_BINARY_SIGNATURES = {
    HDF5: rb"\x89HDF",
    XTC: rb"\0\0\x07[\xcb\xe7]",
    TRR: rb"\0\0\x07\xc9",
    DCD: rb"[T\0]{4,8}(CORD|VELD)",
    NETCDF: rb"CDF[\1\2\5]",
    GSD: rb"(\xdf\x65){4}",
    TPR: rb"\0[\0-\xff]{7}VERSION",
    "a GROMACS checkpoint": rb"\0\x02\x9f\x29",
    "a GROMACS energy file": rb"\xff\xff\x26\xfd",
    TNG: rb"[\0-\xff]{40}GENERAL INFO\0",
    "a compressed archive": rb"\x1f\x8b\x08|BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|PK\x03\x04",
}
"""A pattern for the first bytes of each binary format. The text formats are tried only if none of these matches."""
_CRD_START = rb"(\*.*\n)++ *\d+( +EXT)?\s*\n *\d+ +\d+ "
_TEXT_SIGNATURES = {
    "a Git LFS pointer": rb"version https://git-lfs",
    "a web page": rb"(?i)\s*<(!DOCTYPE )?html",
    CRD: _CRD_START,
    # These three begin with a title, which may look like the start of any format below them.
    RESTART: rb".*\n *\d.*\n( *-?\d+\.\d{7}){3}",
    MDCRD: rb".*\n((H?REMD|RXSGLD).*\n)?([ \d-]{3}\d\.\d{3}){3}",
    GRO: rb".*\n *\d+\s*\n[ \d-]{4}\d.{15} *-?\d*\.\d",
    LAMMPS: rb"ITEM: ",
    XML: rb"\s*<",
    PRMTOP: rb"\s*%(VERSION|FLAG|COMMENT)",
    PSF: rb"\s*PSF",
    PDB: rb"HEADER|TITLE |REMARK|CRYST1|MODEL |(.*\n)*?(ATOM  |HETATM).{24}([ \d-]{4}\.\d{3}){3}",
    _GROMACS_TOPOLOGY: rb'(.*\n)*?[ \t]*(#include +["<]|\[ *(defaults|moleculetype|atomtypes) *\])',
    INDEX: rb"\s*\[.*\]\s*\n\s*\d+\s",
    PARAMETERS: rb"(?!" + _CRD_START + rb")\s*([*!]|REMARK)",
}
_ADVICE = {
    _GROMACS_TOPOLOGY: "; give the run's TPR, or make one with `gmx grompp -f md.mdp -c conf.gro -p topol.top`",
    "a compressed archive": "; unpack it first",
}
_ADVICE_FOR_WANTED = {WORKFLOW: "; give a workflow, or a topology and then a trajectory"}


def choose_format(path: Path, role: str, extensions: Mapping[str, tuple[str, ...]]) -> str:
    """Return the format that a file has, among the keys of `extensions`. `role` is "topology" or "trajectory".

    The content decides. The extension decides only if the content fits several of these formats or none, as that of a
    damaged or missing file does. If neither decides, raise `InputError`.
    """
    suffix = (path.with_suffix("") if path.suffix.lower() in PACKED_EXTENSIONS else path).suffix.lower()
    named = [kind for kind, known in extensions.items() if suffix in known]
    try:
        detected = detect_formats(path)
    except InputError:
        if not named:
            raise
        detected = []  # The reader reports the cause, if the file is ever needed.
    fitting = [kind for kind in detected if kind in extensions]
    if chosen := [kind for kind in named if kind in fitting] or fitting or named:
        return chosen[0]
    if detected:
        raise _wrong_format(path, detected[0], f"a {role} that mdflow reads")
    known = ", ".join(dict.fromkeys(suffixes[0] for suffixes in extensions.values()))
    raise InputError(f"{path}: by its content and its extension, not a {role} format that mdflow reads ({known})")


@contextmanager
def expect_format(path: Path, kind: str) -> Iterator[None]:
    """Wrap the reading of a file that should have the format `kind`.

    If the reader raises `InputError` and the file begins like another format, the error is replaced by one that names
    that format. A missing or empty file is refused on entry.
    """
    detected = detect_formats(path)
    try:
        yield
    except InputError:
        if detected and kind not in detected:
            raise _wrong_format(path, detected[0], kind) from None
        raise


def detect_formats(path: Path) -> list[str]:
    """Return the formats that match the file's first bytes, once it is unpacked, with the likeliest first.

    Raise `InputError` if the file is unreadable or empty.
    """
    with open_unpacked(path) as file:
        head = file.read(_HEAD_BYTES)
    if not head:
        raise InputError(f"{path}: is empty")
    text = head.removeprefix(b"\xef\xbb\xbf")
    binary = [kind for kind, start in _BINARY_SIGNATURES.items() if re.match(start, head)]
    return binary or [kind for kind, start in _TEXT_SIGNATURES.items() if re.match(start, text)]


def _wrong_format(path: Path, found: str, wanted: str) -> InputError:
    return InputError(f"{path}: is {found}, not {wanted}{_ADVICE.get(found) or _ADVICE_FOR_WANTED.get(wanted, '')}")
