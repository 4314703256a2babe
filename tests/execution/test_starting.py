"""The imports and other work that a run avoids in order to start quickly."""

import subprocess
import sys
from http.client import HTTPConnection
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest

from mdflow.config.options import RunOptions
from mdflow.execution.cluster import starting
from mdflow.execution.cluster.hardware import WorkerSpec
from mdflow.execution.cluster.local import local_cluster
from tests.helpers.support import DEMO


def test_a_run_imports_only_what_it_needs(device, tmp_path):
    needless = {"bokeh", "MDAnalysis", "pandas", "rich.console", "xarray"}
    needless |= {"cupy"} if device == "cpu" else {"numba", "cupyx.scipy"}
    script = f"import sys, mdflow.cli as c; c.commands.app(standalone_mode=False); print({needless} & set(sys.modules))"
    arguments = "run", DEMO / "workflow.toml", "-o", tmp_path / "out.zarr", "--device", device, "--set", "frames.stop=2"
    assert subprocess.check_output([sys.executable, "-c", script, *arguments], text=True).endswith("\nset()\n")


@pytest.mark.parametrize(
    ("gpus", "flags", "opened"),
    [
        (1, {}, True),
        (2, {"workers": 1}, True),
        (0, {"workers": 1}, False),
        (2, {}, False),
        (1, {"workers": 2}, False),
        (1, {"device": "cpu"}, False),
        (1, {"scheduler": "tcp://127.0.0.1:1"}, False),
        (1, {"scheduler_file": "scheduler.json"}, False),
    ],
)
def test_the_client_creates_a_cuda_context_only_if_it_is_the_only_worker(gpus, flags, opened, monkeypatch):
    contexts = []
    monkeypatch.setattr(starting, "find_spec", bool)
    monkeypatch.setattr(starting, "find_gpus", lambda: gpus * ["a GPU"])
    monkeypatch.setattr(starting, "open_context", lambda: contexts.append(True))
    monkeypatch.setattr(starting, "Thread", lambda target: SimpleNamespace(start=target))
    starting.start_gpu_driver(RunOptions(**flags))
    assert bool(contexts) == opened


def test_without_bokeh_the_dashboard_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "mdflow.execution.cluster.status_page", None)
    with local_cluster([WorkerSpec(1, None)]) as connection:
        page = HTTPConnection(urlsplit(connection.dashboard_link).netloc)
        for _ in range(2):
            page.request("GET", "/status")
            assert b"Dask needs bokeh" in page.getresponse().read()
        page.close()
