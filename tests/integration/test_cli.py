"""The `mdflow` command, run as a separate process."""

import json
import os
import re

import pytest

import mdflow
from tests.helpers.support import DEMO, shell

FILES = DEMO / "topol.tpr", DEMO / "traj.xtc"


def test_run_writes_a_store_that_info_describes(tmp_path):
    store = tmp_path / "[bold]é out.zarr"
    run = shell("run", *FILES, "-o", store.name, "--device", "cpu", "--set", "frames.stop=3", cwd=tmp_path)
    assert (run.returncode, run.stderr) == (0, "")
    assert "on the CPU" in run.stdout
    assert f"{float(mdflow.open(store).potential.mean()):.3f} kJ/mol" in run.stdout

    assert f"{store}: 3 of 3 frames done" in shell("info", store).stdout
    described = json.loads(shell("info", store, "--json").stdout)
    assert (described["frames_done"], described["complete"]) == (3, True)
    assert set(described["variables"]) == {"box", "done", "energy", "potential", "virial"}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["run", *FILES], "-o OUT.zarr"),
        (["run", FILES[0], "absent.xtc", "-o", "out.zarr"], "absent.xtc"),
        (["run", *FILES, "-o", "out.zarr", "--device", "gpu"], "no NVIDIA GPU"),
        (["run", *FILES, "-o", "out.zarr", "--chunk-frames", "0"], "chunk_frames"),
        (["run", FILES[0], "made-up://bucket/traj.xtc", "-o", "out.zarr"], "is a URL"),
        (["run", *FILES, "-o", "x" * 300], "cannot be written"),
        (["info", DEMO], "not an mdflow store"),
    ],
)
def test_bad_input_gives_status_2_and_one_line(arguments, cause, tmp_path):
    result = shell(*arguments, cwd=tmp_path, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""})
    assert result.returncode == 2
    (line,) = result.stderr.splitlines()
    assert cause in line
    assert not list(tmp_path.iterdir())


def test_the_version_matches_the_citation_file():
    (cited,) = re.findall(r"^version: (.*)", (DEMO.parents[1] / "CITATION.cff").read_text(), re.MULTILINE)
    assert shell("--version").stdout == f"mdflow {cited}\n"


@pytest.mark.parametrize(
    ("line", "offered"), [("ru", "plain,run"), ("run --device g", "plain,gpu"), ("run top", "file,top")]
)
def test_the_shell_completes_commands_choices_and_files(line, offered):
    assert "_MDFLOW_COMPLETE=bash_complete" in shell("completion", "bash").stdout
    request = {
        "_MDFLOW_COMPLETE": "bash_complete",
        "COMP_WORDS": f"mdflow {line}",
        "COMP_CWORD": str(len(line.split())),
    }
    assert shell(env=os.environ | request).stdout.split() == [offered]


def test_a_terminal_gets_a_bar_with_the_rate_and_the_time_left(tmp_path):
    terminal = os.environ | {"FORCE_COLOR": "1", "TERM": "xterm", "COLUMNS": "120"}
    shown = shell("run", *FILES, "-o", tmp_path / "out.zarr", "--device", "cpu", env=terminal).stdout
    assert re.search(r"━.* of 50 frames, [\d,.]+ frames/s, \d:\d\d:\d\d left", shown)
