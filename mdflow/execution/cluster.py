"""A local Dask cluster that listens on loopback only.

One worker runs in this process, which is the quickest to start. More are started as plain commands and not through
multiprocessing, which would run the user's script again in each.
"""

import logging
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import dask
from distributed import Client, Scheduler, SpecCluster, Worker

from mdflow.execution.hardware import WorkerSpec

# Dask's defaults put HTTP servers on every interface, even when `host` is set.
LOOPBACK: dict[str, Any] = {
    "host": "127.0.0.1",
    "protocol": "tcp",
    "dashboard_address": "127.0.0.1:0",
    "dashboard": False,
}

CONFIGURATION = {
    # The sampling profiler takes the interpreter's lock from the threads that feed the GPU.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.diagnostics.nvml": False,
}


def worker_options(threads: int) -> dict[str, Any]:
    """Tasks leave no data on a worker, so Dask's memory manager could only pause it in vain."""
    return LOOPBACK | {"nthreads": threads, "memory_limit": 0}


@contextmanager
def local_cluster(specs: list[WorkerSpec]) -> Iterator[tuple[Client, Callable[[], None]]]:
    """A client, and a check that raises once no worker is left."""
    inside = {"worker": {"cls": Worker, "options": worker_options(specs[0].threads)}} if len(specs) == 1 else {}
    scheduler = {"cls": Scheduler, "options": LOOPBACK | {"port": 0}}
    with ExitStack() as stack:
        stack.enter_context(dask.config.set(CONFIGURATION))
        cluster = stack.enter_context(SpecCluster(inside, scheduler, silence_logs=logging.CRITICAL))
        client = stack.enter_context(Client(cluster, set_as_default=False))
        processes = [stack.enter_context(_worker_process(cluster.scheduler_address, s)) for s in specs if not inside]

        def check() -> None:
            if processes and all(process.poll() is not None for process in processes):
                statuses = ", ".join(str(process.returncode) for process in processes)
                raise RuntimeError(f"all workers have died, with exit statuses {statuses}")

        yield client, check


@contextmanager
def _worker_process(scheduler: str, spec: WorkerSpec) -> Iterator[subprocess.Popen[bytes]]:
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    if spec.gpu is not None:
        environment["CUDA_VISIBLE_DEVICES"] = spec.gpu
    command = [sys.executable, "-P", "-m", "mdflow.execution.worker", scheduler, str(spec.threads)]
    # In a session of its own, so that Ctrl-C reaches only the client, which then stops the workers in order.
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=environment, start_new_session=True) as process:
        try:
            yield process
        finally:
            with suppress(subprocess.TimeoutExpired):
                process.communicate(timeout=5)
            process.kill()
