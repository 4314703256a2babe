"""The pair traversal: each cluster against its neighbours, one atom at a time.

An atom's pairs are summed in working precision, and the atoms' sums in float64.
"""

import numpy as np

from mdflow.backends.columns import CLUSTER, grid_shapes, most_cells
from mdflow.backends.cpu.jit import allocator, inner, kernel
from mdflow.backends.cpu.lanes import LANES, load, store, total, where, zeros
from mdflow.backends.cpu.potentials import Potential, Scratch, evaluate, flatten
from mdflow.backends.cpu.search import Grid, Neighbours, find_neighbours, sort_frame
from mdflow.backends.cpu.switches import SPARE_ROWS
from mdflow.backends.cpu.tiles import TILE, look_from, take_tile
from mdflow.backends.cpu.totals import UPPER, Totals, add_symmetric, book, book_each, totals
from mdflow.backends.images import images_to_try
from mdflow.backends.protocol import DeviceFrames, Operator
from mdflow.model.arrays import Ints, Reals
from mdflow.model.sums import Sums
from mdflow.model.terms import Groups, Pairs

_FIRST_CAPACITY = 2064
"""Neighbours of a cluster: whole vectors, and more than a tile. At a power of two, rows would compete for the cache."""
_CACHE_LINE = 64
"""Rows start on a multiple of so many bytes, so that no vector straddles two lines."""
_ENERGY, _HELD = 3, 10
"""Until its cluster is finished, a neighbour's sums are held in rows: force, energy and the virial's upper triangle."""


def pair_operator(pairs: Pairs, real: type[np.floating], groups: Groups | None) -> Operator:
    atoms, offsets, partners = (
        np.array(array, np.int32) for array in (pairs.atoms, pairs.exclusions.offsets, pairs.exclusions.indices)
    )
    potential, cells = flatten(pairs, real), most_cells(len(atoms))
    stretch = np.array([[]] if pairs.stretch is None else pairs.stretch, real, order="C")

    def add(frames: DeviceFrames, sums: Sums) -> None:
        points = np.zeros((4, len(atoms) + LANES), real)
        grid = Grid(points, *(np.empty(n, np.int32) for n in (len(atoms),) * 2 + (cells + 1,)))
        shapes = np.stack([grid_shapes(frames.box, len(side), pairs.cutoff) for side in pairs.sides], axis=1)
        images = images_to_try(frames.box, pairs.cutoff) if pairs.counting else np.zeros((len(shapes), 2), np.int32)
        arguments = shapes, images, stretch, atoms, pairs.split, (offsets, partners), pairs.cutoff, potential, grid
        _pairs(frames.positions, frames.box, *arguments, totals(sums, pairs.term, groups))

    return add


@allocator
def _buffers(capacity: int, like: Reals) -> tuple[Neighbours, Neighbours, Scratch, Ints, Ints, Reals]:
    rows, ints = 10 + SPARE_ROWS + _HELD, np.zeros((3, capacity), np.int32)
    memory = np.zeros(rows * capacity + _CACHE_LINE, like.dtype)
    first = -np.int64(memory.ctypes.data) % _CACHE_LINE // memory.itemsize
    reals = memory[first : first + rows * capacity].reshape(rows, capacity)
    near = Neighbours(reals[0], reals[1], reals[2], reals[3], ints[0])
    apart = Neighbours(reals[4], reals[5], reals[6], reals[3], ints[0])
    work = Scratch(reals[7], reals[8], reals[9], reals[10:-_HELD])
    return near, apart, work, ints[1], ints[2], reals[-_HELD:]


@kernel
def _pairs(
    positions: Reals,
    boxes: Reals,
    shapes: Ints,
    images: Ints,
    stretch: Reals,
    atoms: Ints,
    split: int,
    exclusions: tuple[Ints, Ints],
    cutoff: float,
    potential: Potential,
    grid: Grid,
    out: Totals,
) -> None:
    near, apart, work, earlier, labels, held = _buffers(np.int64(_FIRST_CAPACITY), positions)
    latest, owned = np.zeros(len(atoms), np.int32), split or len(atoms)
    for frame in range(len(positions)):
        box, searched, tiled = boxes[frame], shapes[frame, -1], images[frame, 0] > 0
        view = box, images[frame], stretch
        for number in range(shapes.shape[1]):
            side = range(owned, len(atoms)) if number else range(owned)
            sort_frame(positions[frame], box, shapes[frame, number], atoms, side, potential.values, grid)
        for first in range(0, owned, CLUSTER):
            cluster = range(first, min(first + CLUSTER, owned))
            begin = split or cluster.stop
            # A search is one round. There is a tile even if it is empty, for the pairs within the last cluster.
            for start in range(begin, len(atoms) + 1 if tiled else begin + 1, TILE):
                while True:
                    if tiled:
                        count = take_tile(grid, cluster, range(start, min(start + TILE, len(atoms))), near)
                    else:
                        count = find_neighbours(grid, box, searched, cutoff, cluster, split > 0, near)
                    if count < len(near.x):
                        break
                    near, apart, work, earlier, labels, held = _buffers(2 * count + LANES, positions)
                others_only = split > 0 or start > begin
                if others_only and count == len(cluster):
                    continue
                if out.ledger.matrix.size:
                    for j in range(count):
                        labels[j] = out.ledger.labels[np.uint32(atoms[np.uint32(grid.atom[np.uint32(near.slot[j])])])]
                found, chains = (near, apart, count, labels, others_only), (latest, earlier)
                _cluster(grid, cluster, found, view, chains, exclusions, cutoff, potential, work, held, out, frame)
                if out.forces.size or out.atom_energy.size:
                    _hand_in(held, near.slot[:count], grid.atom, atoms, out, frame)


@inner
def _cluster(
    grid: Grid,
    cluster: range,
    found: tuple[Neighbours, Neighbours, int, Ints, bool],
    view: tuple[Reals, Ints, Reals],
    chains: tuple[Ints, Ints],
    exclusions: tuple[Ints, Ints],
    cutoff: float,
    potential: Potential,
    work: Scratch,
    held: Reals,
    out: Totals,
    frame: int,
) -> None:
    """Unless `others_only`, the pairs within the cluster count too."""
    (given, apart, count, labels, others_only), (box, images, stretch) = found, view
    moved = images[0] > 0 or stretch.size > 0
    near = apart if moved else given
    alike = out.ledger.matrix.size > 0 and _all_equal(labels, count)
    _chain(near.slot, count, chains)
    offsets, partners = exclusions
    padded, cutoff2 = -(-count // LANES) * LANES, near.x.dtype.type(cutoff * cutoff)
    for i in range(len(cluster)):
        if moved:
            look_from(given, i, box, images, stretch, apart, work.spare, padded)
        _distances(near, i, cutoff2, work.r2, padded)
        # A pair is dropped by moving it to the cutoff.
        for j in range(len(cluster) if others_only else i + 1):
            work.r2[j] = cutoff2
        for j in range(count, padded):
            work.r2[j] = cutoff2
        atom = grid.atom[cluster.start + i]
        for entry in range(offsets[atom], offsets[atom + 1]):
            _drop(grid.slot[partners[entry]], near.slot, count, chains, cutoff2, work.r2)

        energy = evaluate(potential, cutoff2, near.value, i, work, padded)
        out.energy[frame, out.term] += energy
        if alike:
            book(out.ledger, frame, labels[i], labels[i], energy)
        elif out.ledger.matrix.size:
            book_each(out.ledger, frame, labels[i], labels, work.first, count)
        if out.virial.size:
            _add_virial(near, i, work.scale, padded, out.virial[frame])
        if out.forces.size:
            for axis, along in enumerate((near.x, near.y, near.z)):
                _hold_force(held[axis], i, along, work.scale, padded)
        if out.atom_energy.size:
            _hold_energy(held[_ENERGY], i, work.first, padded)
        if out.atom_virial.size:
            axes = near.x, near.y, near.z
            for entry, (a, b) in enumerate(UPPER):
                _hold_virial(held[_ENERGY + 1 + entry], i, axes[a], axes[b], work.scale, padded)


@inner
def _chain(slots: Ints, count: int, chains: tuple[Ints, Ints]) -> None:
    """An excluded atom may be among the neighbours as several images: link the places that hold each slot."""
    latest, earlier = chains
    for j in range(count):
        slot = np.uint32(slots[j])
        earlier[j], latest[slot] = latest[slot], j


@inner
def _drop(slot: int, slots: Ints, count: int, chains: tuple[Ints, Ints], cutoff2: float, r2: Reals) -> None:
    """Links are never cleared, so a chain ends at the first that does not lead back to a place with this slot."""
    latest, earlier = chains
    j, previous = latest[slot], count
    while j < previous and slots[j] == slot:
        r2[j] = cutoff2
        j, previous = earlier[j], j


@inner
def _all_equal(labels: Ints, count: int) -> bool:
    differences = 0
    for j in range(count):
        differences |= labels[j] ^ labels[0]
    return differences == 0


@inner
def _distances(near: Neighbours, i: int, cutoff2: float, r2: Reals, count: int) -> None:
    """Squared, and held to the cutoff, beyond which the potentials' polynomials would grow without bound."""
    x, y, z = near.x[i], near.y[i], near.z[i]
    for j in range(0, count, LANES):
        dx, dy, dz = x - load(near.x, j), y - load(near.y, j), z - load(near.z, j)
        square = dx * dx + dy * dy + dz * dz
        store(r2, j, where(square < cutoff2, square, cutoff2))


@inner
def _add_virial(near: Neighbours, i: int, scale: Reals, count: int, virial: Reals) -> None:
    x, y, z = near.x[i], near.y[i], near.z[i]
    xx = xy = xz = yy = yz = zz = zeros(scale)
    for j in range(0, count, LANES):
        dx, dy, dz = x - load(near.x, j), y - load(near.y, j), z - load(near.z, j)
        factor = load(scale, j)
        fx, fy, fz = factor * dx, factor * dy, factor * dz
        xx, xy, xz, yy, yz, zz = xx + fx * dx, xy + fx * dy, xz + fx * dz, yy + fy * dy, yz + fy * dz, zz + fz * dz
    add_symmetric(virial, (total(xx), total(xy), total(xz), total(yy), total(yz), total(zz)))


@inner
def _hold_force(held: Reals, i: int, along: Reals, scale: Reals, count: int) -> None:
    own, summed = along[i], zeros(held)
    for j in range(0, count, LANES):
        force = load(scale, j) * (own - load(along, j))
        summed += force
        store(held, j, load(held, j) - force)
    held[i] += total(summed)


@inner
def _hold_energy(held: Reals, i: int, energies: Reals, count: int) -> None:
    summed = zeros(held)
    for j in range(0, count, LANES):
        summed += load(energies, j)
        store(held, j, load(held, j) + load(energies, j))
    held[i] += total(summed)


@inner
def _hold_virial(held: Reals, i: int, u: Reals, v: Reals, scale: Reals, count: int) -> None:
    own_u, own_v, summed = u[i], v[i], zeros(held)
    for j in range(0, count, LANES):
        virial = load(scale, j) * (own_u - load(u, j)) * (own_v - load(v, j))
        summed += virial
        store(held, j, load(held, j) + virial)
    held[i] += total(summed)


@inner
def _hand_in(held: Reals, slots: Ints, members: Ints, atoms: Ints, out: Totals, frame: int) -> None:
    """Empty the rows into the sums. A pair's energy and virial go in halves to its atoms."""
    for j in range(len(slots)):
        atom = np.uint32(atoms[np.uint32(members[np.uint32(slots[j])])])
        if out.forces.size:
            for axis in range(3):
                out.forces[frame, atom, axis] += held[axis, j]
        if out.atom_energy.size:
            out.atom_energy[frame, atom] += held[_ENERGY, j] / 2
        if out.atom_virial.size:
            for entry, (a, b) in enumerate(UPPER):
                out.atom_virial[frame, atom, a, b] += held[_ENERGY + 1 + entry, j] / 2
                if a != b:
                    out.atom_virial[frame, atom, b, a] += held[_ENERGY + 1 + entry, j] / 2
    for row in range(_HELD if out.atom_virial.size else _ENERGY + (out.atom_energy.size > 0)):
        for j in range(-(-len(slots) // LANES) * LANES):
            held[row, j] = 0
