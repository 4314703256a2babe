"""The back ends' division of virials among slabs, against brute force."""

from itertools import combinations

import numpy as np
import pytest

from mdflow.backends.protocol import DeviceFrames
from mdflow.model.forms import COULOMB_CONSTANT
from mdflow.model.lines import Lines
from mdflow.model.sums import ComputeFlags
from mdflow.model.terms import TermSet
from mdflow.physics.forcefield.hamiltonian import plan_hamiltonian
from mdflow.physics.geometry.slabs import Slabs
from mdflow.physics.partition.summation import Summation, make_evaluator
from mdflow.physics.stress.contours import with_total
from tests.helpers.support import SKEWED, backend_for, device_frames, on_host, shortest
from tests.physics.test_nonbonded import LATTICE, fluid, mixture


def by_overlap(starts, arms, forces, box, axis, slabs):
    """Return the slabs' tensors, from the overlap of every line with every image of every slab."""
    first, rise = (np.asarray(vectors) @ np.linalg.inv(box)[:, axis] * slabs for vectors in (starts, arms))
    low, high = np.sort([first, first + rise], axis=0)[..., None]
    edges = np.arange(np.floor(low.min()), high.max() + 1)
    overlaps = np.clip(np.minimum(high, edges + 1) - np.maximum(low, edges), 0, None)
    overlaps = np.where(high > low, overlaps, edges == np.floor(low))
    tensors = np.einsum("le,li,lj->eij", overlaps / overlaps.sum(axis=1, keepdims=True), arms, forces)
    sums = np.zeros((slabs, 3, 3))
    np.add.at(sums, edges.astype(int) % slabs, (tensors + tensors.mT) / 2)
    return sums


def places_of(backend, positions, box, axis, slabs):
    return Slabs(backend, axis, slabs, None).places(*map(backend.xp.asarray, (positions[None], box[None])))


@pytest.mark.parametrize(("axis", "slabs"), [(0, 1), (1, 2), (2, 7), (0, 1000)])
def test_lines_of_any_length_and_size(axis, slabs, device):
    """The lines are from zero to several cells long, and some of the forces are those of a clash."""
    rng, backend = np.random.default_rng(1), backend_for(device)
    positions, starts = rng.uniform(-4, 4, (30, 3)), rng.integers(0, 30, 200)
    arms, forces = rng.normal(size=(2, 200, 3)) * np.resize([0, 1e-9, 0.1, 1, 5], 200)[:, None]
    forces[::7] *= 1e7
    lines = Lines(*map(backend.xp.asarray, (starts, arms[None], forces[None])))
    (found,) = on_host(backend.sum_lines(places_of(backend, positions, SKEWED, axis, slabs), lines))
    expected = by_overlap(positions[starts], arms, forces, SKEWED, axis, slabs)
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-11 * np.abs(expected).max())


@pytest.mark.parametrize(("axis", "slabs"), [(0, 1), (1, 100), (2, 300)])
@pytest.mark.parametrize("shape", [(2, 2500), (2500,)], ids=["by frame", "for all frames"])
def test_points_of_any_size(axis, slabs, shape, device):
    """The atoms are enough for several blocks of a GPU, and some of the tensors are those of a clash."""
    rng, backend = np.random.default_rng(1), backend_for(device)
    positions, box = rng.uniform(-4, 4, (2, 2500, 3)), np.array([SKEWED, 1.1 * SKEWED])
    tensors = rng.normal(size=(*shape, 3, 3)) * np.resize([0, 1e-6, 1, 1e3, 5e5, 1e8], (2500, 1, 1))
    places = Slabs(backend, axis, slabs, None).places(*map(backend.xp.asarray, (positions, box)))
    coordinates = (positions @ np.linalg.inv(box))[..., axis] % 1 * slabs
    np.testing.assert_allclose(on_host(places.coordinates), coordinates, rtol=0, atol=1e-11)
    expected = np.zeros((2, slabs, 3, 3))
    np.add.at(expected, ([[0], [1]], coordinates.astype(int)), (tensors + tensors.mT) / 2)
    found = on_host(backend.sum_points(places, backend.xp.asarray(tensors)))
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-14 * np.abs(expected).max())


@pytest.mark.parametrize("broken", ["arms", "forces"])
def test_a_line_that_is_not_finite_gives_nan(broken, device):
    backend, xp = backend_for(device), backend_for(device).xp
    lines = Lines(xp.zeros(1, int), xp.ones((1, 1, 3)), xp.ones((1, 1, 3)))._replace(
        **{broken: xp.full((1, 1, 3), np.nan)}
    )
    assert np.isnan(on_host(backend.sum_lines(places_of(backend, np.ones((1, 3)), SKEWED, 2, 4), lines)).sum())


def split_on_device(x, forces, device):
    """Return the slabs' tensors of one interaction, whose atoms are wrapped into the cell."""
    backend, wrapped = backend_for(device), (x @ np.linalg.inv(SKEWED)) % 1 @ SKEWED
    chains, *arrays = map(backend.xp.asarray, (np.arange(len(x), dtype=np.int32), wrapped, SKEWED, forces))
    positions, box, forces = (array[None] for array in arrays)
    places = places_of(backend, wrapped, SKEWED, 1, 40)
    return on_host(backend.sum_interactions(places, chains[None], DeviceFrames(positions, box, None), forces))[0]


def zigzag(*heights):
    """Return a chain in a plane across a corner of the cell, with each atom lifted out of it by its height."""
    steps = np.arange(len(heights))
    flat = np.column_stack([0.12 * steps - 0.2, 0.09 * (steps % 2) + 0.01 * steps**2, heights])
    return flat @ np.linalg.qr(np.random.default_rng(2).normal(size=(3, 3)))[0]


def balanced_forces(x):
    """Return random forces on the atoms that have no sum and no torque."""
    motions = [np.tile(e, (len(x), 1)) for e in np.eye(3)] + [np.cross(e, x) for e in np.eye(3)]
    rigid, forces = np.reshape(motions, (6, -1)), np.random.default_rng(3).normal(0, 100, x.size)
    return (forces - np.linalg.pinv(rigid, 1e-12) @ rigid @ forces).reshape(x.shape)


@pytest.mark.parametrize(
    "heights",
    [(0, 0, 0), (0, 0, 0, 0.1), (0, 0, 0, 1e-4), (0.1, 0, 0, 0, -0.05), (0, 0, 0, 0, 0.1), (0.1, 0, 0, 0, 0)],
)
def test_central_forces_are_the_least_that_make_the_atoms_forces(heights, device):
    x = zigzag(*heights)
    forces, (a, b) = balanced_forces(x), np.array([*combinations(range(len(x)), 2)]).T
    units = (x[b] - x[a]) / np.linalg.norm(x[b] - x[a], axis=1, keepdims=True)
    incidence = np.einsum("pa,pi->aip", np.eye(len(x))[b] - np.eye(len(x))[a], units).reshape(x.size, -1)
    strengths = np.linalg.lstsq(incidence, forces.ravel(), rcond=1e-10)[0]
    expected = by_overlap(x[a], x[b] - x[a], strengths[:, None] * units, SKEWED, 1, 40)
    np.testing.assert_allclose(split_on_device(x, forces, device), expected, rtol=1e-8, atol=1e-7)


@pytest.mark.parametrize(
    "x",
    [
        np.outer([-1, 0, 2], [0.05, 0.1, 0.02]) + np.diag([0, 1e-5, 0]),
        zigzag(0, 0, 0, 0),
        zigzag(0, 0, 0, 2e-5),
        zigzag(1e-5, 0, 0, 0, 1e-5),
        zigzag(0, 0.1, 0)[[0, 1, 1, 2]],
        zigzag(0, 0.1, 0)[[0, 1, 0, 2]],
    ],
)
def test_straight_and_planar_terms_keep_their_virial(x, device):
    forces, (a, b) = balanced_forces(x), np.array([*combinations(range(len(x)), 2)]).T
    found = split_on_device(x, forces, device)
    expected = by_overlap(x[a], x[b] - x[a], (forces[b] - forces[a]) / len(x), SKEWED, 1, 40)
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-7)
    np.testing.assert_allclose(found.sum(axis=0), x.T @ forces, rtol=0, atol=1e-7)


CRYSTAL = LATTICE @ SKEWED + np.random.default_rng(4).normal(0, 2e-4, (64, 3))
"""A crystal whose layers lie on the edges of slabs, so that many lines are level and yet cross an edge."""


@pytest.mark.parametrize(("axis", "slabs"), [(0, 8), (1, 1), (2, 4), (2, 5000)])
@pytest.mark.parametrize("positions", [fluid()[0], CRYSTAL], ids=["fluid", "crystal"])
def test_pairs_against_all_pairs(positions, axis, slabs, device, precision):
    field, backend = mixture(), backend_for(device, precision)
    frames = device_frames(backend, field, positions[None], SKEWED)
    x = on_host(frames.positions)[0].astype(float)
    a, b = np.array([pair for pair in combinations(range(64), 2) if not pair[0] + 1 == pair[1] <= 40]).T
    arms = shortest(x[b] - x[a], SKEWED)
    r, (c6, c12) = np.linalg.norm(arms, axis=1), field.lj_table[field.lj_types[a], field.lj_types[b]].T
    scales = (r < 0.9) * (
        COULOMB_CONSTANT * field.charges[a] * field.charges[b] / r**3 + 12 * c12 / r**14 - 6 * c6 / r**8
    )
    expected = by_overlap(x[a], arms, scales[:, None] * arms, SKEWED, axis, slabs)

    terms = TermSet(pairs=plan_hamiltonian(field, precision).terms.pairs)
    evaluate = make_evaluator(
        backend, Summation("lines", terms, 64, ComputeFlags(virial=True, forces=True), slabs=slabs)
    )
    sums = evaluate(frames._replace(slab_places=places_of(backend, x, SKEWED, axis, slabs)))
    # Wrapping an atom in float32 moves it by 1e-7 nm, which is 3e-4 of the extent of one of the crystal's level lines.
    allowed = (1e-3 if precision == "mixed" else 1e-9) * np.abs(expected).max()
    np.testing.assert_allclose(on_host(with_total(sums.by_slab, sums.virial))[0], expected, rtol=0, atol=allowed)
    forces = (np.eye(64)[b] - np.eye(64)[a]).T @ (scales[:, None] * arms)
    allowed = (1e-4 if precision == "mixed" else 1e-9) * np.abs(forces).max()
    np.testing.assert_allclose(on_host(sums.forces)[0], forces, rtol=0, atol=allowed)
