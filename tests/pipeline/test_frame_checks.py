"""Frames that do not belong to their box or topology are refused, and sound frames are not."""

import itertools
from contextlib import nullcontext

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.transform import Rotation

import mdflow
from mdflow import InputError
from mdflow.io.topology import read_topology
from mdflow.model.terms import CONTACT_BIN_RATIO, CONTACT_BINS, ContactSample
from tests.helpers.peers import workflow_in
from tests.helpers.support import (
    DATA,
    DEMO,
    DEMO_ATOMS,
    SKEWED,
    UNCHECKED,
    backend_for,
    demo,
    job_of,
    on_host,
    results_of,
    shell,
    write_trr,
)

INPUTS = {"topology": DEMO / "topol.tpr"}
GROUPS = {"interactions": {"groups": {"protein": "protein"}, "electrostatics": "ewald"}}
COUNT = {"coordination": {"near": {"group1": "name OW", "r0": 0.3, "d_max": 0.6}}}
BILAYER = {"topology": DATA / "bilayer" / "topol.tpr", "trajectory": DATA / "bilayer" / "traj.trr"}
FITTED = "has atoms that clash across the faces of its box, so the frames have been fitted"


def whole_frames(files, frames=slice(None)):
    values = results_of(files | {"positions": {"pbc": "whole"}}, "cpu", frames=frames).values
    return values["positions"], values["box"]


@pytest.fixture(scope="module")
def whole():
    return whole_frames(INPUTS | {"trajectory": DEMO / "traj.xtc"}, slice(6))


def turned(positions, degrees):
    return positions @ Rotation.from_rotvec([0.6 * degrees, 0, 0.8 * degrees], degrees=True).as_matrix()


def demo_as_gro(folder, positions):
    atoms = read_topology(DEMO / "topol.tpr").atoms
    labels = zip(atoms.residue_numbers, atoms.residue_names, atoms.names, positions, strict=True)
    rows = [
        f"{number:5}{residue:<5}{name:>5}    0{x:8.3f}{y:8.3f}{z:8.3f}" for number, residue, name, (x, y, z) in labels
    ]
    (folder / "demo.gro").write_text("\n".join(["demo", str(len(rows)), *rows, "3 3 3", ""]))
    return folder / "demo.gro"


@pytest.mark.parametrize("box", [SKEWED, np.diag([0.7, 1.1, 9.0])], ids=["skewed", "thin"])
@pytest.mark.parametrize("real", [np.float32, np.float64])
def test_contacts_against_brute_force(box, real, device):
    rng, backend = np.random.default_rng(3), backend_for(device)
    sample = ContactSample(np.arange(0, 600, 2), reach=0.5, bonded_span=4)
    positions = (rng.uniform(-0.3, 1.2, (3, 600, 3)) @ box).astype(real)
    boxes = np.array([box, box, 0 * box])
    found = on_host(backend.contact_scan(sample)(*map(backend.xp.asarray, (positions, boxes))))

    first, second = np.triu_indices(300, 3)
    expected = np.zeros((3, 2, CONTACT_BINS), int)
    for frame, shift in itertools.product(range(2), itertools.product(range(-3, 4), repeat=3)):
        points = positions[frame, sample.atoms].astype(float)
        distances = np.linalg.norm(points[first] - points[second] + shift @ box, axis=1) / sample.reach
        bins = (np.log(distances[distances < 1]) / np.log(CONTACT_BIN_RATIO)).astype(int).clip(0, CONTACT_BINS - 1)
        expected[frame, int(any(shift))] += np.bincount(bins, minlength=CONTACT_BINS)
    assert expected[:2].sum(axis=2).min() > 100
    # The GPU works in float32, which can move a pair across the edge of a bin.
    assert np.abs(found.cumsum(axis=2) - expected.cumsum(axis=2)).max() <= (device == "gpu")


@pytest.mark.parametrize("degrees", [1, 30, 130])
@pytest.mark.parametrize(
    "analysis",
    [{"energy": {}}, GROUPS, COUNT, {"positions": {"pbc": "whole"}}],
    ids=["energy", "groups", "coordination", "positions"],
)
def test_one_fitted_frame_among_others_is_refused(analysis, degrees, whole, array_device, tmp_path):
    positions, box = whole[0].copy(), whole[1]
    positions[3] = turned(positions[3], degrees)
    workflow = INPUTS | {"trajectory": write_trr(tmp_path / "fit.trr", positions, box)} | analysis
    with pytest.raises(InputError, match=rf"fit\.trr: frame 3 {FITTED}.*before the fit.*still give"):
        results_of(workflow, array_device, "mixed")
    assert not results_of(workflow, array_device, "mixed", slice(3)).warnings


@pytest.mark.parametrize("kind", ["unwrapped before", "wrapped after", "broken"])
def test_a_fit_is_seen_however_the_file_is_wrapped(kind, whole, device, tmp_path):
    positions, box = whole
    molecules = read_topology(DEMO / "topol.tpr").atoms.molecules
    if kind == "unwrapped before":
        positions = positions + np.random.default_rng(0).integers(-9, 9, (6, 700, 3))[:, molecules] @ box
    elif kind == "broken":
        positions = mdflow.kernels.wrap(positions, box)
    for degrees in 0, 20:
        fitted = turned(positions, degrees)
        if kind == "wrapped after":
            fitted = mdflow.kernels.wrap(fitted + 1.3, box)
        workflow = INPUTS | COUNT | {"trajectory": write_trr(tmp_path / "fit.trr", fitted, box)}
        if not degrees:
            assert not results_of(workflow, device).warnings
    with pytest.raises(InputError, match="frames have been fitted"):
        results_of(workflow, device)


@pytest.mark.parametrize(
    ("files", "degrees"), [(BILAYER, 1.5), (workflow_in(DATA / "hoomd" / "tail"), 20)], ids=["bilayer", "beads"]
)
def test_coarse_grained_systems(files, degrees, device, tmp_path):
    files = {key: files[key] for key in ("topology", "trajectory")}
    (positions, box), count = whole_frames(files), {"coordination": {"c": {"group1": "all", "r0": 0.5, "d_max": 1}}}
    assert not results_of(files | count, device).warnings
    with pytest.raises(InputError, match=FITTED):
        job_of(files | count | {"trajectory": write_trr(tmp_path / "fit.trr", turned(positions, degrees), box)})


def test_a_topology_without_bonds_or_a_force_field(whole, tmp_path):
    positions, box = whole
    workflow = {"topology": demo_as_gro(tmp_path, positions[0])} | COUNT
    assert not results_of(workflow | {"trajectory": DEMO / "traj.xtc"}, "cpu").warnings
    with pytest.raises(InputError, match=FITTED):
        job_of(workflow | {"trajectory": write_trr(tmp_path / "fit.trr", turned(positions, 2), box)})
    with pytest.raises(InputError, match="another order"):
        job_of(workflow | {"trajectory": write_trr(tmp_path / "other.trr", positions[:, reordered("blocks")], box)})


@pytest.mark.parametrize("kind", ["hot", "slab", "ghost", "droplet"])
def test_no_false_alarm(kind, whole, device, tmp_path):
    (positions, box), rng = (each.copy() for each in whole), np.random.default_rng(8)
    molecules = read_topology(DEMO / "topol.tpr").atoms.molecules
    if kind == "hot":
        positions += rng.normal(0, 0.012, (6, 700, 3))[:, molecules]
    elif kind == "slab":
        box[:, 2, 2] += 4
    elif kind == "ghost":  # A decoupled solute, in another image, lies all over the water.
        positions[:, :123] += box[:, :1] + 1.1
    else:
        positions, box = turned(positions, 40), 10 * box
    assert not results_of(
        INPUTS | COUNT | {"trajectory": write_trr(tmp_path / "a.trr", positions, box)}, device
    ).warnings


def test_what_needs_no_box_still_works_on_fitted_frames(whole, device, tmp_path):
    positions, box = whole
    analyses = {
        "positions": {},
        "coordination": {"c": {"group1": "resid 3", "group2": "protein", "r0": 0.4}},
        "interactions": {"residues": "protein"},
    }
    keys = {"nonbonded": {"method": "none"}, "input": {"use_box": False}}
    plain, fitted = (
        INPUTS | {"trajectory": write_trr(tmp_path / f"{n}.trr", turned(positions, n), box, real=">f8")}
        for n in (0, 30)
    )
    expected, found = (results_of(files | analyses | keys, device).values for files in (plain, fitted))
    for name in "coordination", "interaction":
        assert_allclose(found[name], expected[name], rtol=0, atol=1e-6)
    assert_array_equal(results_of(fitted | {"positions": {}}, device).values["positions"], found["positions"])
    vacuum = fitted | {"interactions": analyses["interactions"], "nonbonded": keys["nonbonded"]}
    assert_array_equal(results_of(vacuum, device).values["interaction"], found["interaction"])


@pytest.mark.parametrize("nonbonded", [{}, {"method": "none"}], ids=["periodic", "vacuum"])
def test_a_fit_of_stripped_frames_shows_where_an_image_overlaps(nonbonded, whole, device, tmp_path):
    kept = np.flatnonzero(read_topology(DEMO / "topol.tpr").atoms.residue_names != "SOL")
    positions, box = whole[0][:, kept].astype(float), whole[1]
    job = INPUTS | {"input": {"trajectory_atoms": "not resname SOL"}, "nonbonded": nonbonded}
    job["interactions"] = {"groups": {"protein": "protein"}, "electrostatics": "shifted"}
    assert not results_of(job | {"trajectory": write_trr(tmp_path / "a.trr", positions, box)}, device).warnings
    positions[3, -1] = positions[3, 4] + box[3, 0] + 0.03
    with pytest.raises(InputError, match=r"frame 3 .* fitted"):
        results_of(job | {"trajectory": write_trr(tmp_path / "b.trr", positions, box)}, device)


def test_the_key_lets_a_real_clash_through(whole, device, tmp_path):
    positions, box = whole
    workflow = demo(trajectory=write_trr(tmp_path / "clash.trr", positions, 0.96 * box))
    with pytest.raises(InputError, match=r"If the clashes are real, add --set input\.check_frames=false"):
        job_of(workflow)
    assert (results_of(workflow | UNCHECKED, device).values["potential"] > -25_000).all()


def test_a_fit_is_refused_before_the_old_store_is_replaced(whole, device, tmp_path):
    (positions, box), store = whole, tmp_path / "out.zarr"
    fitted = write_trr(tmp_path / "fit.trr", [turned(frame, 3 * k) for k, frame in enumerate(positions)], box)
    before = mdflow.run(demo(frames={"stop": 1}), output=store, device=device).potential.values
    result = shell("run", DEMO / "topol.tpr", fitted, "-o", store, "--overwrite", "--device", device)
    assert (result.returncode, len(result.stderr.splitlines())) == (2, 1)
    assert f"frame 5 {FITTED}" in result.stderr
    assert_array_equal(mdflow.open(store).potential, before)


@pytest.mark.parametrize("split", [{}, {"tiles": (2, 1, 1)}], ids=["whole", "split"])
def test_a_run_stops_at_a_fitted_frame(split, whole, device, tmp_path):
    positions, box = whole[0].copy(), whole[1]
    positions[2] = turned(positions[2], 10)
    workflow = demo(trajectory=write_trr(tmp_path / "fit.trr", positions, box))
    with pytest.raises(InputError, match=f"frame 2 {FITTED}"):
        mdflow.run(workflow, output=tmp_path / "out.zarr", device=device, chunk_frames=2, **split)
    assert not mdflow.open(tmp_path / "out.zarr", partial=True).done[2]


def reordered(kind):
    order = np.arange(DEMO_ATOMS)
    if kind == "two atoms":
        order[[4, 40]] = 40, 4
    elif kind == "water":
        order[123:2100] = np.roll(order[123:2100].reshape(-1, 3), -1, axis=1).ravel()
    return np.roll(order, 123) if kind == "blocks" else order


@pytest.mark.parametrize("kind", ["two atoms", "water", "blocks"])
@pytest.mark.parametrize("analysis", [{"energy": {}}, COUNT, {"positions": {}}], ids=["energy", "count", "positions"])
def test_atoms_in_another_order_are_refused_in_any_frame(kind, analysis, whole, device, tmp_path):
    positions, box = whole[0].copy(), whole[1]
    positions[4] = positions[4, reordered(kind)]
    workflow = INPUTS | {"trajectory": write_trr(tmp_path / "other.trr", positions, box)} | analysis
    with pytest.raises(InputError, match=r"other\.trr: frame 4 has a bond at the atom with index \d+ .*another order"):
        results_of(workflow, device, "mixed")


@pytest.mark.parametrize(("bond", "length", "refused"), [(0, 0.25, False), (0, 0.27, True), (2, 0.8, True)])
def test_fene_and_cubic_bonds_have_limits(bond, length, refused, device, tmp_path):
    """The first bond is FENE and ends at 0.26 nm. The third is cubic, and is allowed to stretch by 0.5 nm."""
    topology = DATA / "gromacs" / "polymer-forms" / "topol.tpr"
    positions, box = whole_frames({"topology": topology, "trajectory": topology.with_name("traj.trr")})
    link = positions[:, bond + 1] - positions[:, bond]
    positions[:, : bond + 1] -= (link * (length / np.linalg.norm(link, axis=1, keepdims=True) - 1))[:, None]
    workflow = {"topology": topology, "trajectory": write_trr(tmp_path / "a.trr", positions, box), "energy": {}}
    with pytest.raises(InputError, match="has a bond at the atom") if refused else nullcontext():
        assert np.isfinite(results_of(workflow, device).values["potential"]).all()
