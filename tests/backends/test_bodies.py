"""The arms from atoms to the centres of their bodies, and the virial on them, against bodies that were never broken."""

import numpy as np
import pytest

from mdflow.physics.constraints.arms import load_arms
from mdflow.physics.geometry.molecules import spanning_forest
from tests.helpers.support import SKEWED, backend_for, boxes_for, on_host


@pytest.mark.parametrize("with_arms", [False, True])
@pytest.mark.parametrize("sizes", [[1, 2, 3, 5, 16] * 60, [3, 17, 1, 40, 4], [30]], ids=["small", "mixed", "large"])
def test_bodies_across_the_boundary(sizes, with_arms, array_device):
    """The bodies are chains, of which some are longer than the cell, and their atoms are in a random order."""
    rng, backend, atoms = np.random.default_rng(1), backend_for(array_device), sum(sizes)
    bodies, numbers = np.repeat(np.arange(len(sizes)), sizes), rng.permutation(atoms)
    links = np.column_stack([numbers[:-1], numbers[1:]])[np.diff(bodies) == 0]
    places = np.argsort(numbers)
    whole, bodies = np.cumsum(rng.uniform(0, 0.4, (2, atoms, 3)), axis=1)[:, places], bodies[places]
    weights, forces = rng.uniform(1, 16, (atoms, 3)), rng.normal(0, 500, whole.shape)
    together = bodies[:, None] == bodies
    expected = together @ (weights * whole) / (together @ weights) - whole

    evaluate = load_arms(backend, spanning_forest(links, atoms), weights, with_arms=with_arms)
    wrapped = (whole @ np.linalg.inv(SKEWED)) % 1 @ SKEWED
    virial, arms = evaluate(*map(backend.xp.asarray, (wrapped, forces, boxes_for(whole, SKEWED))))
    np.testing.assert_allclose(on_host(virial), (expected.mT @ forces + forces.mT @ expected) / 2, rtol=0, atol=1e-7)
    if with_arms:
        np.testing.assert_allclose(on_host(arms), expected, rtol=0, atol=1e-11)
    else:
        assert arms is None
