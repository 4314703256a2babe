"""Tiles and molecule chunks against all pairs, and against the same work done at once."""

from itertools import chain

import numpy as np
import pytest

from mdflow.backends.protocol import DeviceFrames
from mdflow.model.forms import COULOMB_CONSTANT
from mdflow.model.partition import FrameSplit, Partition, Tile
from mdflow.model.sums import add_up, reduce_in_tree
from mdflow.physics.constraints import solvers as constraints
from mdflow.physics.forcefield.hamiltonian import plan_hamiltonian
from mdflow.physics.partition.partitions import Partitioner, molecule_chunks
from mdflow.pipeline.pipeline import Pipeline
from mdflow.pipeline.split_steps import SplitSteps, part_of
from tests.analyses.test_coordination import FRAMES, IONS, WITH_GRADIENTS, on_frames
from tests.analyses.test_pressure import rewritten
from tests.backends.test_pair_search import BOXES
from tests.helpers.peers import workflow_in
from tests.helpers.support import (
    DATA,
    EVERYTHING,
    UNCHECKED,
    backend_for,
    demo,
    exclusions,
    force_field,
    job_of,
    nonbonded,
    on_host,
    results_of,
    shortest,
)

SPLIT = FrameSplit((2, 2, 1), 3)
ALL = {"energy": {}, "virial": {}, "forces": {}, "per_atom": {}}


def charged(charges, excluded=()):
    table = exclusions(len(charges), excluded)
    field = force_field(len(charges), charges=charges, exclusions=table, nonbonded=nonbonded())
    return plan_hamiltonian(field, "double").summation(EVERYTHING)


def check_tiles(positions, box, shape, device, excluded=(), lattice=None, boxless=False):
    """Check the tiles' sums against all pairs.

    Each pair contributes qq/r, so one that is missed or counted twice moves the sums far beyond rounding.
    """
    backend, count = backend_for(device), len(positions)
    charges = np.random.default_rng(count).uniform(0.5, 1, count)
    summation, boxes = charged(charges, excluded), backend.xp.asarray(box[None])
    frames = DeviceFrames(backend.wrap_and_cast(backend.xp.asarray(positions[None]), boxes), boxes, box[None])
    partitioner = Partitioner(backend, summation, FrameSplit(shape), np.arange(count))
    tiles = [partitioner.load(Partition("pairs", number)) for number in range(np.prod(shape))]
    with backend.stream():
        partial_sums = [part.map(on_host) for tile in tiles for part in tile(frames, np.array([boxless]))]
    sums = summation.extract(add_up(partial_sums, 1), np, 1)

    products = COULOMB_CONSTANT * np.outer(charges, charges) * (1 - np.eye(count))
    for i, j in excluded:
        products[i, j] = products[j, i] = 0
    vectors = shortest(positions[:, None] - positions, box if lattice is None else lattice)
    r = np.linalg.norm(vectors, axis=-1) + np.eye(count)
    energies = np.where(r < 0.9, products / r, 0)
    forces = (energies / r**2)[..., None] * vectors
    np.testing.assert_allclose(sums.energy.sum(), energies.sum() / 2, rtol=1e-11)
    np.testing.assert_allclose(sums.virial[0], np.einsum("abi,abj", vectors, forces) / 2, atol=1e-11 * energies.sum())
    # The GPU sums forces in steps of 2e-10.
    np.testing.assert_allclose(sums.forces[0], forces.sum(axis=1), rtol=1e-9, atol=1e-7)


@pytest.mark.parametrize("shape", [(2, 2, 1), (3, 1, 5), (1, 16, 1)], ids=str)
@pytest.mark.parametrize("name", BOXES)
def test_tiles_against_all_pairs(name, shape, device):
    box, rng = BOXES[name], np.random.default_rng(3)
    lattice = np.array([[1, 0, 0], [-2, 1, 0], [3, -1, 1]]) @ box if name == "not reduced" else box
    excluded = [(i, i + 1) for i in range(150)] + rng.integers(0, 203, (300, 2)).tolist()
    check_tiles(rng.uniform(-2, 3, (203, 3)) @ box, box, shape, device, excluded, lattice)


@pytest.mark.parametrize("shape", [(2, 1, 1), (3, 2, 5)], ids=str)
def test_interleaved_tiles_against_all_pairs(shape, device):
    check_tiles(np.random.default_rng(6).uniform(0, 2, (203, 3)), 6 * np.eye(3), shape, device, [(0, 9)], boxless=True)


def test_tiles_of_a_box_that_is_much_wider_than_the_cutoff(device):
    box = np.array([[7.0, 0, 0], [0, 7.0, 0], [3.5, 3.5, 4.9]])
    check_tiles(np.random.default_rng(7).uniform(-1, 2, (350, 3)) @ box, box, (3, 2, 2), device)


def test_atoms_on_the_faces_of_tiles(device):
    sites = np.array(list(np.ndindex(8, 8, 4))) * 0.5
    check_tiles(sites - 1e-17, np.diag([4.0, 4.0, 2.0]), (4, 2, 2), device)


def test_empty_tiles(device):
    check_tiles(np.random.default_rng(4).uniform(-0.4, 0.4, (9, 3)), BOXES["large"], (5, 5, 2), device)


def test_a_tile_holds_only_its_own_atoms_and_those_within_the_cutoff(device):
    backend, count, boxes = backend_for(device), 40_000, np.eye(3) * [[[16.0]], [[18.0]]]
    positions = np.random.default_rng(5).uniform(0, 1, (2, count, 3)) @ boxes
    frames = DeviceFrames(backend.xp.asarray(positions), backend.xp.asarray(boxes), boxes)
    (operator,) = backend.load_tiles(charged(np.ones(count)).terms, EVERYTHING)
    for number in (0, 21, 63):
        with backend.stream():
            sums, rows = operator(frames, Tile((4, 4, 4), number, np.zeros(2, bool)))
        kept = np.bincount(on_host(rows) // count)
        assert sums.forces.shape == (1, kept.sum(), 3)
        assert (count / 64 < kept).all()
        assert (kept < count * (4.5 + 2 * 0.9) ** 3 / 16**3).all()


def test_the_tree_of_sums_keeps_the_order_and_adds_at_most_16_at_a_time():
    assert reduce_in_tree(range(16), list) == list(range(16))
    assert reduce_in_tree(range(18), list) == [list(range(16)), [16, 17]]
    assert [len(branch) for branch in reduce_in_tree(range(600), list)] == [16, 16, 6]


def test_molecule_chunks_are_whole_and_even():
    molecules = np.repeat(np.arange(101), [300, *100 * [3]])
    chunks = molecule_chunks(molecules, 2)
    assert np.bincount(chunks).tolist() == [300, 300]
    assert len(set(zip(molecules, molecule_chunks(molecules, 7), strict=True))) == 101


def check_split(workflow, device, split=SPLIT, precision="double", rtol=1e-9):
    job = job_of(workflow, precision)
    plan, frames = job.plan, job.schema.frames
    pipeline = Pipeline(backend_for(device, precision), plan, split)
    steps = SplitSteps(pipeline)
    prepared, chunks = steps.prepare(frames), [chunk for chunk in pipeline.constraint_chunks if chunk is not None]

    def batch():
        return part_of(prepared, slice(None))

    def added(parts):
        return reduce_in_tree(parts, lambda branches: steps.add_up([*chain(*branches)], len(frames)))

    totals = added([steps.sum_partition(batch(), partition) for partition in pipeline.partitions])
    found = steps.finish(batch(), totals, added([steps.solve_constraints(batch(), totals, n) for n in chunks]), frames)
    for name, values in pipeline.evaluate(frames).values.items():
        np.testing.assert_array_equal(values, found.values[name], err_msg=f"{name} in one task and in several")

    expected = results_of(workflow, device, precision)
    assert (found.values.keys(), found.warnings) == (expected.values.keys(), expected.warnings)
    for name, values in expected.values.items():
        allowed = rtol * np.nanmax(np.abs(values.astype(float)))
        np.testing.assert_allclose(found.values[name], values, rtol=0, atol=allowed, err_msg=name)


@pytest.mark.parametrize("split", [SPLIT, FrameSplit((3, 2, 7)), FrameSplit(molecule_chunks=50)], ids=str)
def test_the_force_field(split, device):
    check_split(demo(frames={"stop": 2}, input={"rigid_water": True}, positions={"pbc": "whole"}, **ALL), device, split)


def test_in_mixed_precision(device):
    # A tile forms other clusters, whose sums in float32 round differently.
    check_split(demo(frames={"stop": 2}, **ALL), device, precision="mixed", rtol=2e-5)


@pytest.mark.parametrize(
    "case", ["intermolecular", "sites-nested", "restraints-com", "far-exclusion-pme", "far-exclusion-rf", "two-cutoffs"]
)
def test_what_reaches_across_molecules_and_tiles(case, device):
    folder = DATA / "gromacs" / case
    check_split({"topology": folder / "topol.tpr", "trajectory": folder / "traj.trr"} | ALL, device)


@pytest.mark.parametrize("case", ["amber/vacuum", "amber/opc", "hoomd/charged"])
def test_other_engines_and_no_box(case, device):
    check_split(workflow_in(DATA / case) | ALL, device)


@pytest.mark.parametrize("moving", [(), (0, 1, 2), (1,)], ids=str)
@pytest.mark.parametrize("case", ["h-bonds", "all-bonds", "sites", "frozen-bonds", "unconstrained"])
def test_pressure_and_its_profile(case, moving, device, tmp_path, monkeypatch):
    # Other molecule chunks stop SHAKE at other sweeps, so it has to converge beyond what is compared.
    monkeypatch.setattr(constraints, "_TOLERANCES", constraints._TOLERANCES / 100)
    check_split(rewritten(case, tmp_path, moving, pressure_profile={"bins": 5}), device)


@pytest.mark.parametrize(
    "keys",
    [
        {"electrostatics": "ewald", "groups": {"peptide": "protein", "ions": "resname NA CL"}},
        {"electrostatics": "real-space", "residues": "protein"},
        {"electrostatics": "direct", "residues": "resid 2:5", "against": {"residues": "protein"}},
    ],
    ids=lambda keys: keys["electrostatics"],
)
def test_interactions(keys, device):
    check_split(demo(frames={"stop": 2}, interactions=keys), device)


@pytest.mark.parametrize("boxed", [True, False])
def test_coordination(boxed, device, tmp_path):
    definitions = WITH_GRADIENTS | {"ions": IONS | {"function": "step", "per_atom": True}}
    check_split(demo(coordination=definitions, **on_frames(tmp_path, FRAMES.positions, FRAMES.box)), device)
    alone = {"topology": demo()["topology"], "coordination": definitions} | UNCHECKED
    check_split(alone | on_frames(tmp_path, FRAMES.positions, FRAMES.box * boxed), device)


def test_frames_that_wait_on_the_host_give_the_same_bits(device):
    job = job_of(demo(frames={"stop": 2}, **ALL), "mixed")
    usual, waiting = (
        Pipeline(backend_for(device, "mixed"), job.plan, SPLIT, max_batches=limit).evaluate(job.schema.frames)
        for limit in (None, 1)
    )
    np.testing.assert_equal(waiting.values, usual.values)


def test_an_overflow_in_a_tile_reads_nan(device, tmp_path):
    positions = FRAMES.positions.copy()
    positions[1, 1000] = positions[1, 0]
    check_split(demo(**on_frames(tmp_path, positions, FRAMES.box), **UNCHECKED), device)
