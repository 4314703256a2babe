"""The conversion of a trajectory's units in one pass. NumPy needs several, and would leave a GPU waiting."""

from mdflow.backends.cpu.jit import kernel
from mdflow.model.arrays import Reals


@kernel
def scale_into(out: Reals, stored: Reals, scale: float, limit: float) -> bool:
    """Set `out` to `scale * stored`, and return whether all magnitudes are below `limit`. `stored` may be strided."""
    within = True
    for frame in range(len(out)):
        for atom in range(out.shape[1]):
            for axis in range(3):
                out[frame, atom, axis] = value = scale * stored[frame, atom, axis]
                within &= abs(value) < limit
    return within
