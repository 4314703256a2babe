"""Convert GROMACS's virtual sites to mdflow's kinds of `Sites`."""

from collections.abc import Iterator

import numpy as np

from mdflow.io.topology.tpr.expansion import join_interactions
from mdflow.io.topology.tpr.functions import Function
from mdflow.io.topology.tpr.parameters import Interactions
from mdflow.io.topology.tpr.stream import require
from mdflow.model.system import SiteKind, Sites

_NONLINEAR: dict[Function, SiteKind] = {
    Function.SITE_2FD: "2fd",
    Function.SITE_3FD: "3fd",
    Function.SITE_3FAD: "3fad",
    Function.SITE_3OUT: "3out",
    Function.SITE_4FDN: "4fdn",
}
SITE_FUNCTIONS = frozenset({Function.SITE_1, Function.SITE_2, Function.SITE_3, Function.SITE_N, *_NONLINEAR})
"""The function types that `virtual_sites` converts."""


def virtual_sites(lists: dict[Function, Interactions]) -> tuple[Sites, ...]:
    """Return the virtual sites, grouped by kind."""
    groups = [Sites(kind, *lists[function]) for function, kind in _NONLINEAR.items() if function in lists]
    if linear := list(_linear_rows(lists)):
        groups.insert(0, Sites("linear", *join_interactions(linear)))
    return tuple(groups)


def _linear_rows(lists: dict[Function, Interactions]) -> Iterator[Interactions]:
    """Yield the sites that are weighted means of atoms, as rows (site, anchor, parent) with the parent's weight."""
    if Function.SITE_1 in lists:
        atoms = lists[Function.SITE_1].atoms
        yield Interactions(atoms[:, [0, 1, 1]], np.zeros((len(atoms), 1)))
    if Function.SITE_2 in lists:
        yield lists[Function.SITE_2]
    if Function.SITE_3 in lists:
        atoms, weights = lists[Function.SITE_3]
        yield Interactions(atoms[:, [0, 1, 2, 0, 1, 3]].reshape(-1, 3), weights.reshape(-1, 1))
    if Function.SITE_N in lists:
        yield _weighted_means(lists[Function.SITE_N])


def _weighted_means(entries: Interactions) -> Interactions:
    """Convert `[ virtual_sitesn ]` to linear rows.

    Each site is a run of entries (site, parent). The first parent is the anchor, whose weight follows from the others.
    """
    site, parent = entries.atoms.T
    size, weight = entries.parameters.T
    first = np.diff(site, prepend=-1) != 0
    run = np.cumsum(first) - 1
    require((np.bincount(run)[run] == size).all(), f"a site of {Function.SITE_N.directive} miscounts its parents")
    rows = np.column_stack([site, parent[first][run], parent])
    kept = ~first | (size == 1)
    return Interactions(rows[kept], np.where(first, 0.0, weight)[kept, None])
