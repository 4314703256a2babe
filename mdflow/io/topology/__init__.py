"""Topology readers. `read_topology` chooses one by the file's content, and each returns a `System`.

To add a format:

1. Write a module in this package with a function `read_xyz(path: Path, options: TopologyOptions) -> System`. It
   converts to mdflow's units (nm, kJ/mol, radians, amu, e) and passes plain arrays to `assembly.assemble`. It raises
   `InputError` for a damaged file, and lists physics that mdflow lacks in `System.unsupported`. `structures.py` is an
   example without a force field, and `hoomd.py` is one with a force field.
2. In `mdflow/io/signatures.py`, add the format's name and a pattern for its first bytes.
3. Add a line to `READERS` below.
4. If the workflow must supply something that the file lacks, list that key in `Reader.keys`. A new key also goes into
   `TopologyOptions`, `mdflow/config/schema.py`, and `mdflow/planning/inputs.py`, which fills in the options.
5. Test the reader in `tests/io/topology/`, against energies from the engine itself.

The readers share `assembly` (building a `System`), `constraints`, `limits` (size checks), `options` and `text` (opening
text files).
"""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mdflow.io import signatures
from mdflow.io.topology.amber import read_prmtop
from mdflow.io.topology.assembly import split_repeated_residues
from mdflow.io.topology.charmm import read_psf
from mdflow.io.topology.constraints import apply_constraints
from mdflow.io.topology.hoomd import read_gsd
from mdflow.io.topology.openmm import read_xml
from mdflow.io.topology.options import TopologyOptions
from mdflow.io.topology.structures import read_gro, read_pdb
from mdflow.io.topology.tpr import read_tpr
from mdflow.model.errors import InputError
from mdflow.model.system import System


class Reader(NamedTuple):
    """A topology format and the function that reads it."""

    name: str
    """The format's name in messages, from `mdflow.io.signatures`."""
    extensions: tuple[str, ...]
    """The usual extensions, in lower case. They count only for a file whose content is not recognised."""
    read: Callable[[Path, TopologyOptions], System]
    keys: tuple[str, ...] = ()
    """The workflow keys that supply what the format lacks. Those of other formats are refused."""
    holds_frames: bool = False
    """Whether the file may also be a long trajectory, so that its fingerprint is only sampled."""


READERS = {
    reader.name: reader
    for reader in (
        Reader(signatures.TPR, (".tpr",), lambda path, _: read_tpr(path)),
        Reader(signatures.XML, (".xml",), read_xml, ("structure",)),
        Reader(signatures.PRMTOP, (".prmtop", ".parm7"), read_prmtop, ("input.constraints",)),
        Reader(
            signatures.PSF, (".psf",), read_psf, ("parameter_files", "input.constraints", "nonbonded.coulomb14_scale")
        ),
        Reader(signatures.GSD, (".gsd",), read_gsd, ("parameters", "nonbonded.exclusions"), holds_frames=True),
        Reader(signatures.GRO, (".gro",), read_gro),
        Reader(signatures.PDB, (".pdb", ".ent"), read_pdb),
    )
}
"""The topology formats, by their names."""
_NO_OPTIONS = TopologyOptions()


def reader_for(path: Path) -> Reader:
    """Return the reader that the file's content calls for, or else its extension."""
    extensions = {name: reader.extensions for name, reader in READERS.items()}
    return READERS[signatures.choose_format(path, "topology", extensions)]


def read_topology(path: Path, options: TopologyOptions = _NO_OPTIONS) -> System:
    """Read a topology of any format, and apply the `structure` and `constraints` of the options.

    Physics that mdflow lacks is not an error here: it is listed in `System.unsupported`.
    """
    reader = reader_for(path)
    for key in options.keys:
        if key not in reader.keys:
            formats = " or ".join(other.extensions[0] for other in READERS.values() if key in other.keys)
            raise InputError(f"{path}: takes no '{key}', which is only for a topology in {formats}")
    with signatures.expect_format(path, reader.name), np.errstate(all="ignore"):
        system = reader.read(path, options)
    if options.structure:
        system = _with_names_from(system, path, options.structure)
    return (
        apply_constraints(system, options.constraints, path) if options.constraints and system.force_field else system
    )


def _with_names_from(system: System, path: Path, structure: Path) -> System:
    """Return the system with the atom names, residues and segments of a structure file."""
    named = read_topology(structure)
    unnamed = system.atoms
    if len(named.atoms) != len(unnamed):
        raise InputError(f"{structure}: has {len(named.atoms)} atoms, but the topology {path} has {len(unnamed)}")
    residues = split_repeated_residues(named.atoms.residues, named.atoms.names, unnamed.molecules)
    atoms = replace(
        named.atoms, masses=unnamed.masses, charges=unnamed.charges, residues=residues, molecules=unnamed.molecules
    )
    return replace(system, atoms=atoms, segments=named.segments)
