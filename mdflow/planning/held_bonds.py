"""Tell from the frames which bonds a run held rigid, where its topology does not say.

A held bond keeps its rest length to the precision of the file, while a spring's length varies by about 0.003 nm at
room temperature.
"""

import math
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from mdflow.io.topology.constraints import CHOICES, bond_classes
from mdflow.io.trajectory.read import ReadFn
from mdflow.model.arrays import Ints, Reals
from mdflow.model.errors import InputError
from mdflow.model.frames import FrameIndex
from mdflow.model.system import System
from mdflow.physics.partition.subset import renumbering
from mdflow.physics.sanity_checks.bond_limits import MAX_STRETCH
from mdflow.planning.frame_checks import sampled_frames

_SOLVER_TOLERANCE = 5e-5
"""In nm. SHAKE's usual tolerance and the five digits of a topology's lengths stay well within this."""
_MIN_THERMAL_MEDIAN = 7e-4
"""In nm. Half of the stiffest springs are farther than this from their rest lengths, at 60 K or more."""
_COARSEST_FLOAT = 1e-3
"""In nm. Coordinates so large that float32 would hold them worse than this come from a file in float64."""
_MAX_BONDS = 2000
"""Of each class, this many are measured."""
_SURE_BONDS = 20
"""This many springs are never all at their rest lengths in one frame by chance."""
_CLASS_NAMES = "the waters", "the bonds to hydrogen", "the other bonds"


def constraints_in(frames: FrameIndex, read: ReadFn, system: System, present: Ints) -> str:
    """Return the value of `input.constraints` that the frames show, or refuse if they do not tell.

    The frames hold the atoms of `system` that are `present`.
    """
    classes, place = [], renumbering(present, len(system.atoms))
    for pairs, rest in bond_classes(system):
        some = np.flatnonzero((place[pairs] >= 0).all(axis=1))
        some = some[:: len(some) // _MAX_BONDS + 1]
        classes.append((place[pairs[some]], rest[some]))
    measured, verdicts, noise = list(_read(frames, read, classes)), {}, math.inf
    for number in (number for number, (pairs, _) in enumerate(classes) if len(pairs)):
        found = [(deviations[number], step) for deviations, step in measured if len(deviations[number])]
        verdicts[number] = _is_held(found, noise)
        if verdicts[number]:
            noise = _median(found)
    # Each choice holds one class more than the one before it.
    for count, choice in enumerate(CHOICES):
        if all(held == (number < count) for number, held in verdicts.items()):
            return choice
    words = {True: "rigid", False: "flexible", None: "neither clearly rigid nor clearly flexible"}
    described = ", ".join(f"{_CLASS_NAMES[number]} are {words[held]}" for number, held in verdicts.items())
    raise InputError(
        f"does not record its constraints, and {frames.files[frames.locations['file'][0]].path} does not tell: "
        f"{described}. Give the run's own as 'input.constraints' ({', '.join(CHOICES)}): "
        "--set input.constraints=h-bonds"
    )


def _read(frames: FrameIndex, read: ReadFn, classes: list[tuple[Ints, Reals]]) -> Iterator[tuple[list[Reals], float]]:
    """For some frames, yield each class's deviations from its rest lengths, and the step of the file's coordinates."""
    for one in sampled_frames(frames, spread=4):
        with suppress(InputError):  # Damage is reported when its turn comes.
            (positions,) = read(one).positions
            spacing = min(float(np.spacing(np.float32(np.abs(positions).max()))), _COARSEST_FLOAT)
            yield [_deviations(positions, *each) for each in classes], float(one.locations["rounding"][0]) + spacing


def _deviations(positions: Reals, pairs: Ints, rest: Reals) -> Reals:
    """Bonds that the file has broken are left out, so the box is not needed. The checks of the frames judge those."""
    deviations = np.abs(np.linalg.norm(positions[pairs[:, 1]].astype(float) - positions[pairs[:, 0]], axis=1) - rest)
    return deviations[deviations < MAX_STRETCH * rest]


def _median(frames: list[tuple[Reals, float]]) -> float:
    return float(np.median(np.concatenate([deviations for deviations, _ in frames])))


def _is_held(frames: list[tuple[Reals, float]], noise: float) -> bool | None:
    """Judge one class of bonds from each frame's deviations and step. None means that they do not tell.

    A file may have been rounded before it was converted. Where other bonds are held, their median deviation, `noise`,
    shows by how much.
    """
    if not frames:
        return False
    # Rounding both ends moves a length by at most sqrt(3) steps, and by a median of 0.29.
    at_rest = [len(each) * (each.max() <= math.sqrt(3) * step + _SOLVER_TOLERANCE) for each, step in frames]
    median, step = _median(frames), max(step for _, step in frames)
    if all(at_rest) and median < _MIN_THERMAL_MEDIAN and (sum(at_rest) >= _SURE_BONDS or step < _SOLVER_TOLERANCE):
        return True
    least = max(min(_MIN_THERMAL_MEDIAN, 3 * noise + _SOLVER_TOLERANCE), 0.7 * step)
    return False if median > least and max(at_rest) < _SURE_BONDS else None
