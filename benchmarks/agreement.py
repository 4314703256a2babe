"""A fast wrong answer is no result: hold mdflow's energies against the peer's."""

import numpy as np
from energies import Energies
from timing import BenchmarkError

# GROMACS adds pairs up in float32. For 97,523 atoms its Coulomb (SR) is off by up to 400 kJ/mol, or 3e-4.
TOLERANCE = 1e-3
# A term whose parts cancel is judged as if it were this share of the largest term.
SMALLEST_SHARE = 1e-3


def check(ours: Energies, peer: Energies, frames: int, period: int) -> dict[str, float]:
    """The largest relative difference in each term that both have, over `frames` frames that repeat with `period`."""
    peer = {term: values for term, values in peer.items() if term in ours}
    if not peer:
        raise BenchmarkError("a run gave no energy that can be checked")
    if any(len(ours[term]) != frames or len(values) < min(period, frames) for term, values in peer.items()):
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
