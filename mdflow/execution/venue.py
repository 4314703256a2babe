"""Where a job runs: on the current Dask client's cluster if there is one, and else on a local one."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from distributed import Client, default_client

from mdflow.execution.cluster import Connection, local_cluster
from mdflow.execution.hardware import Choice, WorkerSpec, choose_device, local_workers
from mdflow.model.errors import InputError


@dataclass(frozen=True)
class Venue:
    choice: Choice
    threads: int
    description: str
    cluster: Client | list[WorkerSpec]

    @contextmanager
    def connect(self) -> Iterator[Connection]:
        if isinstance(self.cluster, Client):
            yield Connection(self.cluster)
        else:
            with local_cluster(self.cluster) as connection:
                yield connection


def find_venue(device: str, workers: int | None) -> Venue:
    try:
        client = default_client()
    except ValueError:
        client = None
    # As a task, so that an adaptive cluster starts a worker for it.
    choice = client.submit(choose_device, device, pure=False).result() if client else choose_device(device)
    if device == "gpu" and not choice.gpus:
        raise InputError(f"--device gpu: {choice.advice or 'no NVIDIA GPU is visible; use --device cpu'}")
    if client:
        threads = max(sum(client.nthreads().values()), 1)
        return Venue(choice, threads, f"the {choice.device.upper()}s of the current Dask cluster", client)
    specs = local_workers(choice, workers)
    threads = sum(spec.threads for spec in specs)
    gpus = ", ".join(choice.gpus[: len(specs)])
    return Venue(choice, threads, f"the GPU ({gpus})" if gpus else f"the CPU, with {threads} threads", specs)
