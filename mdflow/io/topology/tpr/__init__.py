"""The reader of GROMACS run input files (TPR), as releases 2016 to 2026 write them in single or double precision.

`header`, `topology` and `inputrec` parse the parts of the file in order, through a `stream.Stream`. `convert` then
builds the `System` from them.
"""

from pathlib import Path
from typing import BinaryIO

import numpy as np

from mdflow.io.compression import open_unpacked
from mdflow.io.topology.tpr.convert import to_system
from mdflow.io.topology.tpr.header import MAX_HEADER_BYTES, open_body, read_header
from mdflow.io.topology.tpr.inputrec import read_inputrec
from mdflow.io.topology.tpr.refusals import BIASES
from mdflow.io.topology.tpr.stream import require
from mdflow.io.topology.tpr.topology import read_topology
from mdflow.model.arrays import Reals
from mdflow.model.errors import error_context
from mdflow.model.system import System

__all__ = ["BIASES", "read_structure", "read_tpr"]


def read_tpr(path: Path) -> System:
    """Read a TPR, or raise `InputError`. Physics that mdflow lacks is listed in `System.unsupported`."""
    with open_unpacked(path) as file, error_context(path):
        return _read(file)


def read_structure(path: Path) -> tuple[Reals, Reals]:
    """Return a TPR's positions, (atom, xyz), and its box, (cell, xyz), both in nm."""
    with open_unpacked(path) as file, error_context(path):
        header = read_header(file.read(MAX_HEADER_BYTES))
        body = open_body(header, file)
        box = body.vectors(9, "the box")[:3] if header.has_box else np.zeros((3, 3))
        body.skip("r", header.coupling_groups)
        read_topology(body, header.atoms)
        body.section = "coordinates"
        return body.vectors(header.atoms, "a position"), box


def _read(file: BinaryIO) -> System:
    # The header comes first, so that a large file of another kind is never loaded.
    header = read_header(file.read(MAX_HEADER_BYTES))
    body = open_body(header, file)

    body.skip("r", 27 * header.has_box + header.coupling_groups)  # three box matrices, and thermostat state
    topology = read_topology(body, header.atoms)
    body.section = "coordinates"
    body.skip("3r", header.atoms * header.vectors_per_atom)
    inputrec = read_inputrec(body)
    require(body.remaining == 0, f"{body.remaining} bytes follow the run parameters")
    return to_system(topology, inputrec)
