"""The records that say how the work on a frame is split among tasks."""

import math
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias

if TYPE_CHECKING:  # The options import this module, and must not import NumPy.
    from mdflow.model.arrays import Bools

Tiles: TypeAlias = tuple[int, int, int]
"""The number of tiles along x, y and z."""

MAX_TILES, MAX_MOLECULE_CHUNKS = 4096, 1024


class FrameSplit(NamedTuple):
    """The split of a frame's work: its pairs into tiles of the cell, and its bonded terms into chunks of molecules."""

    tiles: Tiles = (1, 1, 1)
    molecule_chunks: int = 1

    @property
    def tile_count(self) -> int:
        """The number of tiles in all."""
        return math.prod(self.tiles)


class Tile(NamedTuple):
    """One tile of a batch's frames."""

    shape: Tiles
    number: int
    boxless: "Bools"
    """Whether each frame lacks a periodic box, so that its box merely encloses its atoms."""


class Partition(NamedTuple):
    """A part of a frame's work: all of it, one tile's pairs, one molecule chunk's bonded terms, or the mesh."""

    kind: Literal["all", "pairs", "bonded", "mesh"]
    number: int = 0
    """The index of the tile or of the molecule chunk."""


UNSPLIT = FrameSplit()
"""The split that leaves a frame's work in one piece."""
WHOLE_FRAME = Partition("all")
"""The only partition of a frame that is not split."""
