"""Virtual sites: placing them from their parent atoms, and spreading their forces back onto those.

Each kind of site has a *construction*, a function in `CONSTRUCTIONS`. It takes the vectors a, b, c from the anchor to
the other parents, and then the parameters p, q, s (see `Sites` for the formulas). It returns the site's offset from the
anchor, and the *adjoint*: a function from the force on the site to the forces on those other parents.
"""

from collections.abc import Callable, Sequence
from types import ModuleType
from typing import TypeAlias

import numpy as np

from mdflow.backends.protocol import Backend
from mdflow.model.arrays import Array
from mdflow.model.errors import InputError
from mdflow.model.sparse import AtomWeights
from mdflow.model.sums import Sums
from mdflow.model.system import SiteKind, Sites
from mdflow.physics.algebra import dot, ordered_sum, outer

OffsetAndAdjoint: TypeAlias = tuple[Array, Callable[[Array], list[Array]]]
"""The result of a construction: the site's offset from its anchor, and the adjoint."""


def _unit(vector: Array, floor: float = 0.0) -> tuple[Array, Callable[[Array], Array]]:
    """Return the unit vector and its adjoint, which maps a force on it to one on `vector`. `floor` pads the length."""
    length = dot(vector, vector) ** 0.5 + floor
    unit = vector / length
    return unit, lambda force: (force - unit * dot(unit, force)) / length


def _linear(xp: ModuleType, a: Array, p: Array) -> OffsetAndAdjoint:
    return p * a, lambda force: [p * force]


def _along_bond(xp: ModuleType, a: Array, p: Array) -> OffsetAndAdjoint:
    unit, unit_adjoint = _unit(a)
    return p * unit, lambda force: [p * unit_adjoint(force)]


def _toward_line(xp: ModuleType, a: Array, b: Array, p: Array, q: Array) -> OffsetAndAdjoint:
    unit, unit_adjoint = _unit(a + p * (b - a))
    return q * unit, lambda force: [weight * q * unit_adjoint(force) for weight in (1 - p, p)]


def _at_angle(xp: ModuleType, a: Array, b: Array, p: Array, q: Array) -> OffsetAndAdjoint:
    projection = dot(a, b) / dot(a, a)
    along, along_adjoint = _unit(a)
    across, across_adjoint = _unit(b - projection * a)

    def adjoint(force: Array) -> list[Array]:
        on_normal = q * across_adjoint(force)
        parallel = dot(a, on_normal) / dot(a, a)
        return [
            p * along_adjoint(force) - projection * on_normal - parallel * (b - 2 * projection * a),
            on_normal - parallel * a,
        ]

    return p * along + q * across, adjoint


def _out_of_plane(xp: ModuleType, a: Array, b: Array, p: Array, q: Array, s: Array) -> OffsetAndAdjoint:
    def adjoint(force: Array) -> list[Array]:
        return [p * force + s * xp.linalg.cross(b, force), q * force + s * xp.linalg.cross(force, a)]

    return p * a + q * b + s * xp.linalg.cross(a, b), adjoint


def _along_normal(xp: ModuleType, a: Array, b: Array, c: Array, p: Array, q: Array, s: Array) -> OffsetAndAdjoint:
    u, v = p * b - a, q * c - a
    unit, unit_adjoint = _unit(xp.linalg.cross(u, v))

    def adjoint(force: Array) -> list[Array]:
        on_normal = s * unit_adjoint(force)
        on_u, on_v = xp.linalg.cross(v, on_normal), xp.linalg.cross(on_normal, u)
        return [-on_u - on_v, p * on_u, q * on_v]

    return s * unit, adjoint


def _in_local_axes(
    xp: ModuleType, a: Array, b: Array, c: Array, p: Array, q: Array, s: Array, *weights: Array
) -> OffsetAndAdjoint:
    origin, x, y = (weights[k] * a + weights[k + 1] * b + weights[k + 2] * c for k in (0, 3, 6))
    # A site on the local x axis needs no other axis, so its y may be parallel to x. The floor then avoids 0 / 0.
    along, along_adjoint = _unit(x)
    normal, normal_adjoint = _unit(xp.linalg.cross(x, y), floor=1e-100)

    def adjoint(force: Array) -> list[Array]:
        on_z = normal_adjoint(s * force + q * xp.linalg.cross(along, force))
        on_x = along_adjoint(p * force + q * xp.linalg.cross(force, normal)) + xp.linalg.cross(y, on_z)
        on_y = xp.linalg.cross(on_z, x)
        return [weights[k] * force + weights[k + 3] * on_x + weights[k + 6] * on_y for k in range(3)]

    return origin + p * along + q * xp.linalg.cross(normal, along) + s * normal, adjoint


CONSTRUCTIONS: dict[SiteKind, Callable[..., OffsetAndAdjoint]] = {
    "linear": _linear,
    "2fd": _along_bond,
    "3fd": _toward_line,
    "3fad": _at_angle,
    "3out": _out_of_plane,
    "4fdn": _along_normal,
    "local": _in_local_axes,
}


def in_building_order(groups: Sequence[Sites], atoms: int) -> tuple[Sites, ...]:
    """Split and order the groups so that each depends only on the sites of the groups before it."""
    ordered, waiting = [], list(groups)
    while waiting := [group for group in waiting if len(group.atoms)]:
        unbuilt, blocked = np.zeros((2, atoms), bool)
        for group in waiting:
            unbuilt[group.atoms[:, 0]] = True
        for group in waiting:
            blocked[group.atoms[unbuilt[group.atoms[:, 1:]].any(axis=1), 0]] = True
        if np.array_equal(blocked, unbuilt):
            raise InputError(f"the virtual site at atom {blocked.argmax()} is built from a circle of virtual sites")
        for number, group in enumerate(waiting):
            later = blocked[group.atoms[:, 0]]
            if not later.all():
                ordered.append(group.only(~later))
            waiting[number] = group.only(later)
    return tuple(ordered)


class SiteGroup:
    """Virtual sites of one kind that do not depend on each other, loaded on a device."""

    def __init__(self, backend: Backend, sites: Sites, atoms: int) -> None:
        xp = backend.xp
        self._backend, self._kind, self._atom_count = backend, sites.kind, atoms
        self._row_sites, self._row_anchors, *self._parents = (xp.asarray(column) for column in sites.atoms.T)
        self._parameters = [xp.asarray(column[:, None]) for column in sites.parameters.T]
        unique, first, site_of_row = np.unique(sites.atoms[:, 0], return_index=True, return_inverse=True)
        anchors = sites.atoms[first, 1]
        site_of_atom = np.full(atoms, -1)
        site_of_atom[unique] = np.arange(len(unique))
        self._sites, self._anchors, self._site_of_row = map(xp.asarray, (unique, anchors, site_of_row))
        self._is_site = xp.asarray(site_of_atom[:, None] >= 0)
        self._site_of_atom = xp.asarray(site_of_atom.clip(0))
        self._receivers = xp.asarray(np.concatenate([anchors, *sites.atoms.T[1:]]))

    def _build(self, positions: Array, box: Array) -> tuple[list[Array], OffsetAndAdjoint]:
        """Return the vectors from each row's anchor to its other parents, and the construction's result."""
        xp = self._backend.xp
        anchors = xp.astype(xp.take(positions, self._row_anchors, axis=1), xp.float64)
        vectors = [self._backend.nearest_image(xp.take(positions, row, axis=1) - anchors, box) for row in self._parents]
        return vectors, CONSTRUCTIONS[self._kind](xp, *vectors, *self._parameters)

    def place(self, positions: Array, box: Array) -> Array:
        """Return the positions with each site rebuilt from its parents."""
        xp = self._backend.xp
        _, (offsets, _) = self._build(positions, box)
        offsets = self._backend.sum_by(offsets, self._site_of_row, self._sites.shape[0])
        placed = xp.astype(xp.take(positions, self._anchors, axis=1) + offsets, positions.dtype)
        return xp.where(self._is_site, xp.take(placed, self._site_of_atom, axis=1), positions)

    def spread(self, positions: Array, box: Array, sums: Sums) -> Array:
        """Move the sites' forces onto their parents, in place, and return the force that each row's site had.

        What this adds to the virial counts as the site's own per-atom share.
        """
        xp = self._backend.xp
        vectors, (offsets, adjoint) = self._build(positions, box)
        on_sites = xp.take(sums.forces, self._row_sites, axis=1)
        on_parents = adjoint(on_sites)
        if sums.virial is not None and self._kind != "linear":
            virials = sum(map(outer, vectors, on_parents), outer(-offsets, on_sites))
            sums.virial[...] += ordered_sum(virials)
            if sums.atom_virial is not None:
                sums.atom_virial[...] += self._backend.sum_by(virials, self._row_sites, self._atom_count)
        rows = xp.concat([xp.take(sums.forces, self._sites, axis=1), -sum(on_parents), *on_parents], axis=1)
        received = self._backend.sum_by(rows, self._receivers, self._atom_count)
        sums.forces[...] = xp.where(self._is_site, 0.0, sums.forces + received)
        return on_sites


class LinearSiteGroup:
    """A faster `SiteGroup` for sites that are weighted means of their parents, as in four-site water.

    Placing them multiplies the positions by a sparse matrix. Spreading multiplies the forces by its transpose.
    """

    def __init__(self, backend: Backend, sites: Sites, atoms: int) -> None:
        self._xp, self._row_sites = backend.xp, backend.xp.asarray(sites.atoms[:, 0])
        (row_sites, row_anchors, parents), of_parents = sites.atoms.T, sites.parameters[:, 0]
        # Each row of the matrix begins with the atom itself or, for a site, with its anchor.
        firsts = np.arange(atoms)
        firsts[row_sites] = row_anchors
        rows, columns = np.concatenate([np.arange(atoms), row_sites]), np.concatenate([firsts, parents])
        weights = np.concatenate([1 - np.bincount(row_sites, of_parents, atoms), of_parents], dtype=float)
        self._place = backend.load_weighted_sums(AtomWeights.of(rows, columns, weights, atoms))
        self._spread = backend.load_weighted_sums(AtomWeights.of(columns, rows, weights, atoms))

    def place(self, positions: Array, box: Array) -> Array:
        """Return the positions with each site rebuilt from its parents."""
        return self._place(positions, box)

    def spread(self, positions: Array, box: Array, sums: Sums) -> Array:
        """Move the sites' forces onto their parents, in place, and return the force that each row's site had."""
        on_sites = self._xp.take(sums.forces, self._row_sites, axis=1)
        sums.forces[...] = self._spread(sums.forces, None)
        return on_sites


def load_sites(backend: Backend, sites: Sites, atoms: int) -> SiteGroup | LinearSiteGroup:
    """Load a group of sites that do not depend on each other, in a system of `atoms` atoms."""
    return (LinearSiteGroup if sites.kind == "linear" else SiteGroup)(backend, sites, atoms)
