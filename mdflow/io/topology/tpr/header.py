"""Parse a TPR's header, which says how the body is encoded and what it holds."""

import os
from dataclasses import dataclass
from typing import BinaryIO

from mdflow.io.topology.limits import check_atom_count
from mdflow.io.topology.tpr import versions
from mdflow.io.topology.tpr.stream import Stream, require
from mdflow.model.errors import InputError

MAX_HEADER_BYTES = 4096
"""The number of bytes that are read to parse the header, which takes about a hundred."""


@dataclass(frozen=True)
class Header:
    """The fields of a TPR's header that are needed to parse the body."""

    size: int
    """The length of the header, in bytes."""
    version: int
    double: bool
    """Whether reals are in double precision."""
    atoms: int
    coupling_groups: int
    has_box: bool
    vectors_per_atom: int
    """The number of arrays that the file holds, among positions, velocities and forces."""
    body_size: int | None
    """The length of the body in bytes, or None where the body is XDR and runs to the end of the file."""


def read_header(data: bytes) -> Header:
    """Parse the header from the file's first bytes, and refuse a version that mdflow does not read."""
    if not data:
        raise InputError("the file is empty")
    if data[8:15] != b"VERSION":
        raise InputError("not a GROMACS TPR file")
    stream = Stream(data)
    stream.string()
    real_size, version = stream.read("2i")
    require(real_size in (4, 8), f"it claims reals of {real_size} bytes")
    _check_version(version)
    stream.version, stream.double = version, real_size == 8
    stream.skip("i")  # generation
    tag = stream.string()
    if tag != "release":
        raise InputError(f"the TPR is damaged or from a modified GROMACS: its tag is {tag[:40]!r}, not 'release'")

    atoms, coupling_groups, _, _ = stream.read("3i r")
    require(atoms > 0 and coupling_groups >= 0, "a count in the header is out of range")
    check_atom_count(atoms)
    inputrec, topology, positions, velocities, forces, box = (stream.flag() for _ in range(6))
    # With positions present, the size of the file bounds the number of atoms.
    if not (inputrec and topology and positions):
        raise InputError("the TPR lacks its run parameters, topology or positions")
    body_size = stream.read("l")[0] if version >= versions.PACKED_BODY else None
    return Header(
        size=stream.position,
        version=version,
        double=stream.double,
        atoms=atoms,
        coupling_groups=coupling_groups,
        has_box=box,
        vectors_per_atom=positions + velocities + forces,
        body_size=body_size,
    )


def _check_version(version: int) -> None:
    readable = f"mdflow reads versions {versions.OLDEST} to {versions.NEWEST}"
    if version < versions.OLDEST:
        raise InputError(
            f"TPR version {version} is too old: {readable}. GROMACS 2016 to 2026 can rewrite most older files: "
            "gmx convert-tpr -s OLD.tpr -nsteps 0 -o NEW.tpr"
        )
    if version > versions.NEWEST:
        raise InputError(
            f"TPR version {version} is too new: {readable}. Update mdflow, or make the TPR again with GROMACS 2026 or "
            "earlier: gmx grompp -f RUN.mdp -c START.gro -p TOPOL.top -o NEW.tpr"
        )


def open_body(header: Header, file: BinaryIO) -> Stream:
    """Check the size of the body against the header, and only then load it into a `Stream`."""
    size = header.body_size
    actual = file.seek(0, os.SEEK_END) - header.size
    if size is not None:
        if actual < size:
            raise InputError(f"the TPR is cut short: its body has {actual} of {size} bytes")
        if header.version == versions.PACKED_BODY and actual == 4 * size:
            raise InputError("the TPR is from a beta of GROMACS 2020, whose encoding no release reads")
        require(size > 0 and actual <= size + -size % 4, f"its body has {actual} bytes, not {size}")
    file.seek(header.size)
    return Stream(file.read(size or actual), version=header.version, double=header.double, packed=size is not None)
