"""Tests of the store's layout, of resuming it, and of what may replace it."""

import json
import shutil
import warnings

import numpy as np
import pytest
import xarray as xr
import zarr

import mdflow
from mdflow.store import create
from mdflow.store.lease import leased
from mdflow.store.locate import locate
from mdflow.store.schema import FORMAT_VERSION
from mdflow.store.warnings import stored_warnings
from mdflow.store.write import update_attributes
from tests.helpers.support import DATA, DEMO, DEMO_ATOMS, UNCHECKED, demo, frames_of, write_trr

JOB = demo(frames={"start": 1, "stop": 8}, forces={})


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    path = tmp_path_factory.mktemp("store") / "out.zarr"
    mdflow.run(JOB, output=path, device="cpu", chunk_frames=3)
    return path


@pytest.fixture
def store(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "out.zarr")


@pytest.mark.filterwarnings("error")
def test_plain_xarray_opens_a_store(finished):
    dataset = xr.open_zarr(finished)
    assert {name: (array.dims, array.dtype.name) for name, array in dataset.data_vars.items()} == {
        "box": (("frame", "cell", "xyz"), "float64"),
        "done": (("frame",), "bool"),
        "energy": (("frame", "term"), "float64"),
        "potential": (("frame",), "float64"),
        "virial": (("frame", "i", "j"), "float64"),
        "forces": (("frame", "atom", "xyz"), "float32"),
    }
    assert {"time", "md_step", "replica", "source_file", "atom_name", "resname", "resid"} < set(dataset.coords)
    assert all({"units", "long_name"} <= set(array.attrs) for array in dataset.variables.values())
    assert dataset.source_frame.values.tolist() == [1, 2, 3, 4, 5, 6, 7]
    assert dataset.source_file.values[0] == str(DEMO / "traj.xtc")
    assert dataset.attrs["settings"]["nonbonded"]["method"] == "pme"
    assert len(dataset.attrs["devices"]) == 1
    np.testing.assert_allclose(dataset.potential, dataset.energy.sum("term"), rtol=1e-14)
    json.dumps(dataset.attrs, allow_nan=False)


def test_resume_evaluates_only_what_is_missing(finished, store, tmp_path):
    group = zarr.open_group(store, mode="r+")
    group["done"][3:6], group["potential"][:6] = False, 1.0
    leftover = store / "energy" / "c" / "1" / "0.1f2e.partial"
    leftover.touch()
    with pytest.raises(mdflow.InputError, match="4 of 7 frames done"):
        mdflow.open(store)
    assert np.isnan(mdflow.open(store, partial=True).potential).values.tolist() == [0, 0, 0, 1, 1, 1, 0]

    moved = shutil.copy(DEMO / "traj.xtc", tmp_path / "moved.xtc")
    resumed = mdflow.run(JOB | {"trajectory": moved}, output=store, device="cpu", chunk_frames=2)
    np.testing.assert_array_equal(resumed.potential, [1, 1, 1, *mdflow.open(finished).potential[3:]])
    assert not leftover.exists()


def test_resuming_on_another_device_gives_a_warning(store):
    zarr.open_group(store, mode="r+")["done"][6] = False
    with leased(locate(store)) as lease:
        update_attributes(lease, {"devices": ["an abacus"]})
    with pytest.warns(UserWarning, match="an abacus"):
        assert "an abacus" in mdflow.run(JOB, output=store, device="cpu").attrs["warnings"][0]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"precision": "double"}, "precision"),
        ({"set": "frames.start=0"}, "frames"),
        ({"set": "nonbonded.cutoff=0.9"}, "nonbonded settings"),
    ],
)
def test_another_job_is_refused(store, change, cause):
    with pytest.raises(mdflow.InputError, match=f"differs in its {cause};.*--overwrite"):
        mdflow.run(JOB, output=store, **change)


def test_a_changed_input_is_another_job(store, tmp_path):
    content = bytearray((DEMO / "traj.xtc").read_bytes())
    content[-100] ^= 1
    (tmp_path / "traj.xtc").write_bytes(content)
    with pytest.raises(mdflow.InputError, match="differs in its trajectory"):
        mdflow.run(JOB | {"trajectory": tmp_path / "traj.xtc"}, output=store)


def test_overwrite_replaces_a_store_only_if_the_new_job_is_valid(store):
    with pytest.raises(mdflow.InputError, match="twice the cutoff"):
        mdflow.run(JOB, output=store, overwrite=True, set="nonbonded.cutoff=2")
    assert "forces" in mdflow.open(store)
    with pytest.raises(mdflow.InputError, match="'overwrite' must be true or false"):
        mdflow.run(JOB, output=store, overwrite="no")

    inside = shutil.copy(DEMO / "traj.xtc", store)
    mdflow.run(demo(trajectory=inside, frames={"stop": 1}), output=store, device="cpu", overwrite=True)
    assert {path.name for path in store.iterdir()} == {*mdflow.open(store).variables, "zarr.json", "traj.xtc"}
    assert not (store / "forces").exists()


@pytest.mark.parametrize("kind", ["file", "folder", "zarr", "some frames", "some variables"])
@pytest.mark.filterwarnings("ignore:Consolidated metadata")
def test_overwrite_refuses_a_path_that_is_not_a_whole_store(kind, finished, tmp_path):
    output = tmp_path / "precious"
    if kind == "file":
        output.write_text("thesis")
    elif kind == "folder":
        shutil.copytree(DEMO, output)
    elif kind == "zarr":
        zarr.create_group(output, attributes={"format_version": 1})
    else:
        whole = mdflow.open(finished)
        (whole.isel(frame=slice(3)) if kind == "some frames" else whole[["energy"]]).to_zarr(output)
    before = sorted(tmp_path.rglob("*"))
    with pytest.raises(mdflow.InputError, match="precious: is not an mdflow store"):
        mdflow.run(JOB, output=output, overwrite=True)
    assert sorted(tmp_path.rglob("*")) == before


def test_an_empty_folder_is_filled_and_not_replaced(tmp_path):
    folder = tmp_path / "a::b"
    folder.mkdir()
    inode = folder.stat().st_ino
    assert mdflow.run(demo(frames={"stop": 1}), output=folder, device="cpu").done.all()
    assert folder.stat().st_ino == inode


def test_atoms_and_times_can_be_selected_by_value(finished):
    dataset = mdflow.open(finished)
    assert 0 < dataset.forces.where(dataset.resname == "SOL", drop=True).sizes["atom"] < DEMO_ATOMS
    assert dataset.potential.where(dataset.time > dataset.time[4], drop=True).size == 2


@pytest.mark.parametrize(
    ("file_bytes", "chunk_frames", "chunks"),
    [(80_000, 4, (2, DEMO_ATOMS, 3)), (80_000, 7, (3, DEMO_ATOMS, 3)), (10_000, 4, (1, 726, 3))],
)
def test_forces_are_cut_into_small_files(file_bytes, chunk_frames, chunks, finished, tmp_path, monkeypatch):
    monkeypatch.setattr(create, "_FILE_BYTES", file_bytes)
    forces = mdflow.run(JOB, output=tmp_path / "out.zarr", device="cpu", chunk_frames=chunk_frames).forces
    assert forces.encoding["chunks"] == chunks
    np.testing.assert_array_equal(forces, mdflow.open(finished).forces)


def test_an_overflow_reads_nan_with_a_warning(device, tmp_path):
    frames = frames_of(DEMO / "traj.xtc", atoms=DEMO_ATOMS, stop=3)
    frames.positions[1, 1000] = frames.positions[1, 0]
    job = demo(trajectory=write_trr(tmp_path / "clash.trr", frames.positions, frames.box), **UNCHECKED)
    with pytest.warns(UserWarning, match=r"clash\.trr: frame 1"):
        result = mdflow.run(job, output=tmp_path / "out.zarr", device=device)
    assert np.isnan(result.potential).values.tolist() == [False, True, False]
    assert "overflowed" in result.attrs["warnings"][0]


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_stores_of_every_version_open_whole(version):
    old = mdflow.open(DATA / "stores" / f"version-{version}.zarr").load()
    assert old.attrs["format_version"] == version
    with np.load(DATA / "gromacs" / "coarse-grained" / "expected.npz") as expected:
        for name in ("energy", "virial", "forces"):
            np.testing.assert_allclose(old[name], expected[name], rtol=0, atol=1e-5)
    assert old.source_file.values.tolist() == ["traj.trr", "traj.trr"]


def test_a_store_of_the_first_release_resumes(tmp_path):
    old = DATA / "stores" / "version-1.zarr"
    store, folder = shutil.copytree(old, tmp_path / "old.zarr"), DATA / "gromacs" / "coarse-grained"
    for name in ("done", "forces"):
        shutil.rmtree(store / name / "c")
    workflow = {"topology": folder / "topol.tpr", "trajectory": folder / "traj.trr"}
    with pytest.warns(UserWarning, match="releases that round differently"):
        resumed = mdflow.run(workflow | {"energy": {}, "virial": {}, "forces": {}}, output=store, precision="double")
    np.testing.assert_allclose(resumed.forces, mdflow.open(old).forces, rtol=0, atol=1e-6)


def test_a_store_of_version_2_resumes(tmp_path):
    old = DATA / "stores" / "version-2.zarr"
    store, folder = shutil.copytree(old, tmp_path / "old.zarr"), DATA / "gromacs" / "coarse-grained"
    workflow = {"topology": folder / "topol.tpr", "trajectory": folder / "traj.trr"}
    (store / "forces" / "c" / "1" / "0" / "0").unlink()
    modified = (kept := store / "forces" / "c" / "0" / "0" / "0").stat().st_mtime_ns
    with warnings.catch_warnings(action="ignore"):  # The store may have been written on another kind of device.
        resumed = mdflow.run(workflow | {"energy": {}, "virial": {}, "forces": {}}, output=store, precision="double")
    assert kept.stat().st_mtime_ns == modified
    np.testing.assert_allclose(resumed.forces, mdflow.open(old).forces, rtol=0, atol=1e-6)


def test_a_store_of_the_first_release_is_evaluated_anew_for_a_longer_trajectory(tmp_path):
    old = DATA / "stores" / "version-1.zarr"
    store, folder = shutil.copytree(old, tmp_path / "old.zarr"), DATA / "gromacs" / "coarse-grained"
    first = frames_of(folder / "traj.trr", atoms=mdflow.open(old).sizes["atom"], stop=1)
    more = write_trr(tmp_path / "more.trr", first.positions, first.box, real=">f8", times=[1e3])
    (longer := tmp_path / "traj.trr").write_bytes((folder / "traj.trr").read_bytes() + more.read_bytes())
    workflow = {"topology": folder / "topol.tpr", "trajectory": longer, "energy": {}, "virial": {}, "forces": {}}
    extended = mdflow.run(workflow, output=store, precision="double")
    assert extended.attrs["format_version"] == FORMAT_VERSION
    np.testing.assert_allclose(extended.forces, mdflow.open(old).forces[[0, 1, 0]], rtol=0, atol=1e-6)


def test_warnings_that_the_first_release_stored_get_their_codes():
    messages = ["reworded", "a.tpr: does not use PME, so ewald interactions are the real-space ones", "something else"]
    found = stored_warnings({"warnings": messages, "warning_codes": ["clash"]})
    assert found == list(zip(["clash", "ewald-without-pme", "unknown"], messages, strict=True))


def test_a_half_finished_store_of_the_first_release_resumes_without_redoing_its_finished_chunk(tmp_path):
    store = shutil.copytree(DATA / "stores" / "version-1-unfinished.zarr", tmp_path / "old.zarr")
    assert mdflow.open(store, partial=True).done.values.tolist() == [True, True, False, False]
    first_chunk = [store / path for path in ("energy/c/0/0", "potential/c/0", "virial/c/0/0/0", "box/c/0/0/0")]
    modified = [file.stat().st_mtime_ns for file in first_chunk]

    workflow = {"topology": DEMO / "topol.tpr", "trajectory": DEMO / "traj.xtc", "energy": {}, "virial": {}}
    options = {"set": "frames.stop=4", "precision": "double", "device": "cpu"}
    with pytest.warns(UserWarning, match="releases that round differently"):
        resumed = mdflow.run(workflow, output=store, **options)
    fresh = mdflow.run(workflow, output=tmp_path / "fresh.zarr", **options)

    assert [file.stat().st_mtime_ns for file in first_chunk] == modified
    for name in ("energy", "potential", "virial", "box"):
        xr.testing.assert_equal(resumed[name][2:].drop_vars("source_file"), fresh[name][2:].drop_vars("source_file"))
        # The first chunk was evaluated by another release, and perhaps on another CPU, which may round differently.
        np.testing.assert_allclose(resumed[name][:2], fresh[name][:2], rtol=0, atol=1e-6)


def test_a_store_with_groups_opens_whole_and_resumes(tmp_path):
    reference, folder = DATA / "stores" / "version-1-groups.zarr", DATA / "gromacs" / "coarse-grained"
    old, store = mdflow.open(reference).load(), shutil.copytree(reference, tmp_path / "old.zarr")
    lj = np.triu(old.interaction.sel(kind="lj")).sum(axis=(1, 2))
    np.testing.assert_allclose(lj, old.energy.sel(term="lj_sr"), rtol=1e-12)
    np.testing.assert_allclose(old.atom_energy.sum("atom"), old.potential, rtol=1e-12)
    for name in ("done", "interaction"):
        shutil.rmtree(store / name / "c")
    workflow = {"topology": folder / "topol.tpr", "trajectory": folder / "traj.trr", "energy": {}, "virial": {}}
    workflow |= {"per_atom": {}, "interactions": {"residues": "index 0:9"}}
    with warnings.catch_warnings(action="ignore"):  # The store may have been written on another kind of device.
        resumed = mdflow.run(workflow, output=store, precision="double")
    np.testing.assert_allclose(resumed.interaction, old.interaction, rtol=0, atol=1e-6)


def test_a_store_of_a_newer_format_version_is_refused(store):
    zarr.open_group(store, mode="r+").attrs["format_version"] = FORMAT_VERSION + 1
    with pytest.raises(mdflow.InputError, match="upgrade mdflow"):
        mdflow.open(store)


def test_file_and_replica_names_are_stored_across_coordinate_chunks(tmp_path, monkeypatch):
    monkeypatch.setattr(create, "_COORDINATE_CHUNK", 2)
    files = {"a": str(DEMO / "traj.xtc"), "b": str(shutil.copy(DEMO / "traj.xtc", tmp_path / "é.xtc"))}
    job = {"topology": DEMO / "topol.tpr", "replicas": files, "frames": {"stop": 3}, "energy": {}}
    mdflow.run(job, output=tmp_path / "out.zarr", device="cpu")
    for dataset in (mdflow.open(tmp_path / "out.zarr"), xr.open_zarr(tmp_path / "out.zarr")):
        assert dataset.replica.values.tolist() == list("aaabbb")
        assert dataset.source_file.values.tolist() == [files[name] for name in "aaabbb"]
