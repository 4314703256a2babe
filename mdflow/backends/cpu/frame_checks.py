"""The loops that test whether frames belong to their box and topology. cuda/src/frame_checks.cu does the same."""

import math
from typing import NamedTuple

import numpy as np

from mdflow.backends.cpu.jit import inner, kernel
from mdflow.backends.cpu.space import Vector, cross, dot, nearest, plus, row, scaled
from mdflow.backends.protocol import FrameScan
from mdflow.model.arrays import Ints, Reals
from mdflow.model.terms import CONTACT_BIN_RATIO, CONTACT_BINS, BondLimits, ContactSample

_MAX_CELLS = 1024
"""The most cells along each cell vector."""
_IMAGE_RADIX = 1021
"""An atom's three image counts are the digits of one number in this radix."""
_BINS_PER_LOG_SQUARE = 1 / (2 * math.log(CONTACT_BIN_RATIO))


def bond_scan(bonds: BondLimits) -> FrameScan:
    """Implement `Backend.bond_scan`."""
    atoms, squares = np.ascontiguousarray(bonds.atoms, np.int32), np.ascontiguousarray(bonds.limits**2)

    def scan(positions: Reals, box: Reals) -> Ints:
        broken = np.zeros((len(positions), 2), np.int32)
        _find_broken_bonds(positions, box, atoms, squares, broken)
        return broken

    return scan


@kernel
def _find_broken_bonds(positions: Reals, boxes: Reals, atoms: Ints, squares: Reals, broken: Ints) -> None:
    for frame in range(len(positions)):
        points, box = positions[frame], boxes[frame]
        for bond in range(len(atoms)):
            direct = plus(row(points, atoms[bond, 1]), -1.0, row(points, atoms[bond, 0]))
            if squares[bond, 0] <= dot(direct, direct) <= squares[bond, 1]:
                continue
            image = nearest(direct, box)
            if not squares[bond, 0] <= dot(image, image) <= squares[bond, 1]:
                crosses = int(dot(image, image) < 0.999 * dot(direct, direct))
                broken[frame, crosses] = max(broken[frame, crosses], atoms[bond, 0] + 1)


class _Grid(NamedTuple):
    """A sample's atoms in linked cells. The cells are hashed into buckets, so that empty space takes no memory."""

    atoms: Ints
    indices: Ints
    """Each member's cell index along each cell vector, with shape (member, 3). A *member* is an atom of the sample."""
    offsets: Reals
    """Each member's position within its cell, in cells, with shape (member, 3)."""
    cells: Ints
    """The number of each member's cell."""
    images: Ints
    """The periodic image in which the file has each member, as a number in `_IMAGE_RADIX`."""
    following: Ints
    """The next member in the same bucket, or -1."""
    heads: Ints
    """The first member in each bucket, or -1."""
    bucket_bits: int


def contact_scan(sample: ContactSample) -> FrameScan:
    """Implement `Backend.contact_scan`."""
    atoms, size = np.ascontiguousarray(sample.atoms, np.int32), len(sample.atoms)
    bucket_bits = size.bit_length() + 2

    def scan(positions: Reals, box: Reals) -> Ints:
        cells, images, following = np.empty((3, size), np.int64)
        indices, heads = np.empty((size, 3), np.int32), np.empty(1 << bucket_bits, np.int32)
        grid = _Grid(atoms, indices, np.empty((size, 3)), cells, images, following, heads, bucket_bits)
        counts = np.zeros((len(positions), 2, CONTACT_BINS), np.int32)
        _count_contacts(positions, box, grid, sample.reach, sample.bonded_span, counts)
        return counts

    return scan


@kernel
def _count_contacts(positions: Reals, boxes: Reals, grid: _Grid, reach: float, bonded_span: int, counts: Ints) -> None:
    for frame in range(len(positions)):
        if boxes[frame, 0, 0] > 0:
            shape = _cell_counts(boxes[frame], reach)
            _link_cells(positions[frame], boxes[frame], shape, grid)
            _search_cells(boxes[frame], shape, grid, reach, bonded_span, counts[frame])


@inner
def _cell_counts(box: Reals, reach: float) -> tuple[int, int, int]:
    """Return how many cells of at least `reach` in width fit along each cell vector."""
    a, b, c = row(box, 0), row(box, 1), row(box, 2)
    room, bc, ca = a[0] * b[1] * c[2] / reach, cross(b, c), cross(c, a)
    counts = room / math.sqrt(dot(bc, bc)), room / math.sqrt(dot(ca, ca)), c[2] / reach
    return _clipped(counts[0]), _clipped(counts[1]), _clipped(counts[2])


@inner
def _clipped(cells: float) -> int:
    return int(min(max(cells, 1.0), _MAX_CELLS))


@inner
def _bucket(cell: int, bits: int) -> int:
    return (cell * 2654435761 & 0xFFFFFFFF) >> (32 - bits)


@inner
def _wrapped(index: int, cells: int) -> tuple[int, int]:
    """Wrap a cell index that is at most one outside the grid. Also return by how many boxes it lay outside."""
    boxes = (index >= cells) - (index < 0)
    return index - boxes * cells, boxes


@inner
def _along_cell_vectors(v: Vector, box: Reals) -> Vector:
    c = v[2] / box[2, 2]
    b = (v[1] - c * box[2, 1]) / box[1, 1]
    return (v[0] - c * box[2, 0] - b * box[1, 0]) / box[0, 0], b, c


@inner
def _link_cells(positions: Reals, box: Reals, shape: tuple[int, int, int], grid: _Grid) -> None:
    """Insert each member into the linked list of its cell's bucket."""
    for bucket in range(len(grid.heads)):
        grid.heads[bucket] = -1
    for member in range(len(grid.atoms)):
        fractions = _along_cell_vectors(row(positions, grid.atoms[member]), box)
        cell, image = 0, 0
        for axis in range(3):
            whole = math.floor(fractions[axis])
            within = (fractions[axis] - whole) * shape[axis]
            index = max(min(int(within), shape[axis] - 1), 0)
            grid.indices[member, axis], grid.offsets[member, axis] = index, within - index
            cell, image = cell * shape[axis] + index, image * _IMAGE_RADIX + whole
        bucket = _bucket(cell, grid.bucket_bits)
        grid.cells[member], grid.images[member] = cell, image
        grid.following[member], grid.heads[bucket] = grid.heads[bucket], member


@inner
def _search_cells(
    box: Reals, shape: tuple[int, int, int], grid: _Grid, reach: float, bonded_span: int, counts: Ints
) -> None:
    """Let each member search its own cell and half of the neighbouring ones."""
    # The edges of a cell, in units of the reach.
    a, b = scaled(1 / (shape[0] * reach), row(box, 0)), scaled(1 / (shape[1] * reach), row(box, 1))
    c = scaled(1 / (shape[2] * reach), row(box, 2))
    for member in range(len(grid.atoms)):
        for neighbour in range(13, 27):
            dx, dy, dz = neighbour // 9 - 1, neighbour // 3 % 3 - 1, neighbour % 3 - 1
            x, boxes_x = _wrapped(grid.indices[member, 0] + dx, shape[0])
            y, boxes_y = _wrapped(grid.indices[member, 1] + dy, shape[1])
            z, boxes_z = _wrapped(grid.indices[member, 2] + dz, shape[2])
            cell = (x * shape[1] + y) * shape[2] + z
            shift = (boxes_x * _IMAGE_RADIX + boxes_y) * _IMAGE_RADIX + boxes_z
            corner = plus((float(dx), float(dy), float(dz)), -1.0, row(grid.offsets, member))
            # In its own cell a member meets only those that follow it in the list, so a pair counts once.
            other = grid.following[member] if neighbour == 13 else grid.heads[_bucket(cell, grid.bucket_bits)]
            while other >= 0:
                separation = plus(corner, 1.0, row(grid.offsets, other))
                vector = plus(plus(scaled(separation[0], a), separation[1], b), separation[2], c)
                square = dot(vector, vector)
                unbonded = abs(grid.atoms[other] - grid.atoms[member]) > bonded_span
                if (square < 1) & (grid.cells[other] == cell) & unbonded:
                    crosses = int(grid.images[other] - grid.images[member] != shift)
                    counts[crosses, int(min(math.log(square) * _BINS_PER_LOG_SQUARE, CONTACT_BINS - 1.0))] += 1
                other = grid.following[other]
