"""The derivatives of virtual sites and position restraints.

tests/integration/test_gromacs_runs.py checks their values.
"""

import numpy as np
import pytest

from mdflow import InputError
from mdflow.model.external import Restraints
from mdflow.model.sums import ComputeFlags, Sums
from mdflow.model.system import Bonded, Sites
from mdflow.physics.forcefield.sites import CONSTRUCTIONS, LinearSiteGroup, SiteGroup
from tests.helpers.derivatives import check_derivatives, check_forces
from tests.helpers.support import SKEWED, backend_for, boxes_for, evaluator, force_field, on_host

# Atoms 0 to 3 are parents, in different images. Atom 4 is a site, 5 may be one, and 6 pulls on both.
RNG = np.random.default_rng(11)
POSITIONS = RNG.uniform(-0.2, 0.2, (7, 3)) + RNG.integers(-1, 2, (7, 3)) @ SKEWED
SPRINGS = (Bonded("harmonic_bond", "bond", np.array([[4, 6], [5, 6]]), np.array([[0.1, 500], [0.05, 300]])),)
EXAMPLES = {
    "linear": ([[4, 0, 1], [4, 0, 2], [4, 0, 3]], [[0.2], [0.3], [-0.1]]),
    "2fd": ([[4, 0, 1]], [[0.1]]),
    "3fd": ([[4, 0, 1, 2]], [[0.4, 0.1]]),
    "3fad": ([[4, 0, 1, 2]], [[-0.05, 0.1]]),
    "3out": ([[4, 0, 1, 2]], [[0.3, -0.4, 5.0]]),
    "4fdn": ([[4, 0, 1, 2, 3]], [[0.9, 1.1, 0.1]]),
    "local": ([[4, 0, 1, 2, 3]], [[0.05, -0.07, 0.09, 0.1, 0.2, -0.1, 0.6, 0.3, 0.2, -1.0, 0.7, 0.4]]),
}


def sites(kind, atoms, parameters):
    return Sites(kind, np.array(atoms), np.array(parameters))


@pytest.mark.parametrize("kind", CONSTRUCTIONS)
def test_derivatives_with_a_site_built_on_the_site(kind, array_device):
    on_top = sites("2fd", [[5, 4, 3]], [[0.07]])
    field = force_field(7, bonded=SPRINGS, sites=(on_top, sites(kind, *EXAMPLES[kind])))
    evaluate = evaluator(field, array_device)
    check_derivatives(evaluate, POSITIONS, SKEWED)

    alone = evaluator(field, array_device, compute_flags=ComputeFlags(virial=True))(POSITIONS[None], SKEWED)
    np.testing.assert_array_equal(alone.virial, evaluate(POSITIONS[None], SKEWED).virial)


@pytest.mark.parametrize("real", [np.float32, np.float64])
def test_linear_sites_agree_with_the_general_construction(real, array_device):
    """The rows of the two sites are mixed, and one's anchor is a parent of the other."""
    backend, rng = backend_for(array_device), np.random.default_rng(12)
    linear = sites("linear", [[4, 0, 1], [5, 2, 0], [4, 0, 2], [5, 2, 6], [4, 0, 3]], rng.normal(0, 0.5, (5, 1)))
    frames = np.array([POSITIONS, POSITIONS[::-1]], real)
    positions, box = map(backend.xp.asarray, (frames, boxes_for(frames, SKEWED)))
    forces, results = rng.normal(size=frames.shape), []
    for group in LinearSiteGroup(backend, linear, 7), SiteGroup(backend, linear, 7):
        sums = Sums(None, None, backend.xp.asarray(forces.copy()))
        results.append([group.place(positions, box), group.spread(positions, box, sums), sums.forces])
    for found, expected in (map(on_host, pair) for pair in zip(*results, strict=True)):
        np.testing.assert_allclose(found, expected, rtol=0, atol=max(4 * np.finfo(found.dtype).eps, 1e-10), strict=True)


def test_a_site_without_a_direction_spoils_only_its_frame(array_device):
    field = force_field(7, charges=np.ones(7), sites=(sites("2fd", *EXAMPLES["2fd"]),))
    collapsed = POSITIONS[[0, 0, 2, 3, 4, 5, 6]]
    energy = evaluator(field, array_device)(np.array([collapsed, POSITIONS]), SKEWED).energy
    assert np.isnan(energy[0]).all()
    assert np.isfinite(energy[1]).all()


def test_a_circle_of_sites_is_refused():
    with pytest.raises(InputError, match="circle"):
        evaluator(force_field(7, sites=(sites("2fd", [[4, 5, 0], [5, 4, 0]], [[0.1], [0.1]]),)), "cpu")


def test_restraint_forces_with_an_atom_held_twice(array_device):
    rng = np.random.default_rng(12)
    restraints = Restraints(np.array([3, 0, 3]), rng.uniform(0, 900, (3, 3)), rng.random((3, 3)), rng.random((3, 3)))
    check_forces(evaluator(force_field(7, restraints=restraints), array_device), POSITIONS, SKEWED)
