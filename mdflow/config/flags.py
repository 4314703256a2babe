"""Check the flags of a run, which are also the keywords of the Python functions."""

import math
import re
from collections.abc import Mapping
from typing import Any, get_args

from mdflow.backends.protocol import Device
from mdflow.config import schema as keys
from mdflow.model import validators
from mdflow.model.errors import InputError
from mdflow.model.partition import MAX_MOLECULE_CHUNKS, MAX_TILES
from mdflow.model.sums import Precision
from mdflow.pipeline.sizes import MAX_CHUNK_FRAMES

_THREE = re.compile(r"\s*([0-9]{1,9})\s*[,x]\s*([0-9]{1,9})\s*[,x]\s*([0-9]{1,9})\s*")
_ADDRESS = re.compile(r"(?:(?:http://)?(?P<host>[\w.-]*):)?(?P<port>[0-9]{1,5})")


def _tiles(value: Any) -> Any:
    return tuple(map(int, found.groups())) if isinstance(value, str) and (found := _THREE.fullmatch(value)) else value


def _address(value: Any) -> tuple[str, int] | None:
    """Without a host it is loopback, where Dask would take every interface."""
    found = _ADDRESS.fullmatch(str(value))
    return (found["host"] or "127.0.0.1", int(found["port"])) if found and int(found["port"]) < 1 << 16 else None


_TILES = validators.Validator(
    f"three positive whole numbers, such as 2,2,1, whose product is at most {MAX_TILES}",
    lambda value: (
        validators.GRID.accepts(_tiles(value)) and math.prod(validators.GRID.convert(_tiles(value))) <= MAX_TILES
    ),
    lambda value: validators.GRID.convert(_tiles(value)),
)

_FLAGS = {
    "output": validators.optional(validators.PATH),
    "device": validators.one_of("auto", *get_args(Device)),
    "precision": validators.one_of(*get_args(Precision)),
    "workers": validators.optional(validators.integer(1, 256)),
    "chunk_frames": validators.optional(validators.integer(1, MAX_CHUNK_FRAMES)),
    "overwrite": validators.SWITCH,
    "set": validators.optional(validators.some(validators.TEXT, least=0)),
    "tiles": validators.optional(_TILES),
    "molecule_chunks": validators.optional(validators.integer(1, MAX_MOLECULE_CHUNKS)),
    "scheduler": validators.optional(
        validators.Validator("an address", lambda value: isinstance(value, str) and bool(value), str)
    ),
    "scheduler_file": validators.optional(validators.PATH),
    "dashboard_address": validators.optional(
        validators.Validator("HOST:PORT, such as 127.0.0.1:8787", lambda value: bool(_address(value)), _address)
    ),
}


def checked_flags(given: Mapping[str, Any]) -> dict[str, Any]:
    """Those that are not given are None."""
    flags = dict.fromkeys(_FLAGS) | keys.checked(given, _FLAGS)
    if flags["scheduler"] and flags["scheduler_file"]:
        raise InputError("give --scheduler or --scheduler-file, not both")
    return flags
