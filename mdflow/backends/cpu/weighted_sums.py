"""The CPU's weighted sums of atoms' vectors."""

import numpy as np

from mdflow.backends.cpu.jit import kernel
from mdflow.backends.cpu.space import nearest, plus, row
from mdflow.backends.protocol import WeightedSums
from mdflow.model.arrays import Ints, Reals
from mdflow.model.sparse import AtomWeights


def load_weighted_sums(matrix: AtomWeights) -> WeightedSums:
    """Implement `Backend.load_weighted_sums`."""

    def multiply(vectors: Reals, box: Reals | None) -> Reals:
        out, boxes = np.empty(vectors.shape, vectors.dtype), np.empty((0, 3, 3)) if box is None else box
        _multiply(*matrix, *map(np.ascontiguousarray, (vectors, boxes)), out)
        return out

    return multiply


@kernel
def _multiply(starts: Ints, columns: Ints, weights: Reals, vectors: Reals, boxes: Reals, out: Reals) -> None:
    for frame, own in enumerate(vectors):
        for atom in range(len(own)):
            total = 0.0, 0.0, 0.0
            for entry in range(starts[atom], starts[atom + 1]):
                vector = row(own, columns[entry])
                if len(boxes) and entry > starts[atom]:
                    first = row(own, columns[starts[atom]])
                    vector = plus(first, 1.0, nearest(plus(vector, -1.0, first), boxes[frame]))
                total = plus(total, weights[entry], vector)
            out[frame, atom, 0], out[frame, atom, 1], out[frame, atom, 2] = total
