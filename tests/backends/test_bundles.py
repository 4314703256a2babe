"""The GPU's search by bundles of atoms, against its general search and the CPU's."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from mdflow.io.topology import read_topology
from mdflow.model.sums import ComputeFlags
from mdflow.physics.forcefield.carriers import carriers_of
from mdflow.physics.forcefield.hamiltonian import plan_hamiltonian
from mdflow.physics.observables.interactions import make_groups, plan_decomposition
from mdflow.physics.partition.summation import make_evaluator
from tests.backends.test_pair_search import BOXES
from tests.helpers.support import (
    DEMO,
    SKEWED,
    backend_for,
    demo,
    device_frames,
    exclusions,
    force_field,
    frames_in,
    job_of,
    on_host,
    shortest,
)

FLAGS = {
    "totals": ComputeFlags(virial=True),
    "shares": ComputeFlags(virial=True, forces=True, per_atom=True),
}


def test_atoms_with_one_carrier_are_few_and_close():
    system = read_topology(DEMO / "topol.tpr")
    carriers, frames = carriers_of(system), frames_in(demo())
    positions = frames.positions[0]
    assert np.linalg.norm(shortest(positions - positions[carriers], frames.box[0]), axis=1).max() < 0.27
    assert (system.atoms.atomic_numbers[carriers] > 1).all()
    sizes = np.bincount(carriers)
    assert sizes.max() == 4  # methyl groups
    ends = carriers[system.bonds]
    assert (sizes[ends].sum(axis=1)[ends[:, 0] != ends[:, 1]] > 3).all()


def mixture(sizes, box, *, spread=0.05, seed=0, typed_riders=False):
    """Return a force field, its carriers and a frame, for molecules of these sizes.

    Among the first tenth of the atoms, some exclude those of other molecules.
    """
    rng, carriers = np.random.default_rng(seed), np.repeat(np.cumsum(sizes) - sizes, sizes)
    count, is_carrier = len(carriers), carriers == np.arange(len(carriers))
    solute = count // 10
    within = [(a, a + step) for step in (1, 2, 3) for a in range(count - step) if carriers[a] == carriers[a + step]]
    linked = [(a, a + 2) for a in range(solute // 2)] + rng.integers(0, solute + 1, (solute, 2)).tolist()
    factors = np.array([0, 0.03, 0.05])
    field = force_field(
        count,
        charges=rng.uniform(0.3, 1, count) * np.where(is_carrier, -2, 1),
        lj_types=np.where(is_carrier | typed_riders, rng.integers(1, 3, count), 0).astype(np.int32),
        lj_table=np.stack([np.outer(factors, factors), 1e-12 * np.outer(factors, factors)], axis=-1),
        exclusions=exclusions(count, within + linked),
    )
    positions = (rng.random((count, 3)) @ box)[carriers] + rng.normal(0, spread, (count, 3))
    # On a fine lattice, atoms are either apart or at one place, from which all but the first move on.
    steps = np.ceil(box.diagonal() / 0.08)
    sites = np.rint(positions @ np.linalg.inv(box) * steps) % steps
    while len(firsts := np.unique(sites, axis=0, return_index=True)[1]) < count:
        crowded = np.setdiff1d(np.arange(count), firsts)
        sites[crowded] = (sites[crowded] + rng.integers(-1, 2, (len(crowded), 3))) % steps
    positions = sites / steps @ box + rng.uniform(-0.01, 0.01, (count, 3))
    return field, carriers, positions + rng.integers(-1, 2, (count, 3)) @ box


@pytest.fixture(params=FLAGS)
def flags(request, monkeypatch):
    """Return the sums of each of the two kernels for bundles, which then take any system."""
    monkeypatch.setattr("mdflow.backends.cuda.bundle_stage._MIN_PLAIN_FOR_SHARES", 0)
    return FLAGS[request.param]


def sums_of(field, carriers, positions, box, flags, precision="double"):
    """Return the sums of the pairs on the GPU, with a row for each frame, and check which kernel gives them."""
    from mdflow.backends.cuda.bundles import bundles_of
    from mdflow.backends.cuda.passes import passes_for

    backend, hamiltonian = backend_for("gpu", precision), plan_hamiltonian(field, precision)
    passes = tuple(replace(pairs, carriers=carriers) for pairs in hamiltonian.terms.pairs)
    assert (bundles_of(passes_for(passes, np.float64, by_group=False)[0]) is None) == (carriers is None)
    only_pairs = replace(hamiltonian, terms=type(hamiltonian.terms)(pairs=passes))
    sums = make_evaluator(backend, only_pairs.summation(flags))(device_frames(backend, field, positions, box))
    return np.hstack([on_host(array).reshape(len(positions), -1) for array in vars(sums).values() if array is not None])


def check(field, carriers, positions, box, flags):
    found, expected = (sums_of(field, each, positions[None], box, flags) for each in (carriers, None))
    assert np.isfinite(expected).all()
    assert_allclose(found, expected, rtol=1e-9, atol=1e-8)


@pytest.mark.gpu
@pytest.mark.parametrize("name", BOXES)
def test_boxes(name, flags):
    check(*mixture([1, 2, 4, 3] * 5 + [3] * 150, BOXES[name]), BOXES[name], flags)


@pytest.mark.gpu
@pytest.mark.parametrize("bundles", [1, 2, 7, 8, 9, 16, 17, 32, 33, 64, 300])
def test_every_pair_of_a_droplet(bundles, flags):
    field, carriers, _ = mixture([3] * bundles, SKEWED)
    lattice = np.indices((10, 10, 10)).reshape(3, -1).T - 4.5
    check(field, carriers, 0.055 * np.random.default_rng(1).permutation(lattice)[: 3 * bundles], SKEWED, flags)


@pytest.mark.gpu
@pytest.mark.parametrize("keys", [{"typed_riders": True}, {"spread": 2.0}], ids=["all with types", "torn apart"])
def test_other_bundles_than_waters(keys, flags):
    check(*mixture([3] * 100, BOXES["most skewed"], **keys), BOXES["most skewed"], flags)


@pytest.mark.gpu
def test_atoms_that_do_not_exclude_each_other_are_not_bundled(flags):
    field, carriers, positions = mixture([3] * 100, SKEWED)
    carriers[-3:] = carriers[-4]
    carriers[-5] = len(carriers) - 5
    check(field, carriers, positions, SKEWED, flags)


@pytest.mark.gpu
def test_a_frame_has_the_same_bits_in_any_batch(precision, flags):
    field, carriers, positions = mixture([3] * 200, SKEWED)
    frames = np.stack([positions, mixture([3] * 200, SKEWED, spread=0.3, seed=1)[2]])
    boxes = np.stack([SKEWED, 1.3 * SKEWED])
    together = sums_of(field, carriers, frames, boxes, flags, precision)
    for frame in range(2):
        assert_array_equal(
            sums_of(field, carriers, frames[[frame]], boxes[frame], flags, precision)[0], together[frame]
        )


@pytest.mark.gpu
@pytest.mark.parametrize("electrostatics", ["real-space", "shifted"])
def test_energies_between_groups_that_cut_through_bundles(electrostatics):
    field, carriers, positions = mixture([3] * 300, SKEWED)
    labels = np.where(np.arange(len(carriers)) < 200, np.arange(len(carriers)) // 20, 4)
    backend, groups = backend_for("gpu"), make_groups(labels, labels, (10, 10))
    frames = device_frames(backend, field, positions[None], SKEWED)

    def matrix(carriers):
        summation = plan_decomposition(field, groups, electrostatics, "double", carriers).summations["coulomb"]
        return on_host(make_evaluator(backend, summation)(frames).by_group)

    found, expected = matrix(carriers), matrix(None)
    assert_allclose(found, expected, rtol=1e-10, atol=1e-6)
    assert (found != expected).any()  # Another kernel rounds otherwise.


@pytest.mark.gpu
def test_a_protein_in_water_is_taken_by_bundles():
    from mdflow.backends.cuda.bundles import bundles_of
    from mdflow.backends.cuda.passes import passes_for

    (joint,) = passes_for(job_of(demo()).plan.hamiltonian.terms.pairs, np.float32, by_group=False)
    bundles = bundles_of(joint)
    assert len(bundles.atoms) < 0.4 * len(joint.pairs.atoms)
    waters = read_topology(DEMO / "topol.tpr").constraints.waters
    assert np.isin(waters[:, 0], bundles.atoms[bundles.is_plain, 0]).all()
