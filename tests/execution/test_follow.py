"""Tests of `--follow`, beside writers that append to a trajectory in pieces of any size."""

import json
import signal
from contextlib import suppress
from types import SimpleNamespace

import numpy as np
import pytest
import xarray as xr

import mdflow
from mdflow.execution import follow, loader
from tests.helpers.growth import check_like_fresh, demo_bytes, quick_job
from tests.helpers.processes import started, wait_until
from tests.helpers.support import DEMO, ROOT, command

pytestmark = pytest.mark.filterwarnings("ignore:.*(cut short|are left out)")


@pytest.fixture
def following(tmp_path, monkeypatch):
    """Return a function that follows a workflow, takes one step of a generator in each pause, and then stops."""

    def run(workflow, steps, **options):
        def pause(_):
            if next(steps, "end") == "end":
                raise KeyboardInterrupt

        monkeypatch.setattr(follow, "time", SimpleNamespace(sleep=pause, monotonic=lambda: 0))
        return mdflow.run(workflow, output=tmp_path / "out.zarr", follow=True, **{"device": "cpu"} | options)

    return run


def append_in_pieces(path, content, seed):
    """Append to a file, and yield after each piece. Some pieces end inside the file's first header."""
    cuts = sorted({0, 1, 50, 150, *np.random.default_rng(seed).integers(len(content), size=5), len(content) - 1})
    for piece in np.split(np.frombuffer(content, np.uint8), cuts):
        with path.open("ab") as file:
            file.write(piece)
        yield


def test_a_writer_may_append_pieces_of_any_size(following, tmp_path, device, monkeypatch):
    loads, load, xtc, readers = [], loader.JobRunner, tmp_path / "traj.xtc", []
    monkeypatch.setattr(loader, "JobRunner", lambda *arguments: loads.append(None) or load(*arguments))

    def write_and_read():
        for _ in append_in_pieces(xtc, demo_bytes(0, 9), seed=0):
            yield
            if (tmp_path / "out.zarr").exists():
                readers.append(mdflow.open(tmp_path / "out.zarr"))

    result = following(quick_job(xtc), write_and_read(), device=device, chunk_frames=4)
    assert len(loads) == 1
    assert len({reader.sizes["frame"] for reader in readers}) > 3
    for reader in readers:
        np.testing.assert_array_equal(reader.forces, result.forces[: reader.sizes["frame"]])
    check_like_fresh(result, quick_job(xtc), tmp_path / "fresh.zarr", device)


def test_a_dcd_is_followed(following, tmp_path):
    folder, dcd = ROOT / "workflows" / "openmm", tmp_path / "traj.dcd"
    workflow = {"topology": folder / "start.pdb", "trajectory": dcd, "positions": {}}
    result = following(workflow, append_in_pieces(dcd, (folder / "traj.dcd").read_bytes(), seed=1))
    check_like_fresh(result, workflow, tmp_path / "fresh.zarr")


def test_a_restart_may_replace_the_end_and_a_listed_part_may_come_later(following, tmp_path):
    parts = [tmp_path / "1.xtc", tmp_path / "2.xtc"]
    parts[0].write_bytes(demo_bytes(0, 7))

    def simulate():
        earlier = mdflow.open(tmp_path / "out.zarr")
        yield parts[0].write_bytes(demo_bytes(0, 4))
        assert mdflow.open(tmp_path / "out.zarr").sizes["frame"] == 4
        yield parts[0].write_bytes(demo_bytes(0, 4) + demo_bytes(10, 14))
        with pytest.raises(mdflow.InputError, match="open it again"):
            earlier.potential.load()
        yield parts[0].write_bytes(demo_bytes(0, 2) + demo_bytes(20, 28))
        yield parts[1].write_bytes(demo_bytes(28, 30))

    result = following(quick_job(parts), simulate(), chunk_frames=3)
    check_like_fresh(result, quick_job(parts), tmp_path / "fresh.zarr")


def test_results_that_are_copied_are_first_checked_against_their_frames(following, tmp_path):
    replicas = {name: tmp_path / f"{name}.xtc" for name in "ab"}
    replicas["a"].write_bytes(demo_bytes(0, 1))
    replicas["b"].write_bytes(demo_bytes(10, 11) + demo_bytes(20, 21))

    def change():
        replicas["b"].write_bytes(demo_bytes(11, 12) + demo_bytes(20, 21))
        yield replicas["a"].write_bytes(demo_bytes(0, 2))

    result = following(quick_job(replicas), change(), chunk_frames=1)
    check_like_fresh(result, quick_job(replicas), tmp_path / "fresh.zarr")


def test_a_first_frame_that_only_looked_whole_is_evaluated_again(following, tmp_path):
    text = f"title\n1\n{1:5}{'SOL':5}{'OW':>5}{1:5}{3 * '   0.100'}\n{3 * '   2.00000'}"
    (topology := tmp_path / "start.gro").write_text(text + "\n")
    (gro := tmp_path / "traj.gro").write_text(text)
    finish_box = (gro.write_text(f"{text}{4 * '   0.00000'}{2 * '   1.00000'}\n") for _ in range(1))
    result = following({"topology": topology, "trajectory": gro, "positions": {}}, finish_box)
    assert result.box[0, 2].values.tolist() == [1, 1, 2]


def test_bad_input_ends_the_run(following, tmp_path):
    (xtc := tmp_path / "traj.xtc").write_bytes(demo_bytes(0, 2))
    damage = (xtc.write_bytes(demo_bytes(0, 2) + bytes(200)) for _ in range(1))
    with pytest.raises(mdflow.InputError, match="frame 2 has no XTC header"):
        following(quick_job(xtc), damage)
    assert mdflow.open(tmp_path / "out.zarr").sizes["frame"] == 2


def test_the_command_follows_until_it_is_stopped(tmp_path, device):
    xtc, store = tmp_path / "traj.xtc", tmp_path / "out.zarr"
    arguments = "run", DEMO / "topol.tpr", xtc, "-o", store, "--device", device, "--follow"

    def is_done(frames):
        with suppress(FileNotFoundError):
            if json.loads((store / "zarr.json").read_bytes())["attributes"]["shapes"]["done"] == [frames]:
                return mdflow.open(store, partial=True).done.all()
        return False

    with started(command(*arguments)) as process:
        for frames in 2, 5:
            xtc.write_bytes(demo_bytes(0, frames))
            wait_until(lambda frames=frames: is_done(frames), process)
        process.send_signal(signal.SIGTERM)
        stdout, stderr = process.communicate()
    # The signal may come in the moment between the last frame's mark and the end of its task.
    assert (process.returncode, stderr) in [(0, ""), (1, "mdflow: stopped; to resume, run the same command\n")]
    assert stdout.count("Dashboard") == 1
    fresh = mdflow.lazy({"topology": DEMO / "topol.tpr", "trajectory": xtc, "energy": {}, "virial": {}}, device=device)
    xr.testing.assert_equal(mdflow.open(store), fresh)
