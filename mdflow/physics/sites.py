"""Virtual sites: place them from their parents, and hand their forces back.

A construction takes the vectors from the anchor to the other parents, then its parameters (see `Sites`). It gives the
site's offset from the anchor, and the adjoint: a function from the force on the site to the forces on those parents.
"""

from collections.abc import Callable, Sequence
from types import ModuleType
from typing import TypeAlias

import numpy as np

from mdflow.backends.protocol import Backend
from mdflow.model.arrays import Array
from mdflow.model.errors import InputError
from mdflow.model.sums import Sums
from mdflow.model.system import SiteKind, Sites
from mdflow.physics.scatter import Scatter, dot, total

Built: TypeAlias = tuple[Array, Callable[[Array], list[Array]]]


def _unit(vector: Array) -> tuple[Array, Callable[[Array], Array]]:
    length = dot(vector, vector) ** 0.5
    unit = vector / length
    return unit, lambda force: (force - unit * dot(unit, force)) / length


def _linear(xp: ModuleType, a: Array, p: Array) -> Built:
    return p * a, lambda force: [p * force]


def _along_bond(xp: ModuleType, a: Array, p: Array) -> Built:
    unit, back = _unit(a)
    return p * unit, lambda force: [p * back(force)]


def _toward_line(xp: ModuleType, a: Array, b: Array, p: Array, q: Array) -> Built:
    unit, back = _unit(a + p * (b - a))
    return q * unit, lambda force: [share * q * back(force) for share in (1 - p, p)]


def _at_angle(xp: ModuleType, a: Array, b: Array, p: Array, q: Array) -> Built:
    shadow = dot(a, b) / dot(a, a)
    along, back_along = _unit(a)
    across, back_across = _unit(b - shadow * a)

    def adjoint(force: Array) -> list[Array]:
        on_normal = q * back_across(force)
        parallel = dot(a, on_normal) / dot(a, a)
        return [p * back_along(force) - shadow * on_normal - parallel * (b - 2 * shadow * a), on_normal - parallel * a]

    return p * along + q * across, adjoint


def _out_of_plane(xp: ModuleType, a: Array, b: Array, p: Array, q: Array, s: Array) -> Built:
    def adjoint(force: Array) -> list[Array]:
        return [p * force + s * xp.cross(b, force), q * force + s * xp.cross(force, a)]

    return p * a + q * b + s * xp.cross(a, b), adjoint


def _along_normal(xp: ModuleType, a: Array, b: Array, c: Array, p: Array, q: Array, s: Array) -> Built:
    u, v = p * b - a, q * c - a
    unit, back = _unit(xp.cross(u, v))

    def adjoint(force: Array) -> list[Array]:
        on_normal = s * back(force)
        on_u, on_v = xp.cross(v, on_normal), xp.cross(on_normal, u)
        return [-on_u - on_v, p * on_u, q * on_v]

    return s * unit, adjoint


CONSTRUCTIONS: dict[SiteKind, Callable[..., Built]] = {
    "linear": _linear,
    "2fd": _along_bond,
    "3fd": _toward_line,
    "3fad": _at_angle,
    "3out": _out_of_plane,
    "4fdn": _along_normal,
}


def in_building_order(groups: Sequence[Sites], atoms: int) -> tuple[Sites, ...]:
    """Split the groups so that each needs only the sites of those before it."""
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
                ordered.append(Sites(group.kind, group.atoms[~later], group.parameters[~later]))
            waiting[number] = Sites(group.kind, group.atoms[later], group.parameters[later])
    return tuple(ordered)


class SiteGroup:
    """Sites of one kind that do not depend on each other, on a device."""

    def __init__(self, backend: Backend, sites: Sites) -> None:
        xp = backend.xp
        self._backend, self._kind = backend, sites.kind
        self._rows, self._row_anchors, *self._parents = (xp.asarray(column) for column in sites.atoms.T)
        self._parameters = [xp.asarray(column[:, None]) for column in sites.parameters.T]
        unique, first, site_of_row = np.unique(sites.atoms[:, 0], return_index=True, return_inverse=True)
        anchors = sites.atoms[first, 1]
        self._sites, self._anchors = xp.asarray(unique), xp.asarray(anchors)
        self._to_sites = Scatter(xp, site_of_row)
        self._to_parents = Scatter(xp, np.concatenate([anchors, *sites.atoms.T[1:]]))

    def _build(self, positions: Array, box: Array) -> tuple[list[Array], Built]:
        anchors = positions[:, self._row_anchors].astype(np.float64)
        vectors = [self._backend.nearest_image(positions[:, parents] - anchors, box) for parents in self._parents]
        return vectors, CONSTRUCTIONS[self._kind](self._backend.xp, *vectors, *self._parameters)

    def place(self, positions: Array, box: Array) -> None:
        _, (offsets, _) = self._build(positions, box)
        placed = positions[:, self._anchors].astype(np.float64)
        self._to_sites.add(placed, offsets)
        positions[:, self._sites] = placed.astype(positions.dtype)

    def spread(self, positions: Array, box: Array, sums: Sums) -> None:
        """Move the sites' forces to their parents, and the virial with them."""
        assert sums.forces is not None
        vectors, (offsets, adjoint) = self._build(positions, box)
        on_sites = sums.forces[:, self._rows]
        on_parents = adjoint(on_sites)
        if sums.virial is not None and self._kind != "linear":
            for arm, force in zip([-offsets, *vectors], [on_sites, *on_parents], strict=True):
                sums.virial[...] += total(arm[..., :, None] * force[..., None, :])
        rows = [sums.forces[:, self._sites], -sum(on_parents), *on_parents]
        self._to_parents.add(sums.forces, self._backend.xp.concatenate(rows, axis=1))
        sums.forces[:, self._sites] = 0
