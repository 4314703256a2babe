"""Hold one quantity's differences against what its causes allow."""

from typing import NamedTuple

import numpy as np

from mdflow.model.arrays import Bools, Ints, Reals
from mdflow.results.compare.causes import ARITHMETIC, BUFFER
from mdflow.results.compare.tolerances import DEVIATIONS, Allowances


class Row(NamedTuple):
    name: str
    units: str
    ours: float
    theirs: float
    """Means over the frames; for a tensor, of its diagonal."""
    largest: float
    """The difference in the frame that comes closest to what it is allowed, or goes furthest beyond."""
    allowed: float
    cause: str = ""
    """The main one of a difference that is expected."""
    fault: str = ""
    """How it differs, if that is not expected."""


def judge(name: str, units: str, ours: Reals, theirs: Reals, frames: Ints, allowances: Allowances) -> Row:
    """Values are (frame) or (frame, 9). The mean is judged too, since there the noise no longer hides a bias."""
    ours, theirs = ours.reshape(len(frames), -1), theirs.reshape(len(frames), -1)
    finite = np.isfinite((ours - theirs).sum(axis=1))
    count, differences = max(finite.sum(), 1), np.where(finite[:, None], ours - theirs, 0)
    sizes, reach = np.abs(differences).max(axis=1), dict[str, Reals]()
    bias, variance = np.zeros(len(frames)), np.zeros(len(frames))
    for cause, allowance in allowances:
        bias, variance = bias + allowance.bias, variance + allowance.noise**2
        reach[cause] = reach.get(cause, np.zeros(len(frames))) + allowance.bias + DEVIATIONS * allowance.noise
    allowed = bias + DEVIATIONS * np.sqrt(variance)
    worst = np.nan_to_num(sizes / allowed).argmax() if np.isfinite(allowed).all() else sizes.argmax()
    drift = np.abs(differences.sum(axis=0)).max() / count
    allowed_drift = (bias[finite].sum() + DEVIATIONS * np.sqrt(variance[finite].sum())) / count

    fault = ""
    if not finite.all():
        fault = f"is not finite in {_count(~finite)}, first in frame {frames[finite.argmin()]}"
    elif (beyond := sizes > allowed).any():
        fault = f"differs in {_count(beyond)}, first in frame {frames[beyond.argmax()]}"
    elif drift > allowed_drift:
        fault = f"differs by {drift:.3g} {units} on average, where {allowed_drift:.3g} is allowed"
    # The buffer's allowance is a bound that runs stay far below, so it is named only where nothing else suffices.
    if BUFFER in reach and (sizes <= allowed - reach[BUFFER]).all():
        del reach[BUFFER]
    expected = not fault and (sizes > reach.pop(ARITHMETIC, 0)).any()
    cause = max(reach, key=lambda cause: reach[cause][worst], default="") if expected else ""
    mine, other = (float(values[finite, ::4].mean()) if finite.any() else np.nan for values in (ours, theirs))
    return Row(name, units, mine, other, sizes[worst] if finite.any() else np.nan, allowed[worst], cause, fault)


def _count(flags: Bools) -> str:
    return f"{flags.sum():,} of {len(flags):,} frames"
