"""HOOMD-blue's GSD files, whose frames hold named chunks. They have no units, and steps but no time."""

import struct
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from io import BufferedReader
from pathlib import Path
from typing import Any

from mdflow.model.errors import InputError, reading

_MAGIC = 0x65DF65DF65DF65DF
_START = struct.Struct("<3Q")  # magic number, and the index's offset and length
_INDEX_ENTRY_BYTES = 32
_FAULTS = (RuntimeError, OSError, ValueError, OverflowError, MemoryError)
"""What the library raises for a chunk or an index that is damaged, or lies beyond the end of the file."""


@contextmanager
def opened_gsd(path: Path) -> Iterator[Any]:
    """A `gsd.fl.GSDFile` of the hoomd schema. Faults, those of reading its chunks too, are reported with its path."""
    with reading(path), path.open("rb") as raw:
        try:
            with closing(_open(path, raw)) as file:
                if file.schema != "hoomd" or not (1, 0) <= file.schema_version < (3, 0):
                    schema = f"'{file.schema}' {file.schema_version[0]}"
                    raise InputError(f"{path}: has the GSD schema {schema}, and mdflow reads only 'hoomd' 1 and 2")
                yield file
        except InputError:
            raise
        except _FAULTS as fault:
            if str(fault).startswith("Unsupported"):
                raise InputError(f"{path}: has a GSD version that the installed gsd package does not read") from None
            raise InputError(f"{path}: is damaged or cut short: its GSD index or a chunk cannot be read") from None


def _open(path: Path, raw: BufferedReader) -> Any:
    import gsd.fl
    import gsd.pygsd

    head = raw.read(_START.size)
    magic, index, entries = _START.unpack(head.ljust(_START.size))
    if magic != _MAGIC:
        raise InputError(f"{path}: {'is damaged, or is not in GSD format' if head else 'is empty'}")
    if index < index + entries * _INDEX_ENTRY_BYTES <= path.stat().st_size:  # An absurd length crashes gsd.fl.
        with suppress(RuntimeError):
            return gsd.fl.open(str(path), "r")
    # gsd.fl refuses a file that is cut short. Its slow twin, with the same methods, fails only at a missing chunk.
    return gsd.pygsd.GSDFile(raw)
