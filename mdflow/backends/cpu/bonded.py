"""Bonded terms and CMAP, in float64.

An interaction is a chain of links, the vectors from each of its atoms to the next. A geometry gives its coordinate and
that coordinate's gradient with respect to each link; forces and virial follow from those in the same way for all.
"""

import math

import numpy as np

from mdflow.backends.cpu import forms
from mdflow.backends.cpu.jit import inner, kernel
from mdflow.backends.cpu.space import Vector, add_outer, cross, dot, nearest, plus, row, scaled
from mdflow.backends.cpu.totals import Totals, book, totals
from mdflow.backends.protocol import Operator
from mdflow.model.arrays import Ints, Reals
from mdflow.model.system import Bonded
from mdflow.model.terms import CmapPatches, Groups

_COLLINEAR = 1e-11
"""The squared sine below which three atoms span no plane, and a dihedral exerts no force."""


def bonded_operator(group: Bonded, groups: Groups | None = None) -> Operator:
    form, term = forms.NAMES.index(group.form), group.term
    atoms, parameters = np.array(group.atoms, np.int32, order="C"), np.array(group.parameters, np.float64, order="C")
    return lambda frames, sums: _bonded(
        frames.positions, frames.box, form, atoms, parameters, totals(sums, term, groups)
    )


def cmap_operator(patches: CmapPatches) -> Operator:
    atoms, grid = (np.array(array, np.int32, order="C") for array in (patches.atoms, patches.grid))
    coefficients = np.array(patches.coefficients, order="C")
    return lambda frames, sums: _cmap(frames.positions, frames.box, atoms, grid, coefficients, totals(sums, "cmap"))


@inner
def _link(positions: Reals, box: Reals, atoms: Ints, link: int) -> Vector:
    return nearest(plus(row(positions, atoms[link + 1]), -1.0, row(positions, atoms[link])), box)


@inner
def _ratio(top: float, bottom: float) -> float:
    return top / bottom if bottom else 0.0


@inner
def _distance(a: Vector) -> tuple[float, tuple[Vector]]:
    r = math.sqrt(dot(a, a))
    return r, (scaled(_ratio(1.0, r), a),)


@inner
def _angle(a: Vector, b: Vector) -> tuple[float, tuple[Vector, Vector]]:
    normal = cross(a, b)
    area = math.sqrt(dot(normal, normal))
    return math.atan2(area, -dot(a, b)), (
        scaled(_ratio(1.0, area * dot(a, a)), cross(normal, a)),
        scaled(_ratio(1.0, area * dot(b, b)), cross(b, normal)),
    )


@inner
def _dihedral(a: Vector, b: Vector, c: Vector) -> tuple[float, tuple[Vector, Vector, Vector]]:
    m, n, axis2 = cross(a, b), cross(b, c), dot(b, b)
    axis = math.sqrt(axis2)
    lever = axis if min(dot(m, m), dot(n, n)) > _COLLINEAR * axis2 * axis2 else 0.0
    first, last = scaled(_ratio(lever, dot(m, m)), m), scaled(_ratio(lever, dot(n, n)), n)
    middle = plus(scaled(-_ratio(dot(a, b), axis2), first), -_ratio(dot(c, b), axis2), last)
    return math.atan2(axis * dot(a, n), dot(m, n)), (first, middle, last)


@inner
def _pull(
    out: Totals,
    frame: int,
    atoms: Ints,
    first: int,
    links: tuple[Vector, ...],
    gradients: tuple[Vector, ...],
    slope: float,
) -> None:
    """Add the forces and the virial of an energy with this slope, along the chain that starts at atom `first`."""
    for link in range(len(links)):
        force = scaled(-slope, gradients[link])
        if out.virial.size:
            add_outer(out.virial[frame], links[link], force)
        if out.atom_virial.size:
            for atom in atoms:
                add_outer(out.atom_virial[frame, atom], links[link], scaled(1 / len(atoms), force))
        if out.forces.size:
            for axis in range(3):
                out.forces[frame, atoms[first + link + 1], axis] += force[axis]
                out.forces[frame, atoms[first + link], axis] -= force[axis]


@inner
def _share(out: Totals, frame: int, atoms: Ints, energy: float) -> None:
    if out.atom_energy.size:
        for atom in atoms:
            out.atom_energy[frame, atom] += energy / len(atoms)


@kernel
def _bonded(positions: Reals, boxes: Reals, form: int, chains: Ints, parameters: Reals, out: Totals) -> None:
    for frame in range(len(positions)):
        _bonded_frame(positions[frame], boxes[frame], form, chains, parameters, out, frame)


@inner
def _bonded_frame(x: Reals, box: Reals, form: int, chains: Ints, parameters: Reals, out: Totals, frame: int) -> None:
    total = 0.0
    for index in range(len(chains)):
        atoms, p = chains[index], parameters[index]
        a = _link(x, box, atoms, 0)
        if len(atoms) == 2:
            r, along = _distance(a)
            energy, slope = forms.of_distance(form, r, p)
            _pull(out, frame, atoms, 0, (a,), along, slope)
            if out.ledger.matrix.size:
                book(out.ledger, frame, out.ledger.labels[atoms[0]], out.ledger.labels[atoms[1]], energy)
        elif len(atoms) == 3:
            b = _link(x, box, atoms, 1)
            theta, opening = _angle(a, b)
            energy, slope = forms.of_angle(form, theta, p)
            _pull(out, frame, atoms, 0, (a, b), opening, slope)
        else:
            b, c = _link(x, box, atoms, 1), _link(x, box, atoms, 2)
            phi, twisting = _dihedral(a, b, c)
            energy, slope = forms.of_dihedral(form, phi, p)
            _pull(out, frame, atoms, 0, (a, b, c), twisting, slope)
        total += energy
        _share(out, frame, atoms, energy)
    out.energy[frame, out.term] += total


@inner
def _patch(angle: float, patches: int) -> tuple[int, float]:
    """Which patch holds an angle, and how far across it the angle lies."""
    place = (angle / math.tau + 0.5) * patches
    patch = min(int(place), patches - 1) if place > 0 else 0
    return patch, place - patch


@kernel
def _cmap(positions: Reals, boxes: Reals, chains: Ints, grids: Ints, coefficients: Reals, out: Totals) -> None:
    patches = coefficients.shape[1]
    for frame in range(len(positions)):
        x, box = positions[frame], boxes[frame]
        for index in range(len(chains)):
            atoms = chains[index]
            a, b = _link(x, box, atoms, 0), _link(x, box, atoms, 1)
            c, d = _link(x, box, atoms, 2), _link(x, box, atoms, 3)
            (phi, phi_gradients), (psi, psi_gradients) = _dihedral(a, b, c), _dihedral(b, c, d)
            (i, u), (j, v) = _patch(phi, patches), _patch(psi, patches)
            energy = slope_u = slope_v = 0.0
            for power in range(3, -1, -1):
                k = coefficients[grids[index], i, j, power]
                slope_u = slope_u * u + energy
                energy = energy * u + ((k[3] * v + k[2]) * v + k[1]) * v + k[0]
                slope_v = slope_v * u + (3 * k[3] * v + 2 * k[2]) * v + k[1]
            out.energy[frame, out.term] += energy
            _share(out, frame, atoms, energy)
            _pull(out, frame, atoms, 0, (a, b, c), phi_gradients, slope_u * patches / math.tau)
            _pull(out, frame, atoms, 1, (b, c, d), psi_gradients, slope_v * patches / math.tau)
