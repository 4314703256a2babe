"""SETTLE (Miyamoto and Kollman, J. Comput. Chem. 13, 952, 1992), in float64.

Constraint forces act along the old bonds. So they keep the centre of mass and each atom's height above the old plane,
which fixes the rigid water's two tilts, and they exert no torque about that plane's normal, which fixes its rotation.
"""

import math

import numpy as np

from mdflow.backends.cpu.jit import inner, kernel
from mdflow.backends.cpu.space import Vector, add_outer, cross, dot, nearest, plus, row, scaled
from mdflow.backends.protocol import SettleResult, SettleSolver
from mdflow.model.arrays import Ints, Reals
from mdflow.model.terms import SettleWaters

_FLAT = 1e-8
"""The squared sine below which a water's old atoms span no plane."""


def load_settle(waters: SettleWaters, atoms: int) -> SettleSolver:
    """Load a SETTLE solver for these waters, in a system of `atoms` atoms."""
    members = np.array(waters.atoms, np.int32, order="C")

    def settle(old: Reals, new: Reals, box: Reals, velocities: Reals | None, dt: float) -> SettleResult:
        settled = SettleResult(
            new.copy(), None if velocities is None else velocities.copy(), np.zeros((len(old), 3, 3))
        )
        corrected = np.empty((0, 0, 3), new.dtype) if velocities is None else settled.velocities
        _settle(old, box, members, waters.shape, 1 / dt, settled.positions, corrected, settled.virial)
        return settled

    return settle


@kernel
def _settle(
    old: Reals,
    boxes: Reals,
    waters: Ints,
    shape: tuple[float, ...],
    rate: float,
    positions: Reals,
    velocities: Reals,
    virial: Reals,
) -> None:
    for frame in range(len(old)):
        for atoms in waters:
            before = _bonds(old[frame], atoms, boxes[frame])
            moves = _solve_water(shape, before, _bonds(positions[frame], atoms, boxes[frame]))
            for k in range(2):
                add_outer(virial[frame], before[k], scaled(shape[0] * rate * rate, moves[k + 1]))
            for k in range(3):
                for axis in range(3):
                    positions[frame, atoms[k], axis] += moves[k][axis]
                    if velocities.size:
                        velocities[frame, atoms[k], axis] += moves[k][axis] * rate


@inner
def _bonds(positions: Reals, atoms: Ints, box: Reals) -> tuple[Vector, Vector]:
    """Return a water's two O-H vectors, at their shortest images."""
    oxygen = row(positions, atoms[0])
    return (
        nearest(plus(row(positions, atoms[1]), -1.0, oxygen), box),
        nearest(plus(row(positions, atoms[2]), -1.0, oxygen), box),
    )


@inner
def _unit(v: Vector) -> Vector:
    return scaled(1 / math.sqrt(dot(v, v)), v)


@inner
def _project(axes: tuple[Vector, ...], v: Vector) -> Vector:
    return dot(axes[0], v), dot(axes[1], v), dot(axes[2], v)


@inner
def _move(axes: tuple[Vector, ...], rotation: tuple[float, float], u: float, v: float, start: Vector) -> Vector:
    """Return the vector from `start` to the point (u, v) of the old plane, rotated by the angle of (sine, cosine)."""
    sine, cosine = rotation
    return plus(scaled(u * cosine - v * sine - start[0], axes[0]), u * sine + v * cosine - start[1], axes[1])


@inner
def _solve_water(shape: tuple[float, ...], before: tuple[Vector, ...], after: tuple[Vector, ...]) -> tuple[Vector, ...]:
    """Return the three atoms' corrections from the old and the new O-H vectors, or NaN if there is no solution.

    The equations would also pull together atoms that lie far apart in one plane. Such atoms are no water, or a split
    one, so they get NaN too.
    """
    _, hydrogen_fraction, above, below, aside = shape
    oxygen, normal = scaled(-hydrogen_fraction, plus(after[0], 1.0, after[1])), cross(before[0], before[1])
    flat = not dot(normal, normal) > _FLAT * dot(before[0], before[0]) * dot(before[1], before[1])
    bond2, distorted = (above + below) ** 2 + aside**2, False
    for k in range(2):
        distorted |= not (bond2 / 4 < dot(before[k], before[k]) < 4 * bond2 and dot(after[k], after[k]) < 16 * bond2)
    z = scaled(math.nan if flat or distorted else 1.0, _unit(normal))
    x = _unit(cross(oxygen, z))
    axes = x, cross(z, x), z
    b0, c0, a1 = _project(axes, before[0]), _project(axes, before[1]), _project(axes, oxygen)
    b1, c1 = plus(_project(axes, after[0]), 1.0, a1), plus(_project(axes, after[1]), 1.0, a1)

    sin_phi = a1[2] / above
    cos_phi = math.sqrt(1 - sin_phi * sin_phi)
    lift = (b1[2] - c1[2]) / (2 * cos_phi)
    across = -math.sqrt(aside * aside - lift * lift)
    b_y, c_y = -below * cos_phi - lift * sin_phi, -below * cos_phi + lift * sin_phi

    alpha = across * (b0[0] - c0[0]) + b0[1] * b_y + c0[1] * c_y
    beta = across * (c0[1] - b0[1]) + b0[0] * b_y + c0[0] * c_y
    gamma = b0[0] * b1[1] - b1[0] * b0[1] + c0[0] * c1[1] - c1[0] * c0[1]
    square = alpha * alpha + beta * beta
    root = math.sqrt(square - gamma * gamma)
    rotation = (alpha * gamma - beta * root) / square, (beta * gamma + alpha * root) / square
    return (
        _move(axes, rotation, 0.0, above * cos_phi, a1),
        _move(axes, rotation, across, b_y, b1),
        _move(axes, rotation, -across, c_y, c1),
    )
