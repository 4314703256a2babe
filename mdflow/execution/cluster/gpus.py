"""The choice of a GPU for each worker, which spreads the workers over the GPUs that they see.

The scheduler keeps each worker's *claim* to a GPU, because only it can decide in turn for workers that join at once.
A claim lasts as long as its worker, so later jobs on the same cluster use the same GPUs.
"""

from collections import Counter
from typing import NamedTuple

from distributed import Client, Scheduler, Worker
from distributed.protocol.pickle import dumps
from distributed.utils import sync

from mdflow.backends.cuda.driver import Gpu, find_gpus

_CLAIM = "mdflow-gpu"
"""The key under which the scheduler's record of a worker holds the UUID of its GPU."""


class Claim(NamedTuple):
    """The GPU that a worker has been given."""

    gpu: Gpu
    sharers: int
    """The number of workers that have claimed the GPU so far, this one included."""


def spread_workers(client: Client) -> int:
    """Make every present worker claim a GPU, and return the most workers that share one.

    Otherwise the first worker to load a job would take the memory of a GPU that others are about to share.
    """
    return max(filter(None, client.run(_claim_any, on_error="ignore").values()), default=1)


def claim_gpu(worker: Worker, gpus: list[Gpu], *, may_share: bool) -> Claim | None:
    """Claim one of these GPUs from a task's thread, as `_grant_claim` describes."""
    return sync(worker.loop, _claim, worker, gpus, may_share)


async def _claim_any(dask_worker: Worker) -> int | None:
    claim = await _claim(dask_worker, find_gpus(), True)
    return claim and claim.sharers


async def _claim(worker: Worker, gpus: list[Gpu], may_share: bool) -> Claim | None:
    # This is what `Client.run_on_scheduler` sends. A client inside the worker would become its process's default one.
    arguments = worker.address, [gpu.uuid for gpu in gpus], may_share
    reply = await worker.scheduler.run_function(function=dumps(_grant_claim), args=dumps(arguments))
    return Claim(gpus[reply["result"][0]], reply["result"][1]) if reply["result"] else None


def _grant_claim(address: str, uuids: list[str], may_share: bool, dask_scheduler: Scheduler) -> tuple[int, int] | None:
    """Give a worker the GPU that it has already, or else the first of those with the fewest other workers.

    Return its place in `uuids` and the number of workers that now share it, or None if there is none to choose from.
    dask-cuda shows each worker all GPUs with its own first, so this keeps dask-cuda's choice.
    """
    workers = dask_scheduler.workers
    others = Counter(worker.extra.get(_CLAIM) for worker in workers.values() if worker.address != address)
    record = workers[address].extra if address in workers else {}
    if not (choices := [uuid for uuid in uuids if may_share or not others[uuid]]):
        return None
    record[_CLAIM] = min(choices, key=lambda uuid: (uuid != record.get(_CLAIM), others[uuid]))
    return uuids.index(record[_CLAIM]), others[record[_CLAIM]] + 1
