"""Tell from the frames which bonds a run held rigid, where its topology does not say.

A held bond keeps its rest length to the precision of the file, while a spring's length varies by about 0.003 nm at
room temperature.
"""

import math
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from mdflow.io.topology.constraints import CHOICES, bond_classes
from mdflow.io.trajectory.read import FrameReader
from mdflow.model.arrays import Ints, Reals
from mdflow.model.errors import InputError
from mdflow.model.frames import FrameIndex
from mdflow.model.system import System
from mdflow.physics.bond_limits import MAX_STRETCH
from mdflow.physics.subset import renumbering
from mdflow.workflow.plausibility import sampled_frames

_SOLVER_TOLERANCE = 5e-5
"""In nm. SHAKE's usual tolerance and the five digits of a topology's lengths stay well within this."""
_MIN_THERMAL_MEDIAN = 7e-4
"""In nm. Half of the stiffest springs are farther than this from their rest lengths, at 60 K or more."""
_MAX_BONDS = 2000
"""Of each class, this many are measured."""
_SURE_BONDS = 10
"""This many springs are never all at their rest lengths in one frame by chance."""
_CLASS_NAMES = "the waters", "the bonds to hydrogen", "the other bonds"


def constraints_in(frames: FrameIndex, reader: FrameReader, system: System, present: Ints) -> str:
    """Return the value of `input.constraints` that the frames show, or refuse if they do not tell.

    The frames hold the atoms of `system` that are `present`.
    """
    classes, place = [], renumbering(present, len(system.atoms))
    for pairs, rest in bond_classes(system):
        some = np.flatnonzero((place[pairs] >= 0).all(axis=1))
        some = some[:: len(some) // _MAX_BONDS + 1]
        classes.append((place[pairs[some]], rest[some]))
    measured = list(_read(frames, reader, classes))
    verdicts = {
        number: _is_held([(deviations[number], noise) for deviations, noise in measured])
        for number, (pairs, _) in enumerate(classes)
        if len(pairs)
    }
    # Each choice holds one class more than the one before it.
    for count, choice in enumerate(CHOICES):
        if all(held == (number < count) for number, held in verdicts.items()):
            return choice
    words = {True: "rigid", False: "flexible", None: "neither clearly rigid nor clearly flexible"}
    found = ", ".join(f"{_CLASS_NAMES[number]} are {words[held]}" for number, held in verdicts.items())
    raise InputError(
        f"does not record its constraints, and {frames.files[frames.locations['file'][0]].path} does not tell: "
        f"{found}. Give the run's own as 'input.constraints' ({', '.join(CHOICES)}): --set input.constraints=h-bonds"
    )


def _read(
    frames: FrameIndex, reader: FrameReader, classes: list[tuple[Ints, Reals]]
) -> Iterator[tuple[list[Reals], float]]:
    """For some frames, yield each class's deviations from its rest lengths, and the step of the file's coordinates."""
    for one in sampled_frames(frames, spread=4):
        with suppress(InputError):  # Damage is reported when its turn comes.
            frame = reader.read(one)
            (positions,), (box,) = frame.positions, frame.box
            step = float(one.locations["rounding"][0] + np.spacing(np.float32(np.abs(positions).max())))
            yield [_deviations(positions, box, *each) for each in classes], step


@np.errstate(all="ignore")
def _deviations(positions: Reals, box: Reals, pairs: Ints, rest: Reals) -> Reals:
    vectors = positions[pairs[:, 1]].astype(float) - positions[pairs[:, 0]]
    for axis in (2, 1, 0) if box.diagonal().all() else ():
        vectors -= np.round(vectors[:, axis, None] / box[axis, axis]) * box[axis]
    deviations = np.abs(np.linalg.norm(vectors, axis=1) - rest)
    # A bond that is broken outright says nothing here, and the checks of the frames report it.
    return deviations[deviations < MAX_STRETCH * rest]


def _is_held(frames: list[tuple[Reals, float]]) -> bool | None:
    """Judge one class of bonds from each frame's deviations and step. None means that they do not tell."""
    frames = [(deviations, step) for deviations, step in frames if len(deviations)]
    if not frames:
        return False
    # Rounding both ends moves a length by at most sqrt(3) steps, and by a median of 0.29.
    at_rest = [deviations.max() <= math.sqrt(3) * step + _SOLVER_TOLERANCE for deviations, step in frames]
    pooled, step = np.concatenate([deviations for deviations, _ in frames]), max(step for _, step in frames)
    median = float(np.median(pooled))
    if all(at_rest) and median < _MIN_THERMAL_MEDIAN and (len(pooled) >= _SURE_BONDS or step < _SOLVER_TOLERANCE):
        return True
    some_held = any(flag and len(each) >= _SURE_BONDS for flag, (each, _) in zip(at_rest, frames, strict=True))
    return False if median > max(_MIN_THERMAL_MEDIAN, 0.7 * step) and not some_held else None
