"""The verdict on one quantity: whether its known causes explain the difference between mdflow and the engine."""

from typing import NamedTuple

import numpy as np

from mdflow.model.arrays import Bools, Ints, Reals
from mdflow.results.compare.causes import ARITHMETIC, PAIR_LIST_BUFFER, PME_MESH
from mdflow.results.compare.energy_file import EnergyFile
from mdflow.results.compare.tolerances import MAX_DEVIATIONS, Allowances

ENERGY_UNITS = "kJ/mol"


class ComparisonRow(NamedTuple):
    """The verdict on one quantity, which is one row of the table that `mdflow compare` prints."""

    name: str
    units: str
    ours: float
    """mdflow's mean over the frames. For a tensor, it is the mean of the diagonal."""
    theirs: float
    """The engine's mean, taken in the same way."""
    largest: float
    """The absolute difference in the worst frame, which is the one that differs most relative to what is allowed."""
    allowed: float
    """The difference allowed in the worst frame. It is infinite if the quantity is not judged."""
    cause: str = ""
    """The main cause of an expected difference. It is empty if there is a fault, or if arithmetic explains all."""
    fault: str = ""
    """The description of an unexpected difference, worded to follow the name. It is empty if there is none."""


def judge(name: str, units: str, ours: Reals, theirs: Reals, frames: Ints, allowances: Allowances) -> ComparisonRow:
    """Compare mdflow's values with the engine's, in each frame and on average, against the sum of the allowances.

    The values have shape (frame,) or (frame, 9), and `frames` gives their indices in the store, for messages. The mean
    is judged too, since there the noise no longer hides a bias.
    """
    ours, theirs = ours.reshape(len(frames), -1), theirs.reshape(len(frames), -1)
    finite = np.isfinite((ours - theirs).sum(axis=1))
    count = max(finite.sum(), 1)
    differences = np.where(finite[:, None], ours - theirs, 0)
    sizes = np.abs(differences).max(axis=1)
    allowed_by_cause: dict[str, Reals] = {}
    bias, variance = np.zeros(len(frames)), np.zeros(len(frames))
    for cause, allowance in allowances:
        bias, variance = bias + allowance.bias, variance + allowance.noise**2
        so_far = allowed_by_cause.get(cause, np.zeros(len(frames)))
        allowed_by_cause[cause] = so_far + allowance.bias + MAX_DEVIATIONS * allowance.noise
    allowed = bias + MAX_DEVIATIONS * np.sqrt(variance)
    worst = np.nan_to_num(sizes / allowed).argmax() if np.isfinite(allowed).all() else sizes.argmax()
    mean_difference = np.abs(differences.sum(axis=0)).max() / count
    allowed_mean = (bias[finite].sum() + MAX_DEVIATIONS * np.sqrt(variance[finite].sum())) / count

    fault = ""
    if not finite.all():
        fault = f"is not finite in {_count_frames(~finite)}, first in frame {frames[finite.argmin()]}"
    elif (beyond := sizes > allowed).any():
        fault = f"differs in {_count_frames(beyond)}, first in frame {frames[beyond.argmax()]}"
    elif mean_difference > allowed_mean:
        fault = f"differs by {mean_difference:.3g} {units} on average, where {allowed_mean:.3g} is allowed"
    # These allowances are bounds that runs stay far below, so they are named only where nothing else suffices.
    for bound in allowed_by_cause.keys() & {PAIR_LIST_BUFFER, PME_MESH}:
        if (sizes <= allowed - allowed_by_cause[bound]).all():
            del allowed_by_cause[bound]
    expected = not fault and (sizes > allowed_by_cause.pop(ARITHMETIC, 0)).any()
    cause = max(allowed_by_cause, key=lambda cause: allowed_by_cause[cause][worst], default="") if expected else ""
    our_mean, their_mean = (float(values[finite, ::4].mean()) if finite.any() else np.nan for values in (ours, theirs))
    return ComparisonRow(
        name, units, our_mean, their_mean, sizes[worst] if finite.any() else np.nan, allowed[worst], cause, fault
    )


def judge_other_terms(energies: EnergyFile, names: list[str], frames: Ints) -> list[ComparisonRow]:
    """Return a row for each of these columns, which mdflow has no term for, so that they must be zero."""
    rows = (judge(name, ENERGY_UNITS, np.zeros(len(frames)), energies.columns[name], frames, []) for name in names)
    fault = f"is in the {energies.label} and not in the store, whose potential lacks it"
    return [row._replace(fault=row.fault and fault) for row in rows]


def _count_frames(flags: Bools) -> str:
    return f"{flags.sum():,} of {len(flags):,} frames"
