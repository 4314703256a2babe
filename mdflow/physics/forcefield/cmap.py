"""Bicubic patches through CMAP's nodes."""

import numpy as np

from mdflow.model.system import Cmap
from mdflow.model.terms import CmapPatches

# HERMITE[end, derivative] is the cubic, lowest power first, that is 1 for that datum of [0, 1] and 0 for the others.
_HERMITE = np.array([[[1, 0, -3, 2], [0, 1, -2, 1]], [[0, 0, 3, -2], [0, 0, -1, 1]]])


def patches(cmap: Cmap) -> CmapPatches:
    spacing = 2 * np.pi / cmap.nodes.shape[1]
    data = (cmap.nodes * [1, spacing, spacing, spacing**2]).reshape(*cmap.nodes.shape[:3], 2, 2)
    corners = np.array([[np.roll(data, (-u, -v), axis=(1, 2)) for v in (0, 1)] for u in (0, 1)])
    return CmapPatches(cmap.atoms, cmap.grid, np.einsum("uvgxyqp,upi,vqj->gxyij", corners, _HERMITE, _HERMITE))
