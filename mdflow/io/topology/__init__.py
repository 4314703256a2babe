"""Topology files: a reader for each format, all giving a `System`."""

from pathlib import Path

from mdflow.io.topology.tpr import read_tpr
from mdflow.model.errors import InputError
from mdflow.model.system import System

READERS = {".tpr": read_tpr}


def read_topology(path: Path) -> System:
    """The extension, in any letter case, names the format."""
    reader = READERS.get(path.suffix.lower())
    if reader is None:
        raise InputError(f"{path}: not a topology format that mdflow reads ({', '.join(READERS)})")
    return reader(path)
