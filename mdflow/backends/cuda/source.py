"""The assembly of the text of one variant of a CUDA file. It needs no CuPy, so variants compile without a GPU."""

import re
from collections.abc import Mapping
from functools import cache
from importlib.resources import files

import numpy as np

from mdflow.model.binding import NECK_WIDTH, SERIES_FROM

THREADS = 128
"""The number of threads in every block."""
CLUSTERS_PER_WARP = 8
"""The clusters that one warp of the pair kernel takes. On an H100, two take 3% longer, and four 1%."""
BINDING_OPTIONS = {"ROWS": 3, "SLICES": 8, "NECK_WIDTH": NECK_WIDTH, "SERIES_FROM": SERIES_FROM}
"""The options of binding.cu that every variant has. On an H200, 4 rows or 4 slices take about 5% longer."""
COMPILER_OPTIONS = ("--std=c++17",)
C_TYPES = {np.float32: "float", np.float64: "double"}

_INCLUDE = re.compile(r'^#include "(.+)"$', re.MULTILINE)
_EDGES = 16, 8, 4
"""The possible edges of the cubes in spread.cuh. The longest that fits shares the fewest points with its neighbours."""
_SHARED_BYTES = 48 << 10


def mesh_options(order: int, real: type[np.floating]) -> dict[str, int]:
    """Return the options of mesh.cu that follow from the spline order and the precision."""
    edge = next(edge for edge in _EDGES if (edge + order - 1) ** 3 * real().itemsize <= _SHARED_BYTES)
    return {"ORDER": order, "LANES": 1 << (order - 1).bit_length(), "EDGE": edge}


def assemble(name: str, options: Mapping[str, object]) -> str:
    """Return the text of a CUDA file, with its options defined as macros and its headers pasted in, each once.

    Headers are pasted because CuPy's cache would not notice that an included one had changed.
    """
    seen = set()

    def expand(name: str) -> str:
        if name in seen:
            return ""
        seen.add(name)
        return _INCLUDE.sub(lambda match: expand(match[1]), _text_of(name))

    macros = {key: int(value) if isinstance(value, bool) else value for key, value in options.items()}
    return "".join(f"#define {key} {value}\n" for key, value in {"THREADS": THREADS, **macros}.items()) + expand(name)


@cache
def _text_of(name: str) -> str:
    return files(__package__).joinpath("src", name).read_text(encoding="utf-8")
