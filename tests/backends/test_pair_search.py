"""Tests of the pair search against a sum over all pairs.

With a plain cutoff a pair's energy is qq/r, so one that is missed or counted twice moves the sums far beyond rounding.
"""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from mdflow.model.forms import COULOMB_CONSTANT
from mdflow.physics.geometry.box import find_unusable_box
from tests.helpers.support import SKEWED, evaluator, exclusions, force_field, nonbonded, shortest

BOXES = {
    "twice the cutoff": np.eye(3) * 1.8,
    "most skewed": np.array([[1.85, 0, 0], [0.925, 1.65, 0], [-0.925, 0.825, 1.9]]),
    "dodecahedron": 1.81 * np.array([[1, 0, 0], [0, 1, 0], [0.5, 0.5, 0.5**0.5]]),
    "octahedron": 1.81 * np.array([[1, 0, 0], [1 / 3, 8**0.5 / 3, 0], [-1 / 3, 2**0.5 / 3, 6**0.5 / 3]]),
    "not reduced": np.array([[2.0, 0, 0], [4.3, 2.1, 0], [-2.6, 2.5, 2.2]]),
    "needle": np.diag([1.8, 1.9, 30.0]),
    "sheet": np.diag([9.0, 12.0, 1.8]),
    "large": 2.5 * SKEWED,
}


def check_against_all_pairs(positions, box, device, excluded=(), cutoff=0.9, lattice=None):
    """Compare Coulomb's energy, virial and forces with a direct sum. `lattice` is `box` reduced, if it is not yet."""
    count = len(positions)
    charges = np.random.default_rng(count).uniform(0.5, 1, count)
    table = exclusions(count, excluded)
    field = force_field(count, charges=charges, exclusions=table, nonbonded=nonbonded(cutoff=cutoff, lj_cutoff=cutoff))
    sums = evaluator(field, device)(positions[None], box)

    products = COULOMB_CONSTANT * np.outer(charges, charges) * (1 - np.eye(count))
    for i, j in excluded:
        products[i, j] = products[j, i] = 0
    vectors = np.array([shortest(atom - positions, box if lattice is None else lattice) for atom in positions])
    r = np.linalg.norm(vectors, axis=-1) + np.eye(count)
    energies = np.where(r < cutoff, products / r, 0)
    forces = (energies / r**2)[..., None] * vectors
    np.testing.assert_allclose(sums.energy.sum(), energies.sum() / 2, rtol=1e-11)
    np.testing.assert_allclose(sums.virial[0], np.einsum("abi,abj", vectors, forces) / 2, atol=1e-11 * energies.sum())
    # The GPU sums forces in steps of 2e-10.
    np.testing.assert_allclose(sums.forces[0], forces.sum(axis=1), rtol=1e-9, atol=1e-7)


@pytest.mark.parametrize("name", BOXES)
def test_boxes(name, device):
    box, rng = BOXES[name], np.random.default_rng(3)
    assert find_unusable_box(box[None], 0.9) is None
    lattice = np.array([[1, 0, 0], [-2, 1, 0], [3, -1, 1]]) @ box if name == "not reduced" else box
    # Partners near in index, and far enough that no window of bits holds them.
    excluded = [(i, i + 1) for i in range(150)] + rng.integers(0, 203, (300, 2)).tolist()
    check_against_all_pairs(rng.uniform(-2, 3, (203, 3)) @ box, box, device, excluded, lattice=lattice)


@pytest.mark.parametrize("count", [1, 2, 7, 8, 9, 33])
def test_few_atoms(count, device):
    check_against_all_pairs(np.random.default_rng(4).uniform(-0.5, 0.5, (count, 3)), SKEWED, device)


def test_droplet_on_a_corner_of_a_huge_box(device):
    check_against_all_pairs(np.random.default_rng(5).normal(0, 0.5, (150, 3)), np.eye(3) * 200, device)


def test_atoms_on_faces_and_cell_edges(device):
    points = np.stack(np.meshgrid(*3 * [np.arange(5) / 2]), axis=-1).reshape(-1, 3)
    check_against_all_pairs(points, np.eye(3) * 2.5, device)


def test_more_neighbours_than_the_first_buffer_holds(device):
    positions = np.random.default_rng(6).uniform(0, 0.5, (2300, 3))
    sums = evaluator(force_field(2300, charges=np.ones(2300)), device)(positions[None], SKEWED)
    first, second = np.triu_indices(2300, 1)
    expected = COULOMB_CONSTANT * (1 / np.linalg.norm(positions[first] - positions[second], axis=1)).sum()
    assert sums.energy.sum() == pytest.approx(expected, rel=1e-11)


def test_exclusions_among_many_atoms(device):
    """Check partners that collide in the GPU's exclusion filter, which takes their index modulo 1,024."""
    count, rng = 2100, np.random.default_rng(7)
    positions, excluded = rng.uniform(0, 0.5, (count, 3)), rng.integers(0, count, (3000, 2))
    excluded = np.concatenate([excluded, [(5, other) for other in range(0, count, 3)], [(6, 7), (6, 7 + 1024)]])
    field = force_field(count, charges=np.ones(count), exclusions=exclusions(count, excluded.tolist()))
    counted = np.triu(np.ones((count, count), bool), 1)
    counted[excluded.min(axis=1), excluded.max(axis=1)] = False
    first, second = np.nonzero(counted)
    expected = COULOMB_CONSTANT * (1 / np.linalg.norm(positions[first] - positions[second], axis=1)).sum()
    assert evaluator(field, device)(positions[None], SKEWED).energy.sum() == pytest.approx(expected, rel=1e-11)


@settings(max_examples=25, derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    edges=st.tuples(*3 * [st.floats(1.8, 5)]),
    tilts=st.tuples(*3 * [st.floats(-0.5, 0.5)]),
    count=st.integers(2, 80),
    cutoff=st.floats(0.2, 0.9),
)
def test_any_box(device, edges, tilts, count, cutoff):
    box = np.diag(edges)
    box[1, 0], box[2, 0], box[2, 1] = tilts[0] * edges[0], tilts[1] * edges[0], tilts[2] * edges[1]
    check_against_all_pairs(np.random.default_rng(count).random((count, 3)) @ box, box, device, cutoff=cutoff)


@pytest.mark.parametrize(
    ("box", "cause"),
    [
        (np.zeros((3, 3)), "no box"),
        (np.diag([3, 3, np.nan]), "not finite"),
        (SKEWED.T, "xy plane"),
        (np.diag([3, 3, 1.79]), "twice the cutoff"),
        (np.diag([3, 3, 0.0]), "twice the cutoff"),
        (np.array([[3, 0, 0], [3.2, 1.7, 0], [0, 0, 3]]), "twice the cutoff"),
    ],
)
def test_unusable_boxes(box, cause):
    frame, message = find_unusable_box(np.array([SKEWED, box, box]), 0.9)
    assert frame == 1
    assert cause in message
