"""A local Dask cluster that listens on loopback only.

Workers outside this process are started as plain commands and not through multiprocessing, which would run the user's
script again in each.
"""

import logging
import os
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import dask
from distributed import Client, Scheduler, SpecCluster, Worker
from distributed.comm import CommClosedError

from mdflow.execution.cluster.dashboard import serve_on_demand
from mdflow.execution.cluster.hardware import WorkerSpec
from mdflow.execution.cluster.starting import works_inside
from mdflow.model.errors import InputError, RunError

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
_RESTARTS = 3
"""For each worker."""


def worker_options(threads: int) -> dict[str, Any]:
    """The window of chunks bounds the data on a worker, so Dask's memory manager could only pause it in vain."""
    return LOOPBACK | {"nthreads": threads, "memory_limit": 0}


class _Process:
    """A worker that is started again when it dies."""

    def __init__(self, scheduler: str, spec: WorkerSpec) -> None:
        self._environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
        if spec.gpu is not None:
            self._environment["CUDA_VISIBLE_DEVICES"] = spec.gpu
        self._command = [sys.executable, "-P", "-m", "mdflow.execution.cluster.worker", scheduler, str(spec.threads)]
        self._restarts = 0
        self._start()

    def _start(self) -> None:
        # In a session of its own, so that Ctrl-C reaches only the client, which then stops the workers in order.
        self.child = subprocess.Popen(
            self._command, stdin=subprocess.PIPE, env=self._environment, start_new_session=True
        )

    def keep_alive(self) -> bool:
        if self.child.poll() is not None and self._restarts < _RESTARTS:
            self.child.communicate()
            self._restarts += 1
            self._start()
        return self.child.returncode is None

    def stop(self) -> None:
        """No task is waited for: whatever it has half written belongs to a chunk that is not marked as done."""
        self.child.kill()
        self.child.communicate()


@dataclass(frozen=True)
class Connection:
    client: Client
    processes: tuple[_Process, ...] = ()
    """The workers that mdflow has started."""

    def check(self) -> int:
        """Replace those that have died, and count those that live."""
        if self.client.status != "running":
            raise ConnectionError
        if not (alive := sum(process.keep_alive() for process in self.processes)) and self.processes:
            statuses = ", ".join(str(process.child.returncode) for process in self.processes)
            raise RunError(f"all workers have died again and again, lastly with exit statuses {statuses}")
        return alive

    @property
    def dashboard(self) -> str:
        try:
            return self.client.dashboard_link
        except KeyError:  # The user's pattern for it names a variable, such as JupyterHub's, that a batch job lacks.
            with dask.config.set({"distributed.dashboard.link": "{scheme}://{host}:{port}/status"}):
                return self.client.dashboard_link

    def ready(self) -> bool:
        """Else the first worker to start would take the others' chunks."""
        return self.check() <= len(self.client.nthreads())


@contextmanager
def translate_scheduler_errors(client: Client) -> Iterator[None]:
    """Report a scheduler that has gone. Dask then raises many kinds of error."""
    address = client.scheduler.address
    try:
        yield
    except (InputError, RunError):
        raise
    except (Exception, CancelledError) as error:
        if client.status == "running" and not isinstance(error, CommClosedError | CancelledError):
            raise
        raise RunError(f"lost the connection to the Dask scheduler {address}") from None


def check_address(host: str, port: int) -> None:
    """Dask would move a dashboard from a busy port to any other."""
    try:
        socket.create_server((host, port)).close()
    except (OSError, TypeError) as error:
        raise InputError(f"--dashboard-address {host}:{port}: cannot listen there: {error}") from None


class _InnerWorker(Worker):
    async def close(self, *arguments: Any, **options: Any) -> Any:
        """Without waiting for a stopped task that is still compiling its kernels."""
        options["executor_wait"] = False
        return await super().close(*arguments, **options)


@contextmanager
def local_cluster(specs: list[WorkerSpec], dashboard: tuple[str, int] | None = None) -> Iterator[Connection]:
    worker = {"cls": _InnerWorker, "options": worker_options(specs[0].threads)}
    inside = {"worker": worker} if works_inside(len(specs)) else {}
    served = {
        "dashboard_address": "{}:{}".format(*dashboard) if dashboard else LOOPBACK["dashboard_address"],
        "port": 0,
    }
    scheduler = {"cls": Scheduler, "options": LOOPBACK | served}
    with _ONE_AT_A_TIME, dask.config.set(CONFIGURATION), ExitStack() as stack:
        cluster = stack.enter_context(SpecCluster(inside, scheduler, silence_logs=logging.CRITICAL))
        serve_on_demand(cluster.scheduler)
        client, processes = stack.enter_context(Client(cluster, set_as_default=False)), []
        for spec in [] if inside else specs:
            processes.append(_Process(cluster.scheduler_address, spec))
            stack.callback(processes[-1].stop)
        yield Connection(client, tuple(processes))
