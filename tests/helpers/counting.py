"""Coordination numbers by brute force, from the definitions."""

import numpy as np

from tests.helpers.support import shortest


def rational(s, n, m):
    """Return the rational switching function and its slope. Extended precision keeps enough digits near s = 1."""
    s = np.asarray(s, np.longdouble)
    with np.errstate(all="ignore"):
        f = (1 - s**n) / (1 - s**m)
        slope = (f * m * s ** (m - 1) - n * s ** (n - 1)) / (1 - s**m)
    limit, near = n * (n - m) / (2 * m), abs(s - 1) < 1e-7
    return np.where(near, n / m + limit * (s - 1), f), np.where(near, limit, np.where(s > 0, slope, 0))


def pair_terms(d, r0, n=6, m=None, function="rational", tolerance=0.0, d0=0.0, d_max=None):
    """Return the contribution of each pair vector in `d` to the coordination number, and its gradient."""
    r0, m = np.broadcast_to(np.asarray(r0, float), 3), m or 2 * n
    length = np.linalg.norm(d / r0, axis=-1)
    if function == "step":
        return 1.0 * (length < 1), 0 * d
    f, slope = rational(np.maximum(length - d0 / r0[0], 0), n, m)
    within = f > tolerance
    if d_max:
        tolerance, within = rational((d_max - d0) / r0[0], n, m)[0], length * r0[0] < d_max
    direction = d / r0**2 / np.where(length > 0, length, 1)[..., None]
    scale = within / (1 - tolerance)
    return ((f - tolerance) * scale).astype(float), ((slope * scale)[..., None] * direction).astype(float)


def brute_force(first, second=None, *, box=None, skip=False, cells=2, **keys):
    """Return one frame's coordination number, its gradient for each group, and the count of each atom in `first`.

    `skip` marks the pairs to leave out.
    """
    first, others = np.asarray(first, float), np.asarray(first if second is None else second, float)
    values, slopes = pair_terms(shortest(first[:, None] - others, box, cells), **keys)
    kept = ~np.broadcast_to(np.eye(len(first), dtype=bool) if second is None else skip, values.shape)
    values, slopes = values * kept, slopes * kept[..., None]
    if second is None:
        return values.sum() / 2, slopes.sum(axis=1), None, values.sum(axis=1)
    return values.sum(), slopes.sum(axis=1), -slopes.sum(axis=0), values.sum(axis=1)
