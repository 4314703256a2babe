"""GROMACS run input files, as releases 2019 to 2026 write them in single or double precision."""

from pathlib import Path
from typing import BinaryIO

from mdflow.io.topology.tpr.convert import to_system
from mdflow.io.topology.tpr.header import HEADER_LIMIT, open_body, read_header
from mdflow.io.topology.tpr.inputrec import read_inputrec
from mdflow.io.topology.tpr.refusals import BIASES
from mdflow.io.topology.tpr.stream import require
from mdflow.io.topology.tpr.topology import read_topology
from mdflow.model.errors import error_context, reading_file
from mdflow.model.system import System

__all__ = ["BIASES", "read_tpr"]


def read_tpr(path: Path) -> System:
    """Physics that mdflow lacks is listed in `System.unsupported`; a file that cannot be read is an `InputError`."""
    with reading_file(path), path.open("rb") as file, error_context(path):
        return _read(file)


def _read(file: BinaryIO) -> System:
    # The header comes first, so that a large file of another kind is never loaded.
    header = read_header(file.read(HEADER_LIMIT))
    body = open_body(header, file)

    body.skip("r", 27 * header.has_box + header.coupling_groups)
    topology = read_topology(body, header.atoms)
    body.section = "coordinates"
    body.skip("3r", header.atoms * header.vectors_per_atom)
    inputrec = read_inputrec(body)
    require(body.remaining == 0, f"{body.remaining} bytes follow the run parameters")
    return to_system(topology, inputrec)
