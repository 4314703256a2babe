"""The *arms* from atoms to the centres of their constrained bodies, and the virial of the forces on those arms."""

import numpy as np

from mdflow.backends.protocol import Backend, BodyOperator
from mdflow.model.arrays import Array, Reals
from mdflow.model.bodies import SmallBodies
from mdflow.physics.algebra import ordered_sum, outer, symmetrised
from mdflow.physics.geometry.molecules import CentresOfMass, SpanningForest, Unwrapper, mass_shares

_MAX_LOOP_ATOMS = 16
"""The largest body that the back end's loop takes. Its time for a chain grows as the square of the atoms."""


def load_arms(backend: Backend, forest: SpanningForest, weights: Reals, *, with_arms: bool) -> BodyOperator:
    """Return the function that finds the virial and perhaps the arms, for bodies of any size.

    Each tree of the forest is a body. `weights` has the shape (atom, xyz), and says where the centres are.
    """
    xp, sizes = backend.xp, np.bincount(forest.trees)
    is_large = sizes[forest.trees] > _MAX_LOOP_ATOMS
    small, large = np.flatnonzero(~is_large), np.flatnonzero(is_large)
    bodies = SmallBodies(
        starts=np.concatenate([[0], np.cumsum(sizes[sizes <= _MAX_LOOP_ATOMS])]),
        members=small[np.argsort(forest.trees[small], kind="stable")],
        parents=forest.parents,
        shares=np.column_stack([mass_shares(column, forest.trees) for column in weights.T]),
    )
    of_small = backend.load_bodies(bodies, with_arms=with_arms)
    if not len(large):
        return of_small
    of_large = _load_as_array_code(backend, forest.only(large), weights[large])
    atoms, row_of_atom, mask = map(xp.asarray, (large, (np.cumsum(is_large) - 1).clip(0), is_large[:, None]))

    def evaluate(positions: Array, forces: Array, box: Array) -> tuple[Array, Array]:
        virial, arms = of_small(positions, forces, box)
        large_virial, large_arms = of_large(xp.take(positions, atoms, axis=1), xp.take(forces, atoms, axis=1), box)
        if with_arms:
            arms = xp.where(mask, xp.take(large_arms, row_of_atom, axis=1), arms)
        return virial + large_virial, arms

    return evaluate


def _load_as_array_code(backend: Backend, forest: SpanningForest, weights: Reals) -> BodyOperator:
    unwrapper, centres = Unwrapper(backend, forest), CentresOfMass(backend, weights, forest.trees)

    def evaluate(positions: Array, forces: Array, box: Array) -> tuple[Array, Array]:
        offsets = unwrapper.offsets(positions, box)
        arms = centres(offsets) - offsets
        return symmetrised(ordered_sum(outer(arms, forces))), arms

    return evaluate
