"""The CPU's loop over small bodies, which finds their atoms' arms and the virial of the forces about their centres."""

import numpy as np

from mdflow.backends.cpu.jit import inner, kernel
from mdflow.backends.cpu.space import Vector, add_outer, nearest, plus, row
from mdflow.backends.protocol import BodyOperator
from mdflow.model.arrays import Ints, Reals
from mdflow.model.bodies import SmallBodies


def load_bodies(bodies: SmallBodies, *, with_arms: bool) -> BodyOperator:
    """Implement `Backend.load_bodies`."""
    tables = *(np.array(table, np.int32) for table in bodies[:3]), np.array(bodies.shares, order="C")

    def evaluate(positions: Reals, forces: Reals, box: Reals) -> tuple[Reals, Reals | None]:
        virial, arms = np.zeros(box.shape), np.zeros(positions.shape if with_arms else (0, 0, 3))
        _add_bodies(*tables, *map(np.ascontiguousarray, (positions, forces, box)), virial, arms)
        return (virial + virial.mT) / 2, arms if with_arms else None

    return evaluate


@kernel
def _add_bodies(
    starts: Ints,
    members: Ints,
    parents: Ints,
    shares: Reals,
    positions: Reals,
    forces: Reals,
    boxes: Reals,
    virial: Reals,
    arms: Reals,
) -> None:
    for frame in range(len(positions)):
        for body in range(len(starts) - 1):
            centre = 0.0, 0.0, 0.0
            for member in range(starts[body], starts[body + 1]):
                atom = members[member]
                x, y, z = _offset(atom, parents, positions[frame], boxes[frame])
                centre = plus(centre, 1.0, (shares[atom, 0] * x, shares[atom, 1] * y, shares[atom, 2] * z))
            for member in range(starts[body], starts[body + 1]):
                atom = members[member]
                arm = plus(centre, -1.0, _offset(atom, parents, positions[frame], boxes[frame]))
                add_outer(virial[frame], arm, row(forces[frame], atom))
                if arms.size:
                    arms[frame, atom, 0], arms[frame, atom, 1], arms[frame, atom, 2] = arm


@inner
def _offset(atom: int, parents: Ints, positions: Reals, box: Reals) -> Vector:
    """Return the vector from the body's root to the atom."""
    offset = 0.0, 0.0, 0.0
    while parents[atom] != atom:
        offset = plus(offset, 1.0, nearest(plus(row(positions, atom), -1.0, row(positions, parents[atom])), box))
        atom = parents[atom]
    return offset
