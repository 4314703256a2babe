"""Topology files: a reader for each format, all giving a `System`."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mdflow.io import signatures
from mdflow.io.topology.amber import read_prmtop
from mdflow.io.topology.assembly import kept_apart
from mdflow.io.topology.charmm import read_psf
from mdflow.io.topology.constraints import constrained
from mdflow.io.topology.hoomd import read_gsd
from mdflow.io.topology.openmm import read_xml
from mdflow.io.topology.options import TopologyOptions
from mdflow.io.topology.structures import read_gro, read_pdb
from mdflow.io.topology.tpr import read_tpr
from mdflow.model.errors import InputError
from mdflow.model.system import System


class Reader(NamedTuple):
    name: str
    read: Callable[[Path, TopologyOptions], System]
    keys: tuple[str, ...] = ()
    """Those of the workflow that supply what the format lacks."""
    holds_frames: bool = False


READERS = {
    ".tpr": Reader(signatures.TPR, lambda path, _: read_tpr(path)),
    ".xml": Reader(signatures.XML, read_xml, ("structure",)),
    ".prmtop": Reader(signatures.PRMTOP, read_prmtop, ("input.constraints",)),
    ".parm7": Reader(signatures.PRMTOP, read_prmtop, ("input.constraints",)),
    ".psf": Reader(signatures.PSF, read_psf, ("parameter_files", "input.constraints", "nonbonded.coulomb14_scale")),
    ".gsd": Reader(signatures.GSD, read_gsd, ("parameters", "nonbonded.exclusions"), holds_frames=True),
    ".gro": Reader(signatures.GRO, read_gro),
    ".pdb": Reader(signatures.PDB, read_pdb),
}
_NOTHING = TopologyOptions()


def reader_for(path: Path) -> Reader:
    """The extension, in any letter case, names the format."""
    if path.suffix.lower() not in READERS:
        raise signatures.unknown_extension(path, "topology", READERS)
    return READERS[path.suffix.lower()]


def read_topology(path: Path, given: TopologyOptions = _NOTHING) -> System:
    """Physics that mdflow lacks is listed in `System.unsupported`."""
    reader = reader_for(path)
    for key in given.keys:
        if key not in reader.keys:
            formats = " or ".join(suffix for suffix, other in READERS.items() if key in other.keys)
            raise InputError(f"{path}: takes no '{key}', which is only for a topology in {formats}")
    with signatures.expecting(path, reader.name), np.errstate(all="ignore"):
        system = reader.read(path, given)
    if given.structure:
        system = _named(system, path, given.structure)
    return constrained(system, given.constraints, path) if given.constraints and system.force_field else system


def _named(system: System, path: Path, structure: Path) -> System:
    named, own = read_topology(structure), system.atoms
    if len(named.atoms) != len(own):
        raise InputError(f"{structure}: has {len(named.atoms)} atoms, but the topology {path} has {len(own)}")
    residues = kept_apart(named.atoms.residues, named.atoms.names, own.molecules)
    atoms = replace(named.atoms, masses=own.masses, charges=own.charges, residues=residues, molecules=own.molecules)
    return replace(system, atoms=atoms, segments=named.segments)
