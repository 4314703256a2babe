"""mdflow's building blocks, for your own analysis. Only the names here are public.

They take NumPy or CuPy arrays, and return the same kind. Positions are (atom, 3) with one box, or (frame, atom, 3)
with one box or one for each frame. A box's rows are its cell vectors. Bad arguments raise `mdflow.InputError`.
"""

from mdflow.kernels.counting import coordination
from mdflow.kernels.exclusions import Exclusions
from mdflow.kernels.molecular import harmonic_dihedral, settle
from mdflow.kernels.periodic import ghosts, wrap

__all__ = ["Exclusions", "coordination", "ghosts", "harmonic_dihedral", "settle", "wrap"]
