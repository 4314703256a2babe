"""Checks that a running cluster's workers have the software, device and files that a job needs."""

from collections.abc import Callable, Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import TypeAlias, TypeVar

from distributed import Client, Worker, get_worker

from mdflow.backends.protocol import Device
from mdflow.execution.cluster.hardware import DeviceInfo, choose_device
from mdflow.model.errors import InputError
from mdflow.model.version import VERSION

T = TypeVar("T")
RequiredFiles: TypeAlias = Mapping[Path, int]
"""The files that workers must be able to read, each with its least size in bytes. A trajectory may grow."""

_SHARED_FILES_HINT = "every worker needs the trajectories and the store under the same paths as the client"


def _run_on_workers(client: Client, function: Callable[..., T], *arguments: object) -> dict[str, T]:
    """Call a function on every worker, and return the results by address. Workers that fail or leave are omitted."""
    return client.run(function, *arguments, on_error="ignore")


def check_installed(client: Client) -> None:
    """Raise `InputError` unless the scheduler can import mdflow and every worker has this release of it."""
    # These lambdas are pickled by value, because the other side may not have this module.
    installed = _run_on_workers(client, lambda: bool(find_spec("mdflow")))
    lacking = [f"worker {address}" for address, present in installed.items() if not present]
    if not client.run_on_scheduler(lambda: bool(find_spec("mdflow"))):
        lacking.append(f"the scheduler {client.scheduler.address}")
    if lacking:
        raise InputError(f"{lacking[0]} cannot import mdflow; start the whole cluster from mdflow's environment")
    versions = _run_on_workers(client, lambda: __import__("mdflow.model.version").model.version.VERSION)
    for address, version in versions.items():
        if version != VERSION:
            raise InputError(f"worker {address} has mdflow {version}, and this is {VERSION}; install the same on all")


def choose_on_cluster(client: Client, device: str) -> DeviceInfo:
    """Choose a cluster's device: the GPU if any worker has one, and otherwise the CPU.

    Among the workers with that device, the one with the least memory is described, so that the job fits on all.
    """
    infos = list(_run_on_workers(client, _choose_on_worker, device).values())
    # If there is no worker yet, submit a task, which makes an adaptive cluster start one.
    infos = infos or [client.submit(_choose_on_worker, device, key="find-device").result()]
    return min(infos, key=lambda device_info: (not device_info.gpus, device_info.memory))


def _choose_on_worker(device: str, dask_worker: Worker | None = None) -> DeviceInfo:
    return choose_device(device, dask_worker or get_worker())


def check_workers(client: Client, files: RequiredFiles, device: Device) -> None:
    """Raise `InputError` if any current worker lacks the device or a file. Later ones call `check_worker`."""
    for problem in _run_on_workers(client, _worker_problem, files, device).values():
        if problem:
            raise InputError(problem)


def check_worker(files: RequiredFiles, device: Device, worker: Worker) -> None:
    """Raise `InputError` if the worker in this process lacks the device or a file."""
    if problem := _worker_problem(files, device, worker):
        raise InputError(problem)


def _worker_problem(files: RequiredFiles, device: Device, dask_worker: Worker) -> str | None:
    """Return the message that says why this worker cannot do the job, or None if it can."""
    worker = f"worker {dask_worker.address}"
    if (device_info := choose_device(device)).device != device:
        cause = device_info.advice or "it sees no NVIDIA GPU"
        return f"{worker} has no GPU to use: {cause}; give every worker one, or use --device cpu"
    for path, size in files.items():
        try:
            with path.open("rb") as file:
                if file.seek(0, 2) < size:
                    return f"{path}: {worker} sees another, shorter file; {_SHARED_FILES_HINT}"
        except OSError as error:
            return f"{path}: {worker} cannot read it ({error.strerror}); {_SHARED_FILES_HINT}"
    return None
