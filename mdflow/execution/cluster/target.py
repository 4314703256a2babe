"""Where a job runs: on a cluster that is named, or on the current Dask client's, or else on a local one."""

import json
import logging
import math
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import dask
from distributed import Client, default_client
from distributed.utils import silence_logging_cmgr

from mdflow.config.options import RunOptions
from mdflow.execution.cluster.hardware import DeviceInfo, WorkerSpec, choose_device, local_workers
from mdflow.execution.cluster.local import Connection, check_address, local_cluster, translate_scheduler_errors
from mdflow.execution.cluster.probe import RequiredFiles, check_installed, check_workers, choose_on_cluster
from mdflow.execution.cluster.starting import works_inside
from mdflow.execution.plugin import WorkerCounts
from mdflow.model.errors import InputError, reading_file
from mdflow.model.paths import absolute_path
from mdflow.model.reporter import Reporter

_PATIENCE_SECONDS = 15
"""For a scheduler that a batch script has only just started."""


@dataclass(frozen=True)
class ClusterTarget:
    choice: DeviceInfo
    worker_counts: WorkerCounts
    description: str
    cluster: Client | list[WorkerSpec]
    dashboard: tuple[str, int] | None = None

    @property
    def gpu_is_here(self) -> bool:
        """Whether this process is itself going to be the GPU's one worker."""
        return self.choice.device == "gpu" and isinstance(self.cluster, list) and works_inside(len(self.cluster))

    def require(self, needs: RequiredFiles) -> None:
        if isinstance(self.cluster, Client):
            with translate_scheduler_errors(self.cluster):
                check_workers(self.cluster, needs, self.choice.device)

    @contextmanager
    def connect(self) -> Iterator[Connection]:
        if isinstance(self.cluster, Client):
            yield Connection(self.cluster)
        else:
            with local_cluster(self.cluster, self.dashboard) as connection:
                yield connection


@contextmanager
def open_cluster_target(options: RunOptions, reporter: Reporter) -> Iterator[ClusterTarget]:
    with ExitStack() as stack:
        client = _current()
        if options.names_scheduler:
            stack.enter_context(silence_logging_cmgr(logging.CRITICAL))
            client = stack.enter_context(_connect(options.scheduler, options.scheduler_file))
        target = _running(client, options, reporter) if client else _local(options)
        if options.device == "gpu" and not target.choice.gpus:
            absent = f"no NVIDIA GPU is visible{' to any worker of the cluster' if client else ''}; use --device cpu"
            raise InputError(f"--device gpu: {target.choice.advice or absent}")
        yield target


def _local(options: RunOptions) -> ClusterTarget:
    if options.dashboard_address:
        check_address(*options.dashboard_address)
    if dask.config.get("distributed.comm.require-encryption"):
        raise InputError(
            "Dask's configuration requires encryption, which the local cluster on loopback lacks; use --scheduler, "
            "or set DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION=false"
        )
    choice = choose_device(options.device)
    specs = local_workers(choice, options.workers)
    threads, gpus = sum(spec.threads for spec in specs), choice.gpus[: len(specs)]
    worker_counts = WorkerCounts(threads, len(specs), math.ceil(len(specs) / len(gpus)) if gpus else 1)
    where = f"the CPU, with {threads} threads"
    if gpus:
        where = f"{f'{len(gpus)} GPUs' if gpus[1:] else 'the GPU'} ({', '.join(dict.fromkeys(gpus))})"
    return ClusterTarget(choice, worker_counts, where, specs, options.dashboard_address)


def _running(client: Client, options: RunOptions, reporter: Reporter) -> ClusterTarget:
    for flag in ("workers", "dashboard_address"):
        if getattr(options, flag) and options.names_scheduler:
            reporter.warn(f"--{flag.replace('_', '-')} is for a local cluster, and changes nothing on a running one")
    slow = threading.Timer(_PATIENCE_SECONDS, reporter.note, ["Waiting for every worker of the cluster to answer"])
    with translate_scheduler_errors(client):
        slow.start()
        try:
            check_installed(client)
        finally:
            slow.cancel()
        if not client.nthreads():
            reporter.note(f"Waiting for a worker to join {client.scheduler.address}")
        choice = choose_on_cluster(client, options.device)
        threads = client.nthreads()
    hosts = [address.rpartition(":")[0] for address in threads]
    worker_counts = WorkerCounts(max(sum(threads.values()), 1), max(map(hosts.count, hosts), default=1), remote=True)
    return ClusterTarget(
        choice, worker_counts, f"the {choice.device.upper()}s of the Dask cluster {client.scheduler.address}", client
    )


def _current() -> Client | None:
    try:
        return default_client()
    except ValueError:
        return None


def _connect(address: str | None, file: str | None) -> Client:
    address = address or _address_in(absolute_path(file or ""))
    try:
        return Client(address, timeout=_PATIENCE_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        where = f"{file}: names the scheduler {address}, which" if file else f"--scheduler {address}:"
        raise InputError(f"{where} cannot be reached ({error})") from None


def _address_in(file: Path) -> str:
    """Dask itself would wait for the file for ever."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    with reading_file(file):
        while not (file.exists() and file.stat().st_size) and time.monotonic() < deadline:
            time.sleep(0.1)
        try:
            with file.open("rb") as stream:
                return str(json.loads(stream.read(1 << 24))["address"])
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{file}: is not a Dask scheduler file: it names no address") from None
