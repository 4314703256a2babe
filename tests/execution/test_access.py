"""The local cluster and the Slurm script accept only their own processes, and their dashboards change nothing."""

import asyncio
import json
import os
import shutil
import socket
import stat
import subprocess
import sys
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import dask
import psutil
import pytest
from distributed.comm import CommClosedError, connect
from distributed.comm.registry import backends

import mdflow
from mdflow.execution.cluster import transport
from mdflow.execution.cluster.hardware import WorkerSpec
from mdflow.execution.cluster.local import local_cluster
from tests.helpers.processes import started, wait_until
from tests.helpers.support import DEMO

ACTING_PAGES = "/hardware", "/hardware/ws", "/info/logs/worker.html"


def status_of(link, path, method="GET"):
    with closing(HTTPConnection(urlsplit(link).netloc)) as server:
        server.request(method, path)
        return server.getresponse().status


def listening_ports(*processes):
    return {end.laddr.port for process in processes for end in process.net_connections() if end.status == "LISTEN"}


@pytest.fixture(params=[1, 2], ids=["in this process", "worker processes"])
def connection(request):
    with local_cluster(request.param * [WorkerSpec(1, None)]) as connection:
        wait_until(connection.all_workers_joined)
        yield connection


def test_the_scheduler_and_the_workers_accept_each_other_and_nobody_else(connection):
    client = connection.client
    workers = list(client.nthreads())
    sent = client.submit(bytes, 1000, workers=workers[0])
    assert client.submit(len, sent, workers=workers[-1]).result() == 1000

    hosts = [urlsplit(address).netloc for address in (client.scheduler.address, *workers)]
    for host in hosts:
        with pytest.raises(CommClosedError):
            asyncio.run(connect(f"tcp://{host}"))
        with pytest.raises(CommClosedError, match="has not shown that it belongs to this run"):
            asyncio.run(transport._Connector(bytes(transport.KEY_BYTES)).connect(host))

    children = [psutil.Process(process.child.pid) for process in connection.processes]
    assert {f"127.0.0.1:{port}" for port in listening_ports(*children)} <= set(hosts)
    key = backends[transport.PROTOCOL]._key
    for child in children:
        shown = os.fsencode(" ".join([*child.cmdline(), *child.environ().values()]))
        assert key not in shown
        assert key.hex().encode() not in shown


def test_a_caller_is_sent_nothing_after_a_wrong_proof_and_a_silent_one_is_dropped(monkeypatch):
    with local_cluster([WorkerSpec(1, None)]) as connection:
        address = "127.0.0.1", urlsplit(connection.client.scheduler.address).port
        with socket.create_connection(address, 60) as caller, caller.makefile("rb") as replies:
            caller.sendall(transport._GREETING)
            caller.sendall(replies.read(transport.KEY_BYTES))  # The scheduler's own challenge,
            caller.sendall(replies.read(transport.KEY_BYTES))  # and its own answer to that.
            assert replies.read(1) == b""
        monkeypatch.setattr(transport, "_TIMEOUT_SECONDS", 0.01)
        with socket.create_connection(address, 60) as caller:
            assert caller.recv(1) == b""


def test_each_run_has_its_own_key_and_a_private_folder_to_import_from(tmp_path):
    keys, path_before = set(), list(sys.path)
    for _ in range(2):
        with dask.config.set(temporary_directory=str(tmp_path)), local_cluster([WorkerSpec(1, None)]):
            keys.add(backends[transport.PROTOCOL]._key)
            (folder,) = tmp_path.iterdir()
            assert stat.S_IMODE(folder.stat().st_mode) == 0o700
            assert all(Path(entry).is_relative_to(folder) for entry in set(sys.path) - set(path_before))
    assert len(keys) == 2
    assert sys.path == path_before
    assert not list(tmp_path.iterdir())


def test_the_dashboard_only_shows_things_whatever_dask_s_configuration_says():
    pytest.importorskip("bokeh")
    routes = [*dask.config.get("distributed.scheduler.http.routes"), "distributed.http.scheduler.api"]
    before = listening_ports(psutil.Process())
    with dask.config.set({"distributed.scheduler.http.routes": routes}), local_cluster([WorkerSpec(1, None)]) as run:
        link = run.dashboard_link
        assert len(listening_ports(psutil.Process()) - before) == 3  # The scheduler, the worker and the dashboard.
        assert {status_of(link, page) for page in ("/status", "/workers", "/statics/css/base.css")} == {200}
        assert {status_of(link, page) for page in ACTING_PAGES} == {403}
        assert status_of(link, f"/proxy/{urlsplit(link).port}/127.0.0.1/status") == 404
        assert status_of(link, "/api/v1/get_workers") == 404
        assert status_of(link, "/api/v1/retire_workers", "POST") == 404


@pytest.mark.skipif(not shutil.which("openssl"), reason="no openssl")
def test_the_slurm_script_runs_a_job_on_a_closed_cluster(tmp_path):
    """Stand-ins run the one worker here, keep Dask on loopback, and hold the job until the test has looked."""
    programs = {
        "srun": 'shift 2; exec "$@"',
        "dask": f'exec "{sys.executable}" -m dask "$@" --host 127.0.0.1',
        "python": f'exec "{sys.executable}" "$@"',
        "mdflow": f'echo ready; read -r; exec "{sys.executable}" -m mdflow "$@"',
    }
    for name, line in programs.items():
        (tmp_path / name).write_text(f"#!/bin/bash\n{line}\n")
        (tmp_path / name).chmod(0o700)
    slurm = {"SLURM_NTASKS": "1", "SLURM_CPUS_PER_TASK": "1", "PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    environment = os.environ | slurm | {"PYTHONPATH": os.pathsep.join(sys.path)}
    job = DEMO / "workflow.toml", "-o", "out.zarr", "--device", "cpu", "--set", "frames.stop=2"
    script = "bash", DEMO.parent / "slurm/job.sbatch", *job
    with started(script, stdin=subprocess.PIPE, cwd=tmp_path, env=environment) as process:
        try:
            assert process.stdout.readline() == "ready\n"
            (file,) = tmp_path.glob(".mdflow-cluster-*/scheduler.json")
            scheduler = json.loads(file.read_text())
            with pytest.raises(CommClosedError):
                asyncio.run(connect(scheduler["address"].replace("tls://", "tcp://")))
            link = f"http://127.0.0.1:{scheduler['services']['dashboard']}"
            assert status_of(link, "/status") == 200
            assert {status_of(link, page) for page in ACTING_PAGES} == {403}
        finally:
            errors = process.communicate("\n")[1]
    assert process.returncode == 0, errors
    assert mdflow.open(tmp_path / "out.zarr").done.all()
    assert not file.parent.exists()
