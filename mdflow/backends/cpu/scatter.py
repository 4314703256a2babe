"""The CPU's scatter-add: each row is added to its target, in the rows' order."""

import numpy as np

from mdflow.backends.cpu.jit import kernel
from mdflow.model.arrays import Ints, Reals


def sum_by(values: Reals, targets: Ints, count: int) -> Reals:
    """Implement `Backend.sum_by`."""
    frames, rows, *shape = values.shape
    values, out = np.ascontiguousarray(values), np.zeros((frames, count, *shape))
    _scatter(values.reshape(frames, rows, -1), np.array(targets, np.uint32, ndmin=2), out.reshape(frames, count, -1))
    return out


@kernel
def _scatter(values: Reals, targets: Ints, out: Reals) -> None:
    for frame in range(len(values)):
        for row, target in enumerate(targets[frame % len(targets)]):
            for column in range(values.shape[2]):
                out[frame, target, column] += values[frame, row, column]
