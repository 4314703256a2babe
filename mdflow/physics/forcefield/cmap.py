"""Bicubic interpolation of CMAP grids."""

import numpy as np

from mdflow.model.system import Cmap
from mdflow.model.terms import CmapPatches

# The cubic Hermite basis on [0, 1], lowest power first. _HERMITE[end, derivative] has a value (derivative 0) or a slope
# (derivative 1) of 1 at that end, and the other three values and slopes at the ends are 0.
_HERMITE = np.array([[[1, 0, -3, 2], [0, 1, -2, 1]], [[0, 0, 3, -2], [0, 0, -1, 1]]])


def bicubic_patches(cmap: Cmap) -> CmapPatches:
    """Return the bicubic patch of each grid cell, which matches the energy and its derivatives at the four corners."""
    spacing = 2 * np.pi / cmap.nodes.shape[1]
    data = (cmap.nodes * [1, spacing, spacing, spacing**2]).reshape(*cmap.nodes.shape[:3], 2, 2)
    corners = np.array([[np.roll(data, (-u, -v), axis=(1, 2)) for v in (0, 1)] for u in (0, 1)])
    return CmapPatches(cmap.atoms, cmap.grid, np.einsum("uvgxyqp,upi,vqj->gxyij", corners, _HERMITE, _HERMITE))
