"""A frame's pairs, one tile at a time.

Tiles cut the cell into equal parts along its vectors. A tile *owns* the atoms in it, and its *ghosts* are the other
atoms that may be within the cutoff of those. Of any two tiles only one takes ghosts from the other, so each pair
counts once. The back end sees a small system of its own: these atoms, their exclusions, and a box that just holds them.

Where there is no box, or the range has no end within it, the tiles are blocks of atom indices.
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
from mdflow.physics.geometry.cell import faces
from mdflow.physics.partition.passes import across, among, resident
from mdflow.physics.partition.summation import Summation

_BLOCK = 1 << 19
"""Atoms that are sorted out at once. Each takes about 100 bytes meanwhile."""
_MARGIN = 1.001
"""On the cutoff, for the rounding of positions."""
_NOTCHES = 256
"""A tile's box is a whole number of these parts of the cell, so that a lattice keeps its exact distances."""


def spans(box: Reals, cutoff: float, shape: tuple[int, ...]) -> Reals:
    """The fraction of each cell vector that a tile covers with its ghosts."""
    normals, volume = faces(np, box)
    margins = _MARGIN * cutoff * np.linalg.norm(normals / volume, axis=0)
    return np.minimum(np.ceil((1 / np.array(shape) + 2 * margins) * _NOTCHES) / _NOTCHES, 1.0)


class _Region:
    """Where one tile lies in one frame."""

    def __init__(self, xp: Any, box: Reals, cutoff: float, shape: tuple[int, ...], tile: int) -> None:
        (normals, volume), lengths = faces(np, box), spans(box, cutoff, shape)
        middle = (np.array(np.unravel_index(tile, shape)) + 0.5) / shape
        self._xp, self.box = xp, (box * lengths[:, None])[None]
        table = [*normals / volume, *box * (lengths < 1)[:, None], middle, lengths / 2, shape]
        rows = xp.asarray(np.array([*table, (shape[1] * shape[2], shape[2], 1)]))
        self._inverse, self._shortened = rows[0:3, :], rows[3:6, :]
        self._middle, self._reach, self._shape, self._strides = (rows[row, :] for row in range(6, 10))

    def locate(self, positions: Array) -> tuple[Array, Array]:
        """Each atom's tile, and whether it has an image near this one."""
        xp, places = self._xp, matmul(positions, self._inverse)
        places -= xp.floor(places)
        # Just below a whole number, the difference rounds to 1.
        tiles = dot(xp.minimum(xp.floor(places * self._shape), self._shape - 1), self._strides)[:, 0]
        places -= self._middle
        return tiles, xp.all(xp.abs(places - xp.round(places)) <= self._reach, axis=1)

    def gathered(self, positions: Array) -> Array:
        """The images that belong in `box`."""
        xp = self._xp
        shifts = xp.round(matmul(positions, self._inverse) - self._middle)
        return xp.astype(positions - matmul(shifts, self._shortened), positions.dtype)


class Tile(NamedTuple):
    """One pass in one frame."""

    atoms: Array
    """Those that it owns, and then its ghosts."""
    passes: tuple[Pairs, ...]
    """In the numbering of `atoms`."""
    frame: DeviceFrames


def cut_tile(
    xp: Any, pairs: Pairs, positions: Array, box: Reals, shape: tuple[int, ...], tile: int, *, boxless: bool
) -> Tile | None:
    """None if it has no pairs."""
    by_index = boxless or (pairs.counting and images_to_try(box[None], pairs.cutoff).any())
    region = None if by_index else _Region(xp, box, pairs.cutoff, shape, tile)
    own, ghosts = _members(xp, pairs, positions, region, math.prod(shape), tile)
    owned, members = own.shape[0], xp.concat([own, ghosts])
    if not owned or (pairs.split and not ghosts.shape[0]):
        return None
    both = among(xp, pairs, members)
    atoms, numbers = both.atoms, xp.arange(members.shape[0], dtype=xp.int32)
    both, passes = replace(both, atoms=numbers), []
    if not pairs.split:
        passes.append(among(xp, both, numbers[:owned]))
    if ghosts.shape[0]:
        passes.append(across(xp, both, owned))
    near = xp.take(positions, atoms, axis=0)
    near, host_box = (region.gathered(near), region.box) if region else (near, box[None])
    return Tile(atoms, tuple(passes), DeviceFrames(near[None, ...], xp.asarray(host_box), host_box))


def _members(
    xp: Any, pairs: Pairs, positions: Array, region: _Region | None, tiles: int, tile: int
) -> tuple[Array, Array]:
    """The atoms that the tile owns, and its ghosts. A split pass owns atoms of its first side, and the second's are
    all ghosts."""
    count, found = pairs.atoms.shape[0], []
    # Counting round the circle of tiles, ghosts come from the half that lies ahead.
    farthest = (tiles - (2 * tile >= tiles)) // 2
    for start in range(0, count, _BLOCK):
        members = xp.arange(start, min(start + _BLOCK, count), dtype=xp.int32)
        if region:
            owners, near = region.locate(xp.take(positions, xp.take(pairs.atoms, members), axis=0))
        else:
            owners, near = xp.astype(members, xp.int64) * tiles // (pairs.split or count), True
        ahead = (owners - tile) % tiles
        if pairs.split:
            own, ghost = (ahead == 0) & (members < pairs.split), members >= pairs.split
        else:
            own, ghost = ahead == 0, (ahead > 0) & (ahead <= farthest)
        found.append((members[own], members[ghost & near]))
    own, ghosts = (xp.concat(column) for column in zip(*found, strict=True))
    return own, ghosts


class Tiler:
    """A summation's pairs on a device. Threads may share it."""

    def __init__(self, backend: Backend, summation: Summation, shape: tuple[int, ...]) -> None:
        xp, groups = backend.xp, summation.terms.groups
        self._backend, self._summation, self._shape = backend, summation, shape
        self._passes = [resident(xp, pairs) for pairs in summation.terms.pairs]
        self._groups = groups and groups._replace(labels=xp.asarray(groups.labels))

    def __call__(self, frames: DeviceFrames, boxless: Bools, tile: int) -> Iterator[PartialSum]:
        """Each frame has other atoms in the tile, so they are taken one by one."""
        xp, whole = self._backend.xp, self._summation
        totals = whole._replace(wanted=ComputeFlags(whole.wanted.virial)).zeros(xp, len(boxless))
        for frame, box in enumerate(frames.host_box):
            positions = frames.positions[frame, ...]
            for pairs in self._passes:
                if found := cut_tile(xp, pairs, positions, box, self._shape, tile, boxless=boxless[frame]):
                    yield from whole.pieces(self._evaluate(found, totals, frame), frame, found.atoms)
        yield from whole.pieces(totals)

    def _evaluate(self, tile: Tile, totals: Sums, frame: int) -> Sums:
        """Adds to the frame's totals, and gives the sums for each atom."""
        xp, count, wanted = self._backend.xp, tile.atoms.shape[0], self._summation.wanted
        groups = self._groups and self._groups._replace(labels=xp.take(self._groups.labels, tile.atoms))
        of_atoms = replace(Sums.zeros(xp, 1, count, wanted), energy=None, virial=None)
        of_frame = totals.map(lambda array: array[frame : frame + 1, ...])
        sums = replace(of_atoms, energy=of_frame.energy, virial=of_frame.virial, by_group=of_frame.by_group)
        for operator in self._backend.load(TermSet(pairs=tile.passes, groups=groups), count, wanted):
            operator(tile.frame, sums)
        return of_atoms
