"""The tables with which bonded_by_atom.cu finds each atom's interactions. That file explains the words."""

from typing import Any, NamedTuple

import cupy
import numpy as np

from mdflow.backends.cuda.batch import WARP
from mdflow.backends.cuda.source import SPAN, THREADS
from mdflow.model.arrays import Array
from mdflow.model.system import Bonded

_IDLE_THREAD = THREADS - 1
"""The thread that evaluates nothing. Its number is also that of the interactions in a round."""
_ROLES_IN_ROW = 4
_MAX_ROLES_ON_HOST = 300_000
"""Smaller groups are sorted on the host, which is quicker than the 0.3 s that CuPy takes to load its kernels."""


class SpanTables(NamedTuple):
    """The fields of `SpanTables` in bonded_by_atom.cu."""

    spans: Array
    chains: Array
    forms: Array
    starts: Array
    roles: Array
    span_count: int


def span_tables(group: Bonded, real: type[np.floating], atoms: int, *, keep_empty: bool) -> SpanTables:
    """Sort a group's interactions into spans and rounds. Spans without any are left out, unless `keep_empty` is set."""
    xp = np if isinstance(group.atoms, np.ndarray) and group.atoms.size <= _MAX_ROLES_ON_HOST else cupy
    given, parameters = xp.asarray(group.atoms), xp.asarray(group.parameters, real)
    count, size = given.shape
    by_atom = xp.argsort(given.ravel(), kind="stable")
    owners, interactions = given.ravel()[by_atom].astype(np.int64), by_atom // size
    span_of = owners // SPAN
    keys = span_of * count + interactions
    listed = xp.sort(keys)
    listed = listed[xp.append(True, listed[1:] != listed[:-1])]  # each span's interactions, in order
    firsts = xp.searchsorted(listed, xp.arange(-(-atoms // SPAN) + 1) * count)
    first_rounds = _starts(xp, -(-xp.diff(firsts) // _IDLE_THREAD))
    ranks = xp.searchsorted(listed, keys) - firsts[span_of]
    rounds, threads = first_rounds[span_of] + ranks // _IDLE_THREAD, ranks % _IDLE_THREAD

    round_count = int(first_rounds[-1])
    evaluated = xp.full(round_count * THREADS, -1)
    evaluated[rounds * THREADS + threads] = interactions
    chains = xp.where(evaluated[:, None] < 0, -1, given.take(evaluated, axis=0))
    spans = xp.stack([xp.arange(len(firsts)) * SPAN, first_rounds], axis=1)
    if not keep_empty:
        spans = spans[xp.append(xp.diff(firsts) > 0, True)]
    lists = _role_lists(xp, by_atom % size * THREADS + threads, owners, rounds, round_count)
    spans, chains, starts, roles = (cupy.asarray(table, np.int32, "C") for table in (spans, chains, *lists))
    forms = cupy.asarray(parameters.take(evaluated, axis=0), real, "C")
    return SpanTables(spans, chains, forms, starts, roles, len(spans) - 1)


def _role_lists(xp: Any, roles: Array, owners: Array, rounds: Array, round_count: int) -> tuple[Array, Array]:
    """Return `starts` and `roles` of the tables, given each role's atom and round. They ascend by atom, then round."""
    keys = owners * round_count + rounds
    ranks = xp.arange(len(keys)) - xp.searchsorted(keys, keys)
    collectors = rounds * THREADS + owners % SPAN
    longest = xp.bincount(collectors, minlength=round_count * THREADS).reshape(-1, WARP).max(axis=1)
    starts = _starts(xp, -(-longest // _ROLES_IN_ROW))
    table = xp.full((int(starts[-1]) + 1, WARP, _ROLES_IN_ROW), _IDLE_THREAD, np.int32)
    rows = starts[collectors // WARP] + ranks // _ROLES_IN_ROW
    table[rows, collectors % WARP, ranks % _ROLES_IN_ROW] = roles.astype(np.int32)
    return starts, table


def _starts(xp: Any, lengths: Array) -> Array:
    """Return where each of some consecutive lists starts, and where the last one stops."""
    return xp.append(0, xp.cumsum(lengths))
