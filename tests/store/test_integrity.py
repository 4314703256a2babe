"""Tests of stores that have lost files or hold damaged ones, and of what a stopped run keeps."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import mdflow
from mdflow.execution import tasks
from mdflow.pipeline import sizes
from mdflow.pipeline.pipeline import Pipeline
from mdflow.store.locate import locate
from mdflow.store.read import describe_store
from mdflow.store.snapshot import Snapshot
from mdflow.store.write import StoreWriter
from tests.helpers.growth import quick_job
from tests.helpers.support import DATA, DEMO, DEMO_ATOMS, UNCHECKED, frames_of, job_of, shell, write_trr
from tests.helpers.written import write_store

JOB = quick_job(DEMO / "traj.xtc", frames={"stop": 6})
DAMAGE = {
    "lost": Path.unlink,
    "zeroed": lambda file: file.write_bytes(bytes(file.stat().st_size)),
    "cut": lambda file: file.write_bytes(file.read_bytes()[:-1]),
}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    path = tmp_path_factory.mktemp("integrity") / "out.zarr"
    mdflow.run(JOB, output=path, device="cpu", chunk_frames=2)
    return path


@pytest.fixture
def store(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "out.zarr")


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("file", ["potential/c/1", "forces/c/2/0/0", "time/c/0", "replica/c/0", "done/c/0"])
def test_damage_never_passes_as_a_result(file, damage, store):
    name = file.partition("/")[0]
    DAMAGE[damage](store / file)
    assert not describe_store(Snapshot(locate(store)), np.inf)["complete"]
    with pytest.raises(mdflow.InputError, match="4 of 6 frames" if name == "done" else f"is damaged: '{name}'"):
        mdflow.open(store).load(scheduler="synchronous")
    if damage != "lost":
        with pytest.raises(ValueError, match="checksum"):
            xr.open_zarr(store, chunks=None)[name].load()


def test_a_lost_file_is_noticed_on_opening_and_on_reading(store):
    opened = mdflow.open(store)
    (store / "potential/c/1").unlink()
    with pytest.raises(mdflow.InputError, match="potential/c/1 is missing"):
        opened.potential.load()
    with pytest.raises(mdflow.InputError, match=r"is damaged.*partial=True"):
        mdflow.open(store)
    assert mdflow.open(store, partial=True).energy.notnull().all("term").values.tolist() == [1, 1, 0, 0, 1, 1]


def test_a_lost_file_is_noticed_in_a_store_of_the_first_release(tmp_path):
    store = shutil.copytree(DATA / "stores" / "version-1.zarr", tmp_path / "old.zarr")
    opened = mdflow.open(store)
    (store / "potential/c/0").unlink()
    with pytest.raises(mdflow.InputError, match="potential/c/0 is missing"):
        opened.potential.load()
    with pytest.raises(mdflow.InputError, match="is damaged: 'potential'"):
        mdflow.open(store)


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
def test_a_whole_copy_that_xarray_has_saved_is_not_taken_for_damaged(tmp_path):
    job = job_of(JOB | {"pressure": {}})
    values = {variable.name: 0 for variable in job.schema.variables}
    original = mdflow.open(write_store(tmp_path / "out.zarr", job, values))
    original.to_zarr(tmp_path / "copy.zarr")
    xr.testing.assert_equal(mdflow.open(tmp_path / "copy.zarr"), original)


def test_the_same_command_redoes_only_the_damaged_chunks(finished, store, evaluated):
    for damage, file in [("zeroed", "energy/c/0/0"), ("lost", "time/c/0"), ("zeroed", "done/c/2"), ("cut", "term/c/0")]:
        DAMAGE[damage](store / file)
    assert "2 of 6 frames done (damaged in energy, term, time;" in shell("info", store).stdout
    xr.testing.assert_identical(mdflow.run(JOB, output=store, device="cpu"), mdflow.open(finished))
    assert sorted(evaluated) == [0, 1, 4, 5]


@pytest.mark.parametrize("damage", ["lost", "zeroed"])
def test_the_same_command_restores_an_array_s_metadata(damage, finished, store, evaluated):
    DAMAGE[damage](store / "potential/zarr.json")
    mdflow.run(JOB, output=store, device="cpu")
    assert (store / "potential/zarr.json").read_bytes() == (finished / "potential/zarr.json").read_bytes()
    assert evaluated == []


def test_results_are_on_the_disk_before_they_are_marked_as_done(tmp_path, monkeypatch):
    synced, at_marking, mark_done = set(), [], StoreWriter.mark_done
    monkeypatch.setattr(os, "fsync", lambda file: synced.add(os.fstat(file).st_ino))
    monkeypatch.setattr(StoreWriter, "mark_done", lambda *both: (at_marking.append(set(synced)), mark_done(*both)))
    mdflow.run(JOB, output=tmp_path, device="cpu", chunk_frames=6)
    needed = [tmp_path, *tmp_path.glob("[!d]*/c/**/*"), *tmp_path.glob("[!d]*/c"), tmp_path / "done/records/0"]
    assert [path for path in needed if path.stat().st_ino not in at_marking[0]] == []


@pytest.mark.parametrize("killed", [False, True], ids=["stopped", "killed"])
@pytest.mark.filterwarnings("ignore:.*frame 1")
def test_a_chunk_keeps_its_progress_and_its_warnings(killed, tmp_path, monkeypatch, evaluated):
    frames = frames_of(DEMO / "traj.xtc", atoms=DEMO_ATOMS, stop=6)
    frames.positions[1, 1000] = frames.positions[1, 0]
    workflow = quick_job(write_trr(tmp_path / "clash.trr", frames.positions, frames.box), **UNCHECKED)
    options, evaluate = {"device": "cpu", "chunk_frames": 6}, Pipeline.evaluate

    def stop_at_frame_4(pipeline, index, *arguments):
        if index.locations["frame"][0] == 4:
            raise mdflow.InputError("stopped")
        return evaluate(pipeline, index, *arguments)

    with monkeypatch.context() as patch, pytest.raises(mdflow.InputError, match="stopped"):
        patch.setitem(sizes._BATCH_ATOM_FRAMES, "cpu", 1)
        patch.setattr(Pipeline, "evaluate", stop_at_frame_4)
        if killed:  # Only what has been saved on the way is left.
            patch.setitem(tasks._SAVE_SECONDS, "cpu", 0)
            patch.setattr(tasks.ChunkWriter, "__exit__", lambda writer, *_: writer._threads.shutdown())
        mdflow.run(workflow, output=tmp_path / "out.zarr", **options)
    evaluated.clear()
    resumed = mdflow.run(workflow, output=tmp_path / "out.zarr", **options)
    assert evaluated == [4, 5]
    assert resumed.attrs["warning_codes"] == ["overflow"]
    xr.testing.assert_identical(resumed, mdflow.run(workflow, output=tmp_path / "fresh.zarr", **options))
