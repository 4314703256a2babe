"""GROMACS's virtual sites, as mdflow's kinds."""

from collections.abc import Iterator

import numpy as np

from mdflow.io.topology.tpr.expansion import join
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


def sites(lists: dict[Function, Interactions]) -> tuple[Sites, ...]:
    found = [Sites(kind, *lists[function]) for function, kind in _NONLINEAR.items() if function in lists]
    if linear := list(_linear_rows(lists)):
        found.insert(0, Sites("linear", *join(linear)))
    return tuple(found)


def _linear_rows(lists: dict[Function, Interactions]) -> Iterator[Interactions]:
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
    """A site is a run of entries (site, parent). The first parent is the anchor, whose weight the others imply."""
    site, parent = entries.atoms.T
    size, weight = entries.parameters.T
    first = np.diff(site, prepend=-1) != 0
    run = np.cumsum(first) - 1
    require((np.bincount(run)[run] == size).all(), f"a site of {Function.SITE_N.directive} miscounts its parents")
    rows = np.column_stack([site, parent[first][run], parent])
    kept = ~first | (size == 1)
    return Interactions(rows[kept], np.where(first, 0.0, weight)[kept, None])
