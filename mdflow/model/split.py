"""How the work on a frame is split among tasks."""

import math
from typing import Literal, NamedTuple


class Split(NamedTuple):
    tiles: tuple[int, int, int] = (1, 1, 1)
    """Along each cell vector."""
    molecule_chunks: int = 1

    @property
    def tile_count(self) -> int:
        return math.prod(self.tiles)


class Share(NamedTuple):
    """One tile's pairs, one molecule chunk's bonded terms, or the mesh."""

    kind: Literal["pairs", "bonded", "mesh"]
    number: int = 0
