"""Default groups, groups inside a selection, and geometric selections on a job's first frame."""

import shutil

import numpy as np
import pytest
import xarray as xr

from mdflow import InputError
from mdflow.io.ndx import IndexFile
from mdflow.io.selection import Selector
from mdflow.io.topology import read_topology
from mdflow.physics.geometry.proximity import within_reach
from tests.data.groups.make import structure
from tests.helpers.support import DATA, DEMO, DEMO_ATOMS, SKEWED, frames_of, job_of, shell, shortest, write_trr

INPUTS = {"topology": DEMO / "topol.tpr", "trajectory": DEMO / "traj.xtc", "positions": {}}
SODIUM = "resname NA"


def selected(text, **tables):
    return job_of(INPUTS | {"store": {"atoms": text}} | tables).schema.stored_atoms.tolist()


def distances(frames, frame, references):
    """Return each atom's distance from the nearest of the references, by trying all images."""
    positions = frames.positions[frame].astype(float)
    vectors = shortest(positions[:, None] - positions[references], frames.box[frame], cells=1)
    return np.linalg.norm(vectors, axis=2).min(axis=1)


@pytest.fixture(scope="module")
def frames():
    return frames_of(DEMO / "traj.xtc", atoms=DEMO_ATOMS, stop=8)


def test_default_groups_are_those_of_make_ndx(tmp_path):
    path, expected = tmp_path / "names.gro", IndexFile(DATA / "groups" / "default.ndx")
    path.write_text(structure())
    system = read_topology(path)
    select = Selector(system, path, None)
    assert {"Prot-Masses", "Water_and_ions", "non-Water", "LIG"} < set(expected.names)
    for name in expected.names:
        for as_listed in False, True:
            atoms = expected.atoms(name, len(system.atoms), as_listed=as_listed)
            assert select(name, as_listed=as_listed).tolist() == atoms.tolist(), name
    assert select("Ion").tolist() == select("resname NA CL- CA").tolist()


def test_a_residue_named_as_a_keyword_leaves_the_keyword_its_meaning(tmp_path):
    path = tmp_path / "names.gro"
    path.write_text(structure().replace("LIG", "all"))
    select = Selector(read_topology(path), path, None)
    assert (len(select("all")), len(select("group all"))) == (187, 17)


def test_groups_inside_a_selection(tmp_path):
    (tmp_path / "a.ndx").write_text("[ my (odd) site ]\n1 2 200\n[ Backbone ]\n3 4\n[ r_1&!H ]\n9\n")
    index = {"index": tmp_path / "a.ndx"}
    assert selected("group C-alpha and resid 2:3") == selected("name CA and resid 2:3")
    assert selected('(group "my (odd) site")and not group SOL or group r_1&!H', **index) == [0, 1, 8]
    assert selected("Backbone", **index) == selected("(group Backbone)", **index) == [2, 3]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("group backbone", "names the group 'backbone', which does not exist; the nearest default group is 'Backbone'"),
        ("DNA2", "neither a group nor an MDAnalysis selection"),
        ("Protein and name CA", "a group is written as 'group Protein'"),
        ("protein and group", "neither a group nor"),
        ("around 0.3 protein", "matches no atom; distances in a selection are in angstroms"),
        ("around nan protein", "needs a distance that is finite"),
    ],
)
def test_refusals(text, cause):
    with pytest.raises(InputError, match=f"'store.atoms'.*{cause}"):
        selected(text)


@pytest.mark.parametrize("reach", [0.2, 0.9, 1.4, 50])
@pytest.mark.parametrize("box", [SKEWED, np.diag([1.0, 4, 9]), np.zeros((3, 3))], ids=["skewed", "thin", "none"])
def test_points_within_reach_against_all_pairs(reach, box):
    points, references = np.split(np.random.default_rng(3).uniform(-4, 4, (2003, 3)), [2000])
    nearest = np.linalg.norm(shortest(points[:, None] - references, box), axis=2).min(axis=1)
    assert within_reach(points, references, box, reach).tolist() == (nearest <= reach).tolist()


@pytest.mark.parametrize("start", [0, 7])
def test_around_takes_the_first_frame_of_the_job_with_its_images(start, frames):
    nearest, window = distances(frames, start, selected(SODIUM)), {"frames": {"start": start}}
    near = np.flatnonzero((nearest > 0) & (nearest <= 0.9))
    assert selected(f"around 9 {SODIUM}", **window) == near.tolist()
    residues = read_topology(DEMO / "topol.tpr").atoms.residues
    whole = np.flatnonzero(np.isin(residues, residues[near]))
    assert selected("byres around 9 group NA", **window) == whole.tolist()
    assert set(selected(f"around 9 {SODIUM}", input={"use_box": False, "check_frames": False}, **window)) < set(near)


def test_other_geometric_keywords_have_the_same_frame_unit_and_box(frames):
    assert selected("sphzone 11 index 0") == np.flatnonzero(distances(frames, 0, [0]) <= 1.1).tolist()
    assert selected("prop z > 12.345") == np.flatnonzero(frames.positions[0, :, 2] > 1.2345).tolist()


def test_a_stripped_trajectory_offers_the_atoms_that_it_holds(frames, tmp_path):
    part = write_trr(tmp_path / "part.trr", frames.positions[:1, selected("non-Protein")], frames.box[:1])
    stripped = {"trajectory": part, "input": {"trajectory_atoms": "non-Protein"}}
    assert selected(f"around 12 {SODIUM}", **stripped) == selected(f"not protein and around 12 {SODIUM}")
    with pytest.raises(InputError, match=r"measures from atoms that 'input\.trajectory_atoms' leaves out"):
        selected("around 5 protein", **stripped)
    with pytest.raises(InputError, match=r"'input\.trajectory_atoms'.*depends on coordinates"):
        selected("all", input={"trajectory_atoms": "around 5 protein"})


def test_the_dry_run_and_the_store_say_that_a_selection_is_taken_once(tmp_path):
    """The index file is named by `-n`, from the working folder and not from the workflow's."""
    (tmp_path / "job").mkdir()
    for name in "topol.tpr", "traj.xtc":
        shutil.copy(DEMO / name, tmp_path / "job")
    (tmp_path / "site.ndx").write_text("[ site ]\n1\n")
    (tmp_path / "job" / "workflow.toml").write_text(
        'topology = "topol.tpr"\ntrajectory = "traj.xtc"\nframes = {start = 3, stop = 5}\n'
        '[positions]\n[store]\natoms = "around 3 group site"\n'
    )
    words = "run", "job/workflow.toml", "-n", "site.ndx", "-o", "out.zarr", "--device", "cpu"
    note = "store.atoms = 'around 3 group site' is taken once, on the job's first frame (frame 3 of traj.xtc)"
    expected = selected("around 3 index 0", frames={"start": 3})
    dry = shell(*words, "--dry-run", cwd=tmp_path)
    assert note in " ".join((dry.stdout + dry.stderr).split())
    assert f"site': {len(expected)} in the first frame" in dry.stdout
    assert shell(*words, cwd=tmp_path).returncode == 0
    store = xr.open_zarr(tmp_path / "out.zarr")
    assert store.atom.values.tolist() == expected
    assert store.attrs["warning_codes"] == ["first-frame-selection"]
    assert store.attrs["warnings"][0].startswith(note)
