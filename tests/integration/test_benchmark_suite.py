"""The benchmark suite's files hold the right frames, its checks fail wrong results, and it outlives a failed row."""

import importlib
import itertools
import json
import shutil
import time
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

from mdflow.io.trajectory.index import FrameSelection, index_frames
from mdflow.io.trajectory.read import read_frames
from mdflow.model.frames import InputFile

ROOT = Path(__file__).resolve().parents[2]
DEMO_ATOMS = 2177


@pytest.fixture
def script(monkeypatch):
    """Return a function that imports one of the benchmarks, which import each other by their bare names."""
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return importlib.import_module


@pytest.fixture
def inputs(script, tmp_path):
    shutil.copy(ROOT / "workflows/demo/traj.xtc", tmp_path / "protein.xtc")
    return script("suite_inputs").Inputs(tmp_path, scale=1)


def frames_of(path):
    return read_frames(index_frames((InputFile("", path),), DEMO_ATOMS, FrameSelection(), print), DEMO_ATOMS)


@pytest.mark.parametrize("suffix", [".xtc", ".dcd", ".nc"])
def test_a_long_trajectory_repeats_the_first_five_frames(script, inputs, suffix):
    program = script("programs").Mdflow("row", [], inputs.folder / "protein.tpr", [])
    found = frames_of(inputs.trajectory(script("suite_rows").Row(program, (12,), suffix=suffix), 12))
    source, numbers = frames_of(inputs.folder / "protein.xtc"), np.arange(12) % 5
    # The tolerance allows for a few roundings to float32, in a box of 3 nm.
    np.testing.assert_allclose(found.positions, source.positions[numbers], rtol=0, atol=2e-6)
    np.testing.assert_allclose(found.box, source.box[numbers], rtol=0, atol=2e-6)


def test_every_long_run_is_whole_files_and_has_its_peer_before_it(script):
    earlier = set()
    for row in itertools.chain(*script("suite_rows").rows_for(Path(), "gpu", DEMO_ATOMS)):
        assert all(frames % min(frames, row.part) == 0 for frames in row.frames), row.name
        assert row.peer in {"", *earlier}
        assert row.name not in earlier
        earlier.add(row.name)


@pytest.mark.parametrize("last", [4.1, np.nan])
def test_a_wrong_last_frame_fails_the_check_against_the_cpu(script, tmp_path, last):
    def store(name, *values):
        xr.Dataset({"pressure": ("frame", list(values))}).to_zarr(tmp_path / name, consolidated=False)
        return tmp_path / name

    check = partial(script("suite_inputs").difference_at_end, on_cpu=store("cpu", 2.0, 4.0))
    assert check(store("right", 2.0, 4.0, 2.002, 4.0)) == pytest.approx(5e-4)
    with pytest.raises(script("timing").BenchmarkError, match="pressure by"):
        check(store("wrong", 2.0, 4.0, 2.0, last))


def test_a_failed_row_leaves_the_others_and_the_deadline_ends_them(script, inputs, monkeypatch):
    class Shell(script("programs").Peer):
        def command(self, trajectory):
            return self.executable

        def energies(self, trajectory, frames):
            return {}

    def take(suite, command):
        row = script("suite_rows").Row(Shell(command, [command], inputs.folder / "protein.tpr", []), (20,))
        suite.take((command, partial(suite.time_row, row)))

    monkeypatch.setattr("os.sync", lambda: None)  # It would wait for the files of other tests.
    results = script("suite_results").Results("a machine")
    running, late = (script("suite").Suite(inputs, results, time.monotonic() + seconds) for seconds in (600, 0))
    take(running, "false")
    take(running, "true")
    take(late, "echo")
    results.save(inputs.folder)
    saved = json.loads((inputs.folder / "suite.json").read_text())
    assert list(saved["rows"]) == ["true"]
    assert "ended with status 1" in saved["faults"][0]
    assert saved["faults"][1:] == ["echo: no time was left"]
    assert "| true | 20 | 1 |" in (inputs.folder / "suite.md").read_text()
