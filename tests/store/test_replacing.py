"""Tests of `--overwrite`, which keeps the old store until the new one is complete."""

import itertools
import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import mdflow
from mdflow.store.draft import adopt_draft, finish_adoption
from mdflow.store.lease import leased
from mdflow.store.locate import locate
from tests.helpers.growth import quick_job
from tests.helpers.support import DEMO, DEMO_ATOMS, demo, frames_of, job_of, write_trr
from tests.helpers.written import write_store

OLD, NEW = demo(frames={"stop": 2}), quick_job(DEMO / "traj.xtc", frames={"stop": 2})


@pytest.fixture
def store(tmp_path):
    return write_store(tmp_path / "out.zarr", job_of(OLD), {"energy": 1, "potential": 1, "virial": 1, "box": 1})


def test_a_failed_overwrite_leaves_the_old_store_and_resumes(store, tmp_path, evaluated):
    old, frames = mdflow.open(store).load(), frames_of(DEMO / "traj.xtc", atoms=DEMO_ATOMS, stop=8)
    frames.positions[5, 0] = np.nan
    workflow = quick_job(write_trr(tmp_path / "nan.trr", frames.positions, frames.box))
    for _ in range(2):
        evaluated.clear()
        with pytest.raises(mdflow.InputError, match="frame 5 has a coordinate that is not finite"):
            mdflow.run(workflow, output=store, device="cpu", chunk_frames=1, overwrite=True)
        xr.testing.assert_identical(mdflow.open(store), old)
    assert 0 not in evaluated


def test_a_folder_of_the_user_s_is_never_lost(store):
    for folder in "forces", "energy":
        (store / folder).mkdir(exist_ok=True)
        (store / folder / "notes.txt").write_text("mine")
    with pytest.raises(mdflow.InputError, match=r"holds 'forces', which is not part of the store"):
        mdflow.run(NEW, output=store, device="cpu", overwrite=True)
    assert mdflow.open(store).potential.values.tolist() == [1, 1]
    (store / "forces").rename(store / "my forces")
    assert "forces" in mdflow.run(NEW, output=store, device="cpu", overwrite=True)
    assert [file.read_text() for file in store.glob("*/notes.txt")] == ["mine", "mine"]


@pytest.mark.parametrize("how", ["overwritten", "removed", "of version 1"])
def test_an_open_dataset_never_shows_another_run_s_numbers(how, store):
    if how == "of version 1":
        shutil.rmtree(store)
        shutil.copytree(DEMO.parents[1] / "tests" / "data" / "stores" / "version-1.zarr", store)
    before = mdflow.open(store)
    if how == "removed":
        shutil.rmtree(store)
    after = mdflow.run(NEW, output=store, device="cpu", overwrite=True)
    with pytest.raises(mdflow.InputError, match="has been overwritten or removed since it was opened"):
        (before.potential - after.potential).compute()


@pytest.mark.parametrize("has_old", [True, False], ids=["replacing", "creating"])
def test_a_kill_at_any_step_of_the_exchange_leaves_one_whole_store(has_old, store, tmp_path, monkeypatch):
    if not has_old:
        shutil.rmtree(store)
    values = dict.fromkeys(["energy", "potential", "virial", "box", "forces"], 2)
    write_store(store / ".mdflow-draft", job_of(NEW), values)
    steps, seen = {"left": -1}, []

    def counted(function):
        def step(*arguments):
            steps["left"] -= 1
            if not steps["left"]:
                raise KeyboardInterrupt
            return function(*arguments)

        return step

    for name in "rename", "replace", "rmdir":
        monkeypatch.setattr(Path, name, counted(getattr(Path, name)))
    for count in itertools.count(1 if has_old else 2, 9):
        copy = shutil.copytree(store, tmp_path / str(count))
        with leased(locate(copy)) as lease:
            steps["left"] = count
            try:
                adopt_draft(lease)
                break
            except KeyboardInterrupt:
                dataset = mdflow.open(copy)
                (value,) = np.unique([*dataset.potential.values, *dataset.box.values.flat])
                seen.append(value)
                finish_adoption(lease)
        assert xr.open_zarr(copy, chunks=None).potential.values.tolist() == [value, value]
        assert (copy / ".mdflow-draft").exists() == (value == 1)
    assert seen[0] == (1 if has_old else 2)
    assert seen[-5:] == 5 * [2]


def test_a_run_that_was_killed_before_or_during_the_exchange_is_finished(store, evaluated, monkeypatch):
    rename = Path.rename

    def interrupted(path, target):
        if target == store / "energy" / "c":
            raise KeyboardInterrupt
        return rename(path, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "rename", interrupted)
        mdflow.run(NEW, output=store, device="cpu", overwrite=True)
    assert np.isfinite(mdflow.run(NEW, output=store, device="cpu", overwrite=True).forces).all()
    assert sorted(evaluated) == [0, 1]
    assert not list(store.glob(".*"))


def test_a_run_that_was_killed_while_it_created_the_store_starts_again(tmp_path):
    (tmp_path / ".mdflow-draft" / "time" / "c").mkdir(parents=True)
    assert mdflow.run(NEW, output=tmp_path, device="cpu").done.all()
