"""The inference from the frames of which bonds a run held rigid, for topologies that do not record it.

A rigid bond keeps its rest length to the precision of the file, while a flexible bond's length varies by about 0.003 nm
at room temperature. The bonds are judged in three classes: the waters, the bonds to hydrogen, and all others.
"""

import math
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from mdflow.io.topology.constraints import CONSTRAINT_CHOICES, bond_classes
from mdflow.io.trajectory.read import ReadFn
from mdflow.model.arrays import Ints, Reals
from mdflow.model.errors import InputError
from mdflow.model.frames import FrameIndex
from mdflow.model.system import System
from mdflow.physics.partition.subset import renumbering
from mdflow.physics.sanity_checks.bond_limits import MAX_STRETCH
from mdflow.planning.frame_checks import sampled_frames

_SOLVER_TOLERANCE = 5e-5
"""The error allowed in a rigid bond's length, in nm, besides the file's rounding.

SHAKE's usual tolerance and the five digits of a topology's lengths stay well within it.
"""
_MIN_THERMAL_MEDIAN = 7e-4
"""The least median deviation of flexible bonds from their rest lengths, in nm. The stiffest exceed it from 60 K up."""
_MAX_FLOAT_SPACING = 1e-3
"""The limit on the assumed spacing of a file's floating-point coordinates, in nm.

Coordinates so large that float32 would hold them worse than this come from a file in float64.
"""
_MAX_BONDS = 2000
"""The largest number of bonds that are measured in each class."""
_CONCLUSIVE_BONDS = 20
"""The number of flexible bonds that are never all at their rest lengths in one frame by chance."""
_CLASS_NAMES = "the waters", "the bonds to hydrogen", "the other bonds"


def infer_constraints(frames: FrameIndex, read: ReadFn, system: System, present: Ints) -> str:
    """Return the value of `input.constraints` that the frames show, or refuse if they do not tell.

    `system` is the whole topology, and `present` has the indices of the atoms that the frames hold.
    """
    classes = []
    index_in_frame = renumbering(present, len(system.atoms))
    for pairs, rest_lengths in bond_classes(system):
        sample = np.flatnonzero((index_in_frame[pairs] >= 0).all(axis=1))
        sample = sample[:: len(sample) // _MAX_BONDS + 1]
        classes.append((index_in_frame[pairs[sample]], rest_lengths[sample]))
    measured = list(_measure_frames(frames, read, classes))
    verdicts = {}
    noise = math.inf
    for number in (number for number, (pairs, _) in enumerate(classes) if len(pairs)):
        measurements = [(deviations[number], step) for deviations, step in measured if len(deviations[number])]
        verdicts[number] = _is_rigid(measurements, noise)
        if verdicts[number]:
            noise = _median_deviation(measurements)
    # Each value of `input.constraints` makes one more class rigid than the value before it.
    for count, setting in enumerate(CONSTRAINT_CHOICES):
        if all(rigid == (number < count) for number, rigid in verdicts.items()):
            return setting
    words = {True: "rigid", False: "flexible", None: "neither clearly rigid nor clearly flexible"}
    described = ", ".join(f"{_CLASS_NAMES[number]} are {words[rigid]}" for number, rigid in verdicts.items())
    raise InputError(
        f"does not record its constraints, and {frames.files[frames.locations['file'][0]].path} does not tell: "
        f"{described}. Give the run's own as 'input.constraints' ({', '.join(CONSTRAINT_CHOICES)}): "
        "--set input.constraints=h-bonds"
    )


def _measure_frames(
    frames: FrameIndex, read: ReadFn, classes: list[tuple[Ints, Reals]]
) -> Iterator[tuple[list[Reals], float]]:
    """Yield, for a few frames, each class's deviations from its rest lengths and the coordinates' rounding step."""
    for index in sampled_frames(frames, spread=4):
        with suppress(InputError):  # The job reports a damaged frame when it evaluates it.
            (positions,) = read(index).positions
            spacing = min(float(np.spacing(np.float32(np.abs(positions).max()))), _MAX_FLOAT_SPACING)
            deviations = [_deviations(positions, *bonds) for bonds in classes]
            yield deviations, float(index.locations["rounding"][0]) + spacing


def _deviations(positions: Reals, pairs: Ints, rest_lengths: Reals) -> Reals:
    """Return how far the bonds' lengths are from their rest lengths, in nm.

    Bonds that look broken, as across a face of the box, are left out, so the box is not needed. The checks of the
    frames judge those bonds.
    """
    deviations = np.abs(
        np.linalg.norm(positions[pairs[:, 1]].astype(float) - positions[pairs[:, 0]], axis=1) - rest_lengths
    )
    return deviations[deviations < MAX_STRETCH * rest_lengths]


def _median_deviation(frames: list[tuple[Reals, float]]) -> float:
    return float(np.median(np.concatenate([deviations for deviations, _ in frames])))


def _is_rigid(frames: list[tuple[Reals, float]], noise: float) -> bool | None:
    """Return whether one class of bonds is rigid, or None if the frames' deviations and rounding steps do not tell.

    A file may have been rounded before it was converted to its present format. If another class is rigid, its median
    deviation, `noise`, shows by how much.
    """
    if not frames:
        return False
    # Rounding both ends moves a length by at most sqrt(3) steps, and by a median of 0.29.
    at_rest = [
        len(deviations) * (deviations.max() <= math.sqrt(3) * step + _SOLVER_TOLERANCE) for deviations, step in frames
    ]
    median, step = _median_deviation(frames), max(step for _, step in frames)
    if (
        all(at_rest)
        and median < _MIN_THERMAL_MEDIAN
        and (sum(at_rest) >= _CONCLUSIVE_BONDS or step < _SOLVER_TOLERANCE)
    ):
        return True
    flexible_threshold = max(min(_MIN_THERMAL_MEDIAN, 3 * noise + _SOLVER_TOLERANCE), 0.7 * step)
    return False if median > flexible_threshold and max(at_rest) < _CONCLUSIVE_BONDS else None
