"""Helpers that start runs, schedulers and workers as real processes, which a test can then stop or kill."""

import json
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import psutil

from tests.helpers.support import DEMO, command

FRAMES = 200
"""The number of frames in `long_job`."""
CHUNK_FRAMES = {"cpu": 4, "gpu": 1}
"""The chunk size for each device, small enough that `long_job` lasts some seconds."""


def long_job(folder, trajectory=DEMO / "traj.xtc"):
    """Write a workflow whose many chunks take some seconds, and return its path. A short cutoff keeps frames cheap."""
    replicas = "\n".join(f"run{n} = {json.dumps(str(trajectory))}" for n in range(4))
    text = f"topology = {json.dumps(str(DEMO / 'topol.tpr'))}\n[replicas]\n{replicas}\n[energy]\n[virial]\n[forces]\n"
    (path := folder / "job.toml").write_text(f"{text}[nonbonded]\ncutoff = 0.4\n")
    return path


def wait_until(condition, process=None):
    """Poll until the condition holds. Fail after five minutes, or if `process` exits first."""
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        assert process is None or process.poll() is None, process.communicate()
        time.sleep(0.005)


def chunks_done(store):
    """Return the number of chunks that are marked as done in a store."""
    return len(list((store / "done" / "c").glob("*[0-9]")))


def alive(processes):
    """Return the processes that are still running and are not zombies."""

    def is_alive(process):
        with suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    return [process for process in processes if is_alive(process)]


@contextmanager
def started(arguments, stderr=subprocess.PIPE, **options):
    """Start a command and yield its process, which is killed on exit."""
    with psutil.Popen(arguments, stdout=subprocess.PIPE, stderr=stderr, text=True, **options) as process:
        try:
            yield process
        finally:
            with suppress(psutil.NoSuchProcess):
                process.kill()


@contextmanager
def under_way(arguments, store, command=command, **options):
    """Start `mdflow` with these arguments, and yield its process once it has finished a chunk."""
    before = chunks_done(store)
    with started(command(*arguments), **options) as process:
        wait_until(lambda: chunks_done(store) > before, process)
        yield process


@contextmanager
def scheduler(folder):
    """Start a Dask scheduler on loopback, and yield its process and its scheduler file."""
    file = folder / "scheduler.json"
    loopback = "--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"
    arguments = sys.executable, "-m", "distributed.cli.dask_scheduler", *loopback, "--port", "0", "--no-dashboard"
    # The log is discarded, because it would fill a pipe and block the scheduler.
    with started([*arguments, "--scheduler-file", file], subprocess.DEVNULL) as process:
        wait_until(lambda: file.exists() and file.stat().st_size, process)
        yield process, file


def worker(file, *arguments, python=(sys.executable,), **options):
    """Return a context manager that runs a one-thread Dask worker for the scheduler in `file`."""
    loopback = "--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard", "--no-nanny"
    module = "-m", "distributed.cli.dask_worker"
    return started([*python, *module, "--scheduler-file", file, *loopback, "--nthreads", "1", *arguments], **options)
