"""Assemble the text of one variant of a CUDA file. This needs no CuPy, so variants can be compiled without a GPU."""

import re
from collections.abc import Mapping
from importlib.resources import files

import numpy as np

THREADS = 128
TURNS = 8
"""Clusters for each warp of the pair traversal. On an H100, two take 3% longer, and four 1%."""
COMPILER_OPTIONS = ("--std=c++17",)
C_TYPES = {np.float32: "float", np.float64: "double"}

_INCLUDE = re.compile(r'^#include "(.+)"$', re.MULTILINE)
_EDGES = 16, 8, 4
"""Of the cubes in spread.cuh. The longest that fits shares the fewest points with its neighbours."""
_SHARED_BYTES = 48 << 10


def mesh_options(order: int, real: type[np.floating]) -> dict[str, int]:
    edge = next(edge for edge in _EDGES if (edge + order - 1) ** 3 * real().itemsize <= _SHARED_BYTES)
    return {"ORDER": order, "LANES": 1 << (order - 1).bit_length(), "EDGE": edge}


def assemble(name: str, options: Mapping[str, object]) -> str:
    """Options become macros. Headers are pasted in, each once, since CuPy's cache would not notice that one changed."""
    seen = set()

    def expand(name: str) -> str:
        if name in seen:
            return ""
        seen.add(name)
        text = files(__package__).joinpath("src", name).read_text(encoding="utf-8")
        return _INCLUDE.sub(lambda match: expand(match[1]), text)

    macros = {key: int(value) if isinstance(value, bool) else value for key, value in options.items()}
    return "".join(f"#define {key} {value}\n" for key, value in {"THREADS": THREADS, **macros}.items()) + expand(name)
