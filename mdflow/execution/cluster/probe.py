"""Ask a running cluster's workers whether they can do a job."""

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
"""Files, each with its size on the client. A trajectory may have grown since."""

_SHARED = "every worker needs the trajectories and the store under the same paths as the client"


def _ask(client: Client, function: Callable[..., T], *arguments: object) -> dict[str, T]:
    """A worker that leaves meanwhile gives no answer."""
    return client.run(function, *arguments, on_error="ignore")


def check_installed(client: Client) -> None:
    """With functions that travel by value, since the other side may lack this module."""
    found = _ask(client, lambda: bool(find_spec("mdflow")))
    lacking = [f"worker {address}" for address, present in found.items() if not present]
    if not client.run_on_scheduler(lambda: bool(find_spec("mdflow"))):
        lacking.append(f"the scheduler {client.scheduler.address}")
    if lacking:
        raise InputError(f"{lacking[0]} cannot import mdflow; start the whole cluster from mdflow's environment")
    for address, version in _ask(client, lambda: __import__("mdflow.model.version").model.version.VERSION).items():
        if version != VERSION:
            raise InputError(f"worker {address} has mdflow {version}, and this is {VERSION}; install the same on all")


def choose_on_cluster(client: Client, device: str) -> DeviceInfo:
    """The GPU if any worker has one, with the least memory among them."""
    choices = list(_ask(client, _choose, device).values())
    # As a task, so that an adaptive cluster starts a worker for it.
    choices = choices or [client.submit(_choose, device, key="find-device").result()]
    return min(choices, key=lambda choice: (not choice.gpus, choice.memory))


def _choose(device: str, dask_worker: Worker | None = None) -> DeviceInfo:
    return choose_device(device, dask_worker or get_worker())


def check_workers(client: Client, needs: RequiredFiles, device: Device) -> None:
    """Those that join later check themselves."""
    for refusal in _ask(client, _refusal, needs, device).values():
        if refusal:
            raise InputError(refusal)


def refuse_unfit(needs: RequiredFiles, device: Device, worker: Worker) -> None:
    if refusal := _refusal(needs, device, worker):
        raise InputError(refusal)


def _refusal(needs: RequiredFiles, device: Device, dask_worker: Worker) -> str | None:
    worker = f"worker {dask_worker.address}"
    if (choice := choose_device(device)).device != device:
        cause = choice.advice or "it sees no NVIDIA GPU"
        return f"{worker} has no GPU to use: {cause}; give every worker one, or use --device cpu"
    for path, size in needs.items():
        try:
            with path.open("rb") as file:
                if file.seek(0, 2) < size:
                    return f"{path}: {worker} sees another, shorter file; {_SHARED}"
        except OSError as error:
            return f"{path}: {worker} cannot read it ({error.strerror}); {_SHARED}"
    return None
