"""A fast wrong answer is no result: hold mdflow's energies against the peer's."""

import numpy as np
from energies import Energies
from timing import BenchmarkError

# GROMACS adds pairs up in float32. For 97,523 atoms its Coulomb (SR) is off by up to 400 kJ/mol, or 3e-4.
TOLERANCE = 1e-3
# A term whose parts cancel is judged as if it were this share of the largest term.
SMALLEST_SHARE = 1e-3


def check(ours: Energies, peer: Energies, frames: int, period: int) -> dict[str, float]:
    """Each term's largest relative difference over mdflow's `frames` frames, which repeat with `period`."""
    if len(ours["potential"]) != frames or len(peer["potential"]) < period:
        raise BenchmarkError("a run gave energies for the wrong number of frames")
    sizes = {term: float(np.abs(values).max()) for term, values in peer.items()}
    floor = SMALLEST_SHARE * max(sizes.values())
    same_frame = np.arange(frames) % period
    differences = {
        term: float(np.abs(ours[term] - values[same_frame]).max()) / max(sizes[term], floor)
        for term, values in peer.items()
    }
    # Written so that NaN fails too.
    if wrong := [f"{term} by {value:.1e}" for term, value in differences.items() if not value <= TOLERANCE]:
        raise BenchmarkError(f"energies differ from GROMACS's by more than {TOLERANCE:g}: {', '.join(wrong)}")
    return differences
