"""The assembly of the text of one variant of a CUDA file. It needs no CuPy, so variants compile without a GPU."""

import re
from collections.abc import Mapping
from functools import cache
from importlib.resources import files

import numpy as np

from mdflow.model.binding import NECK_WIDTH, SERIES_FROM

THREADS = 128
"""The number of threads in every block."""
SPAN = THREADS - 4
"""The atoms in a span of bonded_by_atom.cu. Water's pairs and a chain's dihedrals then take one round, and not two."""
CLUSTERS_PER_WARP = 8
"""The clusters that one warp of the pair kernel takes. On an H100, two take 3% longer, and four 1%."""
BINDING_OPTIONS = {"ROWS": 3, "SLICES": 8, "NECK_WIDTH": NECK_WIDTH, "SERIES_FROM": SERIES_FROM}
"""The options of binding.cu that every variant has. On an H200, 4 rows or 4 slices take about 5% longer."""
COMPILER_OPTIONS = ("--std=c++17",)
C_TYPES = {np.float32: "float", np.float64: "double"}

_INCLUDE = re.compile(r'^#include "(.+)"$', re.MULTILINE)
_SHARED_BYTES = 48 << 10
_MESH_LINES = 16, 8, 4, 2, 1
"""How many lines of a mesh a block may transform together. It takes the most that fit in shared memory."""


def mesh_options(shape: tuple[int, int, int], order: int, real: type[np.floating]) -> dict[str, int]:
    """Return the options of mesh.cu that follow from the mesh's shape, the spline order and the precision."""
    options = {"ORDER": order, "LANES": 1 << (order - 1).bit_length(), "SHARED_BYTES": _SHARED_BYTES}
    # The complex numbers that a block holds for each of its lines: in `SolveMemory`, `Transform` and `BandMemory`.
    sizes = 2 * shape[0], shape[1], 2 * shape[2] + order + 2
    for axis, points, size in zip("XYZ", shape, sizes, strict=True):
        line_bytes = 2 * size * real().itemsize
        lines = next((lines for lines in _MESH_LINES if lines * line_bytes <= _SHARED_BYTES), 1)
        options |= {f"N{axis}": int(points), f"LINES_{axis}": lines, f"BYTES_{axis}": int(lines * line_bytes)}
    return options


def bundle_options(per_atom: bool, real: type[np.floating]) -> dict[str, int]:
    """Return the sizes for bundle_shares.cu if `per_atom` is set, or else for bundle_pairs.cu.

    Larger clusters share more of the search, but in float64 they would not fit in shared memory.
    """
    return {"BUNDLES_PER_CLUSTER": 8 if per_atom or real is np.float64 else 16, "CLUSTERS_PER_WARP": 4}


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
