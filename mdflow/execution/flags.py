"""Check the flags of a run, which are also the keywords of the Python functions."""

import math
import re
from collections.abc import Mapping
from typing import Any, get_args

from mdflow.backends.protocol import Device
from mdflow.execution.sizes import MOST_CHUNK_FRAMES
from mdflow.model import kinds
from mdflow.model.errors import InputError
from mdflow.model.split import MOST_MOLECULE_CHUNKS, MOST_TILES
from mdflow.model.sums import Precision
from mdflow.workflow import keys

_THREE = re.compile(r"\s*([0-9]{1,9})\s*[,x]\s*([0-9]{1,9})\s*[,x]\s*([0-9]{1,9})\s*")
_ADDRESS = re.compile(r"(?:(?:http://)?(?P<host>[\w.-]*):)?(?P<port>[0-9]{1,5})")


def _tiles(value: Any) -> Any:
    return tuple(map(int, found.groups())) if isinstance(value, str) and (found := _THREE.fullmatch(value)) else value


def _address(value: Any) -> tuple[str, int] | None:
    """Without a host it is loopback, where Dask would take every interface."""
    found = _ADDRESS.fullmatch(str(value))
    return (found["host"] or "127.0.0.1", int(found["port"])) if found and int(found["port"]) < 1 << 16 else None


_TILES = kinds.Kind(
    f"three positive whole numbers, such as 2,2,1, whose product is at most {MOST_TILES}",
    lambda value: kinds.GRID.accepts(_tiles(value)) and math.prod(kinds.GRID.convert(_tiles(value))) <= MOST_TILES,
    lambda value: kinds.GRID.convert(_tiles(value)),
)

_FLAGS = {
    "output": kinds.optional(kinds.PATH),
    "device": kinds.one_of("auto", *get_args(Device)),
    "precision": kinds.one_of(*get_args(Precision)),
    "workers": kinds.optional(kinds.integer(1, 256)),
    "chunk_frames": kinds.optional(kinds.integer(1, MOST_CHUNK_FRAMES)),
    "overwrite": kinds.SWITCH,
    "set": kinds.optional(kinds.some(kinds.TEXT, least=0)),
    "tiles": kinds.optional(_TILES),
    "molecule_chunks": kinds.optional(kinds.integer(1, MOST_MOLECULE_CHUNKS)),
    "scheduler": kinds.optional(kinds.Kind("an address", lambda value: isinstance(value, str) and bool(value), str)),
    "scheduler_file": kinds.optional(kinds.PATH),
    "dashboard_address": kinds.optional(
        kinds.Kind("HOST:PORT, such as 127.0.0.1:8787", lambda value: bool(_address(value)), _address)
    ),
}


def checked_flags(given: Mapping[str, Any]) -> dict[str, Any]:
    """Those that are not given are None."""
    flags = dict.fromkeys(_FLAGS) | keys.checked(given, _FLAGS)
    if flags["scheduler"] and flags["scheduler_file"]:
        raise InputError("give --scheduler or --scheduler-file, not both")
    return flags
