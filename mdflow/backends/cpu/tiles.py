"""Pairs at their nearest image, as `backends/images.py` describes it. The loops are branch-free, and vectorised."""

import numpy as np

from mdflow.backends.cpu.jit import inner
from mdflow.backends.cpu.search import Grid, Neighbours
from mdflow.model.arrays import Ints, Reals

TILE = 1024


@inner
def take_tile(grid: Grid, cluster: range, slots: range, near: Neighbours) -> int:
    """In place of a search: the cluster's own atoms, and then all those in the slots."""
    for j in range(len(cluster) + len(slots)):
        slot = np.uint64(cluster.start + j if j < len(cluster) else slots.start + j - len(cluster))
        near.x[j], near.y[j], near.z[j] = grid.points[0, slot], grid.points[1, slot], grid.points[2, slot]
        near.slot[j] = slot
    return len(cluster) + len(slots)


@inner
def look_from(
    near: Neighbours, i: int, box: Reals, images: Ints, stretch: Reals, apart: Neighbours, spare: Reals, count: int
) -> None:
    """Fill `apart` with the neighbours' places as seen from the i-th: their nearest images, and then stretched."""
    for given, seen in ((near.x, apart.x), (near.y, apart.y), (near.z, apart.z)):
        origin = given[i]
        for j in range(count):
            seen[j] = given[j] - origin
    if images[0]:
        _to_nearest(box, images[0], images[1], apart, spare, count)
    if stretch.size:
        (xx, xy, xz), (yx, yy, yz), (zx, zy, zz) = stretch[0], stretch[1], stretch[2]
        for j in range(count):
            x, y, z = apart.x[j], apart.y[j], apart.z[j]
            apart.x[j] = x * xx + y * yx + z * zx
            apart.y[j] = x * xy + y * yy + z * zy
            apart.z[j] = x * xz + y * yz + z * zz


@inner
def _to_nearest(box: Reals, layers: int, rows: int, apart: Neighbours, spare: Reals, count: int) -> None:
    """The best so far is kept as its shifts along b and c, so that an image is always one step from the vector."""
    real, least, best_b, best_c = spare.dtype.type, spare[0], spare[1], spare[2]
    ax, by, cz = real(box[0, 0]), real(box[1, 1]), real(box[2, 2])
    bx, cx, cy = real(box[1, 0]), real(box[2, 0]), real(box[2, 1])
    per_a, per_b, per_c = real(1) / ax, real(1) / by, real(1) / cz
    middle_layer, middle_row = real((layers - 1) / 2), real((rows - 1) / 2)
    for j in range(count):
        least[j] = np.inf
    for layer in range(layers):
        for row in range(rows):
            for j in range(count):
                c = np.rint(apart.z[j] * per_c - middle_layer) + real(layer)
                y, z = apart.y[j] - c * cy, apart.z[j] - c * cz
                b = np.rint(y * per_b - middle_row) + real(row)
                x, y = apart.x[j] - c * cx - b * bx, y - b * by
                x -= np.rint(x * per_a) * ax
                square, before = x * x + y * y + z * z, least[j]
                kept_b, kept_c, better = best_b[j], best_c[j], square < before
                least[j], best_b[j], best_c[j] = min(square, before), b if better else kept_b, c if better else kept_c
    for j in range(count):
        b, c = best_b[j], best_c[j]
        x = apart.x[j] - c * cx - b * bx
        apart.x[j] = x - np.rint(x * per_a) * ax
        apart.y[j] -= c * cy + b * by
        apart.z[j] -= c * cz
