"""The mesh sum: spread the charges, transform, weigh each wave, and for each atom transform back and gather."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import scipy.fft
from numpy.typing import NDArray

from mdflow.backends.cpu.jit import allocator, inner, kernel
from mdflow.backends.cpu.lanes import LANES, load, store, zeros
from mdflow.backends.cpu.space import fractional, row
from mdflow.backends.cpu.totals import UPPER, Ledger, Totals, add_symmetric, book_each, totals
from mdflow.backends.protocol import DeviceFrames, Operator
from mdflow.model.arrays import Ints, Reals
from mdflow.model.sums import Sums
from mdflow.model.terms import Groups, Mesh

Waves: TypeAlias = NDArray[np.complexfloating]


class _Splines(NamedTuple):
    """Of `LANES` atoms, which are the last axis of each array."""

    first: Ints
    """(xyz, atom): the first mesh point under an atom. It may be the one past the end, which stands for 0."""
    offsets: Reals
    """(xyz, atom): how far beyond that point the atom lies."""
    weights: Reals
    """(xyz, order, atom): of that point and the following ones."""
    slopes: Reals


def _for_kernels(mesh: Mesh) -> Mesh:
    """Numba would compile again for another integer type, or for a read-only array."""
    atoms, charges, deconvolution = np.array(mesh.atoms, np.int32), np.array(mesh.charges), np.array(mesh.deconvolution)
    return replace(mesh, atoms=atoms, charges=charges, deconvolution=deconvolution)


def mesh_operator(mesh: Mesh, real: type[np.floating]) -> Operator:
    mesh = _for_kernels(mesh)
    atoms, charges = mesh.atoms, mesh.charges

    def add(frames: DeviceFrames, sums: Sums) -> None:
        out, inverses = totals(sums, "coulomb_recip"), np.linalg.inv(frames.box)
        for frame, (x, box, inverse) in enumerate(zip(frames.positions, frames.box, inverses, strict=True)):
            waves = _potential(x, box, inverse, mesh, slice(None), out, frame)
            sample = partial(_sample, x, box, atoms, mesh, waves)
            if sums.forces is not None or sums.atom_energy is not None:
                potentials, slopes = sample(real(1))
            if sums.forces is not None:
                sums.forces[frame, atoms] -= charges[:, None] * np.einsum("ac,xc->ax", slopes, inverse * mesh.shape)
            if sums.atom_energy is not None:
                sums.atom_energy[frame, atoms] += charges * potentials / 2
                for (i, j), factors in zip(UPPER, _strains(inverse, mesh, real), strict=True):
                    shares = charges * sample(factors)[0] / 2
                    for a, b in {(i, j), (j, i)}:
                        sums.atom_virial[frame, atoms, a, b] += shares

    return add


def sources_operator(mesh: Mesh, real: type[np.floating], groups: Groups) -> Operator:
    mesh = _for_kernels(mesh)
    atoms, charges, labels = mesh.atoms, mesh.charges, groups.labels[mesh.atoms].astype(np.int32)

    def add(frames: DeviceFrames, sums: Sums) -> None:
        out, inverses = totals(sums, "coulomb_recip", groups), np.linalg.inv(frames.box)
        for frame, (x, box, inverse) in enumerate(zip(frames.positions, frames.box, inverses, strict=True)):
            for first, stop in pairwise(mesh.sources):
                waves = _potential(x, box, inverse, mesh, slice(first, stop), out, frame)
                energies = charges[first:] * _sample(x, box, atoms[first:], mesh, waves, real(1))[0]
                energies[: stop - first] /= 2
                _book_source(out.ledger, frame, labels[first:], energies)

    return add


def _potential(x: Reals, box: Reals, inverse: Reals, mesh: Mesh, source: slice, out: Totals, frame: int) -> Waves:
    """Also adds the energy and the virial. A transform is of one frame: the library would round a batch differently."""
    nx, ny, nz = mesh.shape
    density = np.zeros((nx, ny, nz + LANES), x.dtype)
    _spread(x, box, mesh.atoms[source], mesh.charges[source], mesh.order, density)
    waves = scipy.fft.rfftn(density[..., :nz])
    _solve(waves, inverse, mesh.shape, mesh.alpha, mesh.deconvolution, out, frame)
    return waves


@kernel
def _book_source(ledger: Ledger, frame: int, labels: Ints, energies: Reals) -> None:
    book_each(ledger, frame, labels[0], labels, energies, len(labels))


def _strains(inverse: Reals, mesh: Mesh, real: type[np.floating]) -> Iterator[Reals]:
    """For each entry of the virial, what a wave counts for relative to its energy."""
    nx, ny, nz = mesh.shape
    numbers = np.ix_(np.fft.fftfreq(nx, 1 / nx), np.fft.fftfreq(ny, 1 / ny), np.arange(nz // 2 + 1))
    m: list[Any] = [sum(map(np.multiply, numbers, along)) for along in inverse]
    m2 = m[0] ** 2 + m[1] ** 2 + m[2] ** 2
    m2[0, 0, 0] = np.inf
    decay = 2 * (1 / m2 + (math.pi / mesh.alpha) ** 2)
    return (((i == j) - decay * m[i] * m[j]).astype(real) for i, j in UPPER)


def _sample(x: Reals, box: Reals, atoms: Ints, mesh: Mesh, waves: Waves, factors: Any) -> tuple[Reals, Reals]:
    """The field of the weighted waves at the atoms, and its slopes along the mesh's axes."""
    field = scipy.fft.irfftn(waves * factors, mesh.shape, norm="forward", overwrite_x=True)
    return _gather(x, box, atoms, mesh.order, field)


@allocator
def _empty_splines(order: int) -> _Splines:
    shape = 3, order, LANES
    return _Splines(np.zeros((3, LANES), np.int32), np.zeros((3, LANES)), np.zeros(shape), np.zeros(shape))


@inner
def _fill(splines: _Splines, positions: Reals, box: Reals, atoms: Ints, shape: tuple[int, ...]) -> None:
    """For up to `LANES` atoms at once, since the recursion is serial for each."""
    for lane in range(len(atoms)):
        position = fractional(row(positions, atoms[lane]), box)
        for axis in range(3):
            place = position[axis] * shape[axis]
            splines.first[axis, lane], splines.offsets[axis, lane] = int(place), place - int(place)
    for axis in range(3):
        t, weights, slopes = load(splines.offsets[axis], 0), splines.weights[axis], splines.slopes[axis]
        store(weights[0], 0, zeros(weights) + 1)
        for degree in range(1, len(weights)):
            below, inverse = zeros(weights), 1 / degree
            store(weights[degree], 0, below)
            for k in range(degree + 1):
                here = load(weights[k], 0)
                store(slopes[k], 0, below - here)
                store(weights[k], 0, ((t + (degree - k)) * below + (k + 1 - t) * here) * inverse)
                below = here


@inner
def _wrapped(point: int, points: int) -> Any:
    """Unsigned, which spares an index the test for a negative one."""
    while point >= points:
        point -= points
    return np.uint64(point)


@kernel
def _spread(positions: Reals, box: Reals, atoms: Ints, charges: Reals, order: int, density: Reals) -> None:
    """One vector adds an atom's charge to a line along z, so the order is at most `LANES`.

    Each line has as many spare points, which are wrapped at the end.
    """
    nx, ny, nz = density.shape[0], density.shape[1], density.shape[2] - LANES
    splines, along = _empty_splines(order), np.zeros((LANES, LANES), density.dtype)
    first, weights = splines.first, splines.weights
    for start in range(0, len(atoms), LANES):
        some = atoms[start : start + LANES]
        _fill(splines, positions, box, some, (nx, ny, nz))
        for lane in range(len(some)):
            for k in range(order):
                along[lane, k] = charges[start + lane] * weights[2, k, lane]
        for lane in range(len(some)):
            z, shares = first[2, lane], load(along[lane], 0)
            for i in range(order):
                plane = density[_wrapped(first[0, lane] + i, nx)]
                for j in range(order):
                    line = plane[_wrapped(first[1, lane] + j, ny)]
                    store(line, z, load(line, z) + weights[0, i, lane] * weights[1, j, lane] * shares)
    for i in range(nx):
        for j in range(ny):
            for k in range(nz, nz + order):
                density[i, j, _wrapped(k, nz)] += density[i, j, k]


@kernel
def _solve(
    waves: Waves,
    inverse: Reals,
    shape: tuple[int, int, int],
    alpha: float,
    deconvolution: Reals,
    out: Totals,
    frame: int,
) -> None:
    """Add each wave's energy and virial, and turn the waves of the charge into those of the potential."""
    nx, ny, nz = shape
    damping, prefactor = (math.pi / alpha) ** 2, inverse[0, 0] * inverse[1, 1] * inverse[2, 2] / math.pi
    total = xx = xy = xz = yy = yz = zz = 0.0
    for i in range(nx):
        for j in range(ny):
            a, b = i - nx * (2 * i >= nx), j - ny * (2 * j >= ny)
            x, y = a * inverse[0, 0], a * inverse[1, 0] + b * inverse[1, 1]
            for k in range(waves.shape[2]):
                z = a * inverse[2, 0] + b * inverse[2, 1] + k * inverse[2, 2]
                m2 = x * x + y * y + z * z
                if m2 == 0:
                    waves[i, j, k] = 0
                    continue
                smoothing = deconvolution[i] * deconvolution[nx + j] * deconvolution[nx + ny + k]
                weight = prefactor * smoothing * math.exp(-damping * m2) / m2
                wave = waves[i, j, k]
                waves[i, j, k] = wave * weight
                # The real transform leaves out the mirror image of all planes but the first and an even last.
                energy = weight * (wave.real**2 + wave.imag**2) * (0.5 if k == 0 or 2 * k == nz else 1.0)
                s = 2 * energy * (1 / m2 + damping)
                total += energy
                xx, xy, xz = xx + s * x * x, xy + s * x * y, xz + s * x * z
                yy, yz, zz = yy + s * y * y, yz + s * y * z, zz + s * z * z
    out.energy[frame, out.term] += total
    if out.virial.size:
        add_symmetric(out.virial[frame], (total - xx, -xy, -xz, total - yy, -yz, total - zz))


@kernel
def _gather(positions: Reals, box: Reals, atoms: Ints, order: int, field: Reals) -> tuple[Reals, Reals]:
    splines, values, slopes = _empty_splines(order), np.zeros(len(atoms)), np.zeros((len(atoms), 3))
    for start in range(0, len(atoms), LANES):
        some = atoms[start : start + LANES]
        _fill(splines, positions, box, some, field.shape)
        for lane in range(len(some)):
            at = start + lane
            values[at], slopes[at, 0], slopes[at, 1], slopes[at, 2] = _interpolate(splines, lane, field)
    return values, slopes


@inner
def _interpolate(splines: _Splines, lane: int, field: Reals) -> tuple[float, float, float, float]:
    """The field at one atom, and its three slopes."""
    (first, _, w, slope), (nx, ny, nz), order = splines, field.shape, splines.weights.shape[1]
    value = a = b = c = 0.0
    for i in range(order):
        plane = field[_wrapped(first[0, lane] + i, nx)]
        for j in range(order):
            line, level, rise = plane[_wrapped(first[1, lane] + j, ny)], 0.0, 0.0
            for k in range(order):
                here = line[_wrapped(first[2, lane] + k, nz)]
                level, rise = level + here * w[2, k, lane], rise + here * slope[2, k, lane]
            value += level * w[0, i, lane] * w[1, j, lane]
            a += level * slope[0, i, lane] * w[1, j, lane]
            b += level * w[0, i, lane] * slope[1, j, lane]
            c += rise * w[0, i, lane] * w[1, j, lane]
    return value, a, b, c
