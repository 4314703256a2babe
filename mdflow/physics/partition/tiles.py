"""The division of a frame's pairs into spatial tiles, which are evaluated one at a time.

Tiles cut the cell into equal parts along its vectors. A tile *owns* the atoms in it, and its *ghosts* are the other
atoms that may be within the cutoff of those. Of any two tiles only one takes ghosts from the other, so each pair
counts once. The back end sees a small system of its own: these atoms, their exclusions, and a box that just holds them.

If there is no box, or a coordination sum's range reaches half the box, the tiles are blocks of atom indices instead.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from mdflow.backends.images import images_to_try
from mdflow.backends.protocol import Backend, DeviceFrames
from mdflow.model.arrays import Array, Bools, Reals
from mdflow.model.sums import ComputeFlags, PartialSum, Sums
from mdflow.model.terms import Pairs, TermSet
from mdflow.physics.algebra import dot, matmul
from mdflow.physics.geometry.cell import face_normals_and_volume
from mdflow.physics.partition.passes import pairs_across, pairs_among, pairs_on_device
from mdflow.physics.partition.summation import Summation

_ATOMS_PER_BLOCK = 1 << 19
"""The number of atoms that are assigned to tiles at once. Each takes about 100 bytes meanwhile."""
_CUTOFF_MARGIN = 1.001
"""The factor on the cutoff that allows for the rounding of positions."""
_BOX_STEPS = 256
"""The number of steps into which a cell vector is divided to size a tile's box.

The box is a whole number of steps long, so that atoms on a lattice keep their exact distances.
"""


def tile_spans(box: Reals, cutoff: float, shape: tuple[int, ...]) -> Reals:
    """Return the fraction of each cell vector that a tile covers with its ghosts, for a grid of `shape` tiles."""
    normals, volume = face_normals_and_volume(np, box)
    margins = _CUTOFF_MARGIN * cutoff * np.linalg.norm(normals / volume, axis=0)
    return np.minimum(np.ceil((1 / np.array(shape) + 2 * margins) * _BOX_STEPS) / _BOX_STEPS, 1.0)


class _Region:
    """The region of one frame that a tile covers with its ghosts. `box` is the tile's own box, with shape (1, 3, 3)."""

    def __init__(self, xp: Any, box: Reals, cutoff: float, shape: tuple[int, ...], tile: int) -> None:
        normals, volume = face_normals_and_volume(np, box)
        lengths = tile_spans(box, cutoff, shape)
        middle = (np.array(np.unravel_index(tile, shape)) + 0.5) / shape
        self._xp = xp
        self.box = (box * lengths[:, None])[None]
        # All constants go to the device in one array, as rows of three.
        table = [*normals / volume, *box * (lengths < 1)[:, None], middle, lengths / 2, shape]
        rows = xp.asarray(np.array([*table, (shape[1] * shape[2], shape[2], 1)]))
        self._inverse, self._shortened_vectors = rows[0:3, :], rows[3:6, :]
        self._middle, self._reach, self._shape, self._strides = (rows[row, :] for row in range(6, 10))

    def locate(self, positions: Array) -> tuple[Array, Array]:
        """Return the tile that owns each atom, and whether the atom has an image in this region."""
        xp = self._xp
        fractions = matmul(positions, self._inverse)
        fractions -= xp.floor(fractions)
        # Just below a whole number, the fractional part rounds to 1, so limit the index to the last tile.
        tiles = dot(xp.minimum(xp.floor(fractions * self._shape), self._shape - 1), self._strides)[:, 0]
        fractions -= self._middle
        return tiles, xp.all(xp.abs(fractions - xp.round(fractions)) <= self._reach, axis=1)

    def nearest_images(self, positions: Array) -> Array:
        """Return the atoms' images nearest to the tile, along each cell vector that the tile's box shortens."""
        xp = self._xp
        shifts = xp.round(matmul(positions, self._inverse) - self._middle)
        return xp.astype(positions - matmul(shifts, self._shortened_vectors), positions.dtype)


class Tile(NamedTuple):
    """The small system that one tile makes of one pair pass in one frame."""

    atoms: Array
    """The indices in the whole system of the atoms that the tile owns, followed by those of its ghosts."""
    passes: tuple[Pairs, ...]
    """The passes among the owned atoms and between those and the ghosts, numbered by position in `atoms`."""
    frame: DeviceFrames


def cut_tile(
    xp: Any, pairs: Pairs, positions: Array, box: Reals, shape: tuple[int, ...], tile: int, *, boxless: bool
) -> Tile | None:
    """Return tile number `tile` of one frame's pair pass, or None if it has no pairs.

    `positions` has the shape (atom, xyz), `box` is (3, 3) on the host, and `shape` counts the tiles along each cell
    vector.
    """
    by_index = boxless or (pairs.counting and images_to_try(box[None], pairs.cutoff).any())
    region = None if by_index else _Region(xp, box, pairs.cutoff, shape, tile)
    own, ghosts = _members(xp, pairs, positions, region, math.prod(shape), tile)
    owned_count = own.shape[0]
    members = xp.concat([own, ghosts])
    if not owned_count or (pairs.split and not ghosts.shape[0]):
        return None
    member_pairs = pairs_among(xp, pairs, members)
    atoms = member_pairs.atoms
    numbers = xp.arange(members.shape[0], dtype=xp.int32)
    member_pairs = replace(member_pairs, atoms=numbers)
    passes = []
    if not pairs.split:
        passes.append(pairs_among(xp, member_pairs, numbers[:owned_count]))
    if ghosts.shape[0]:
        passes.append(pairs_across(xp, member_pairs, owned_count))
    tile_positions = xp.take(positions, atoms, axis=0)
    if region:
        tile_positions = region.nearest_images(tile_positions)
    host_box = region.box if region else box[None]
    return Tile(atoms, tuple(passes), DeviceFrames(tile_positions[None, ...], xp.asarray(host_box), host_box))


def _members(
    xp: Any, pairs: Pairs, positions: Array, region: _Region | None, tiles: int, tile: int
) -> tuple[Array, Array]:
    """Return the atoms that the tile owns, and its ghosts, as positions in `pairs.atoms`.

    In a split pass, a tile owns only atoms of the first side, and takes its ghosts only from the second.
    """
    count = pairs.atoms.shape[0]
    blocks = []
    # With the tiles numbered round a circle, ghosts come from the half that lies ahead, so each pair counts once.
    farthest = (tiles - (2 * tile >= tiles)) // 2
    for start in range(0, count, _ATOMS_PER_BLOCK):
        members = xp.arange(start, min(start + _ATOMS_PER_BLOCK, count), dtype=xp.int32)
        if region:
            owners, near = region.locate(xp.take(positions, xp.take(pairs.atoms, members), axis=0))
        else:
            owners, near = xp.astype(members, xp.int64) * tiles // (pairs.split or count), True
        ahead = (owners - tile) % tiles
        if pairs.split:
            own, ghost = (ahead == 0) & (members < pairs.split), members >= pairs.split
        else:
            own, ghost = ahead == 0, (ahead > 0) & (ahead <= farthest)
        blocks.append((members[own], members[ghost & near]))
    own, ghosts = (xp.concat(column) for column in zip(*blocks, strict=True))
    return own, ghosts


class TileEvaluator:
    """A summation's pair passes on a device, evaluated one tile at a time. Threads may share an instance."""

    def __init__(self, backend: Backend, summation: Summation, shape: tuple[int, ...]) -> None:
        xp, groups = backend.xp, summation.terms.groups
        self._backend, self._summation, self._shape = backend, summation, shape
        self._passes = [pairs_on_device(xp, pairs) for pairs in summation.terms.pairs]
        self._groups = groups and groups._replace(labels=xp.asarray(groups.labels))

    def __call__(self, frames: DeviceFrames, boxless: Bools, tile: int) -> Iterator[PartialSum]:
        """Yield the partial sums of one tile for a batch. `boxless` tells for each frame whether it has no box.

        The tile holds different atoms in each frame, so the frames are taken one by one.
        """
        xp, summation = self._backend.xp, self._summation
        totals = summation._replace(compute_flags=ComputeFlags(summation.compute_flags.virial)).zeros(xp, len(boxless))
        for frame, box in enumerate(frames.host_box):
            positions = frames.positions[frame, ...]
            for pairs in self._passes:
                if subsystem := cut_tile(xp, pairs, positions, box, self._shape, tile, boxless=boxless[frame]):
                    yield from summation.partial_sums(self._evaluate(subsystem, totals, frame), frame, subsystem.atoms)
        yield from summation.partial_sums(totals)

    def _evaluate(self, tile: Tile, totals: Sums, frame: int) -> Sums:
        """Add the tile's totals to those of its frame in `totals`, and return its per-atom sums."""
        xp, count, compute_flags = self._backend.xp, tile.atoms.shape[0], self._summation.compute_flags
        groups = self._groups and self._groups._replace(labels=xp.take(self._groups.labels, tile.atoms))
        atom_sums = replace(Sums.zeros(xp, 1, count, compute_flags), energy=None, virial=None)
        frame_sums = totals.map(lambda array: array[frame : frame + 1, ...])
        sums = replace(atom_sums, energy=frame_sums.energy, virial=frame_sums.virial, by_group=frame_sums.by_group)
        for operator in self._backend.load(TermSet(pairs=tile.passes, groups=groups), count, compute_flags):
            operator(tile.frame, sums)
        return atom_sums
