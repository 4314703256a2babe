"""`--dry-run`, and the check that a store fits on its disk."""

import shutil
from types import SimpleNamespace

import pytest
import zarr

import mdflow
from mdflow.store.space import store_bytes
from tests.helpers.support import DEMO, demo, job_of, shell

FORCES = demo(forces={}, frames={"stop": 20})


def files_in(folder):
    return {file: file.stat() for file in folder.rglob("*") if file.is_file()}


@pytest.fixture
def free(monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: disk)
    return (disk := SimpleNamespace(free=0))


def test_a_dry_run_describes_the_job_and_writes_nothing(tmp_path):
    keys = (
        "interactions = { electrostatics = 'ewald', residues = 'resid 1:13', groups = { '[b]salt' = 'resname NA CL' } }"
    )
    run = shell(
        "run", DEMO / "topol.tpr", DEMO / "traj.xtc", "-o", "a/b.zarr", "--set", keys, "--dry-run", cwd=tmp_path
    )
    assert (run.returncode, run.stderr, list(tmp_path.iterdir())) == (0, "", [])
    for line in (
        "interactions.residues = 'resid 1:13': 138\n",
        "[b]salt: 5\n",
        "ARG3: 24\n",
        "rest: 2034\n",
        "ewald takes 15 meshes",
        "That is costly",
        "traj.xtc: 50 frames",
        "interaction (frame 50, group_a 15, group_b 15, kind 4): 7.2 kB a frame",
        "b.zarr fits on its disk, and would be created",
    ):
        assert line in run.stdout


def test_a_dry_run_in_python_returns_the_outline_of_the_store(tmp_path, capsys):
    outline = mdflow.run(FORCES, dry_run=True)
    assert "No output is named" in capsys.readouterr().out
    real = mdflow.run(FORCES, output=tmp_path / "out.zarr", device="cpu")
    assert (outline.sizes, outline.coords.to_dataset().equals(real.coords.to_dataset())) == (real.sizes, True)
    assert not outline.done.any()
    on_disk = sum(status.st_size for status in files_in(tmp_path).values())
    assert store_bytes(job_of(FORCES, "mixed").schema) == pytest.approx(on_disk, rel=0.15)


def test_a_dry_run_refuses_what_a_run_would_and_replaces_nothing(tmp_path, capsys):
    store = tmp_path / "out.zarr"
    mdflow.run(demo(frames={"stop": 2}), output=store, device="cpu")
    before = {file: status.st_mtime_ns for file, status in files_in(store).items()}
    with pytest.raises(mdflow.InputError, match="holds another job"):
        mdflow.run(FORCES, output=store, dry_run=True)
    with pytest.raises(mdflow.InputError, match="cannot be written"):
        mdflow.run(FORCES, output=store / "zarr.json" / "inside.zarr", dry_run=True)
    mdflow.run(FORCES, output=store, dry_run=True, overwrite=True)
    assert "would be replaced" in capsys.readouterr().out
    mdflow.run(demo(frames={"stop": 2}), output=store, dry_run=True)
    assert "resumed with 2 frames done" in capsys.readouterr().out
    assert {file: status.st_mtime_ns for file, status in files_in(store).items()} == before


@pytest.mark.parametrize("dry_run", [False, True])
def test_a_store_that_cannot_fit_is_refused(dry_run, free, tmp_path):
    free.free = 500_000
    with pytest.raises(
        mdflow.InputError, match=r"out\.zarr: needs about 5\d\d\.\d kB, and its disk has only 500\.0 kB"
    ):
        mdflow.run(FORCES, output=tmp_path / "out.zarr", dry_run=dry_run)
    assert not any(tmp_path.iterdir())


def test_only_the_missing_frames_need_disk_space(free, tmp_path):
    options = {"output": tmp_path / "out.zarr", "device": "cpu", "chunk_frames": 5}
    free.free = 600_000
    mdflow.run(FORCES, **options)
    free.free = 0
    mdflow.run(FORCES, **options)
    with pytest.raises(mdflow.InputError, match="free space; remove the old store"):
        mdflow.run(FORCES, **options, overwrite=True)
    zarr.open_group(options["output"], mode="r+")["done"][:5] = False
    with pytest.raises(mdflow.InputError, match=r"needs about 1\d\d\.\d kB"):
        mdflow.run(FORCES, **options)
    free.free = 140_000
    assert mdflow.run(FORCES, **options).done.all()
