"""Runs and clusters as real processes, to be disturbed."""

import json
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import psutil

from tests.helpers.support import DEMO, command

FRAMES = 200
CHUNK_FRAMES = {"cpu": 4, "gpu": 1}
"""Few enough that `long_job` lasts some seconds."""


def long_job(folder, trajectory=DEMO / "traj.xtc"):
    """A workflow file whose many chunks take some seconds. A short cutoff makes the frames themselves cheap."""
    replicas = "\n".join(f"run{n} = {json.dumps(str(trajectory))}" for n in range(4))
    text = f"topology = {json.dumps(str(DEMO / 'topol.tpr'))}\n[replicas]\n{replicas}\n[energy]\n[virial]\n[forces]\n"
    (path := folder / "job.toml").write_text(f"{text}[nonbonded]\ncutoff = 0.4\n")
    return path


def wait_until(condition, process=None):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        assert process is None or process.poll() is None, process.communicate()
        time.sleep(0.005)


def chunks_done(store):
    return len(list((store / "done" / "c").glob("*[0-9]")))


def alive(processes):
    def lives(process):
        with suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    return [process for process in processes if lives(process)]


@contextmanager
def started(words, stderr=subprocess.PIPE, **options):
    with psutil.Popen(words, stdout=subprocess.PIPE, stderr=stderr, text=True, **options) as process:
        try:
            yield process
        finally:
            with suppress(psutil.NoSuchProcess):
                process.kill()


@contextmanager
def under_way(words, store, command=command, **options):
    """A run that has finished a chunk."""
    before = chunks_done(store)
    with started(command(*words), **options) as process:
        wait_until(lambda: chunks_done(store) > before, process)
        yield process


@contextmanager
def scheduler(folder):
    """Gives the process and its scheduler file."""
    file, local = folder / "scheduler.json", ("--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0")
    words = sys.executable, "-m", "distributed.cli.dask_scheduler", *local, "--port", "0", "--no-dashboard"
    # Its log would fill a pipe, and then stop it.
    with started([*words, "--scheduler-file", file], subprocess.DEVNULL) as process:
        wait_until(lambda: file.exists() and file.stat().st_size, process)
        yield process, file


def worker(file, *words, python=(sys.executable,), **options):
    local = "--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard", "--no-nanny"
    module = "-m", "distributed.cli.dask_worker"
    return started([*python, *module, "--scheduler-file", file, *local, "--nthreads", "1", *words], **options)
