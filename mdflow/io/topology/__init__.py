"""Topology files: a reader for each format, all giving a `System`."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mdflow.io.topology.amber import read_prmtop
from mdflow.io.topology.charmm import read_psf
from mdflow.io.topology.constraints import constrained
from mdflow.io.topology.given import Given
from mdflow.io.topology.hoomd import read_gsd
from mdflow.io.topology.openmm import read_xml
from mdflow.io.topology.structures import read_gro, read_pdb
from mdflow.io.topology.tpr import read_tpr
from mdflow.model.errors import InputError
from mdflow.model.system import System


class Reader(NamedTuple):
    read: Callable[[Path, Given], System]
    keys: tuple[str, ...] = ()
    """Those of the workflow that supply what the format lacks."""
    holds_frames: bool = False


READERS = {
    ".tpr": Reader(lambda path, _: read_tpr(path)),
    ".xml": Reader(read_xml, ("structure",)),
    ".prmtop": Reader(read_prmtop, ("input.constraints",)),
    ".parm7": Reader(read_prmtop, ("input.constraints",)),
    ".psf": Reader(read_psf, ("parameter_files", "input.constraints")),
    ".gsd": Reader(read_gsd, ("parameters", "nonbonded.exclusions"), holds_frames=True),
    ".gro": Reader(read_gro),
    ".pdb": Reader(read_pdb),
}
_NOTHING = Given()


def reader_for(path: Path) -> Reader:
    """The extension, in any letter case, names the format."""
    if path.suffix.lower() not in READERS:
        raise InputError(f"{path}: not a topology format that mdflow reads ({', '.join(READERS)})")
    return READERS[path.suffix.lower()]


def read_topology(path: Path, given: Given = _NOTHING) -> System:
    """Physics that mdflow lacks is listed in `System.unsupported`."""
    reader = reader_for(path)
    for key in given.keys:
        if key not in reader.keys:
            formats = " or ".join(suffix for suffix, other in READERS.items() if key in other.keys)
            raise InputError(f"{path}: takes no '{key}', which is only for a topology in {formats}")
    with np.errstate(all="ignore"):
        system = reader.read(path, given)
    if given.structure:
        system = _named(system, path, given.structure)
    return constrained(system, given.constraints, path) if given.constraints and system.force_field else system


def _named(system: System, path: Path, structure: Path) -> System:
    named, own = read_topology(structure), system.atoms
    if len(named.atoms) != len(own):
        raise InputError(f"{structure}: has {len(named.atoms)} atoms, but the topology {path} has {len(own)}")
    atoms = replace(named.atoms, masses=own.masses, charges=own.charges, molecules=own.molecules)
    return replace(system, atoms=atoms, segments=named.segments)
