"""A local Dask cluster that listens on loopback only.

One worker runs in this process, which is the quickest to start. More are started as plain commands and not through
multiprocessing, which would run the user's script again in each.
"""

import logging
import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import dask
from distributed import Client, Scheduler, SpecCluster, Worker

from mdflow.execution.hardware import WorkerSpec
from mdflow.model.errors import RunError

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

_ONE_AT_A_TIME = threading.Lock()
"""A local cluster takes all the cores, and changes Dask's settings and log levels for the whole process."""


def worker_options(threads: int) -> dict[str, Any]:
    """Tasks leave no data on a worker, so Dask's memory manager could only pause it in vain."""
    return LOOPBACK | {"nthreads": threads, "memory_limit": 0}


@dataclass(frozen=True)
class Connection:
    client: Client
    processes: tuple[subprocess.Popen[bytes], ...] = ()
    """The workers that mdflow has started."""

    def check(self) -> None:
        if self.processes and all(process.poll() is not None for process in self.processes):
            statuses = ", ".join(str(process.returncode) for process in self.processes)
            raise RunError(f"all workers have died, with exit statuses {statuses}")


class _InnerWorker(Worker):
    async def close(self, *arguments: Any, **options: Any) -> Any:
        """Without waiting for a stopped task that is still compiling its kernels."""
        options["executor_wait"] = False
        return await super().close(*arguments, **options)


@contextmanager
def local_cluster(specs: list[WorkerSpec]) -> Iterator[Connection]:
    inside = {"worker": {"cls": _InnerWorker, "options": worker_options(specs[0].threads)}} if len(specs) == 1 else {}
    scheduler = {"cls": Scheduler, "options": LOOPBACK | {"port": 0}}
    with _ONE_AT_A_TIME, dask.config.set(CONFIGURATION), ExitStack() as stack:
        cluster = stack.enter_context(SpecCluster(inside, scheduler, silence_logs=logging.CRITICAL))
        client = stack.enter_context(Client(cluster, set_as_default=False))
        processes = (stack.enter_context(_worker_process(cluster.scheduler_address, s)) for s in specs if not inside)
        yield Connection(client, tuple(processes))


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
