"""Keep a bounded window of chunks in flight until all are done."""

import hashlib
import math
import os
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from queue import Empty, SimpleQueue
from typing import Any

from distributed import Client, Future, KilledWorker

from mdflow.execution.plugin import JobPlugin
from mdflow.execution.tasks import ChunkOutcome, Locations, chunk_tasks
from mdflow.model.errors import RunError
from mdflow.store.lease import Lease

_POLL_SECONDS = 0.2
_FETCH_SECONDS = _STOP_SECONDS = 5
_RECOUNT_SECONDS = 1


def job_name(lease: Lease) -> str:
    """Runs on the same store share all but the last part."""
    return f"mdflow-{hashlib.sha256(os.fsencode(lease.store)).hexdigest()[:16]}-{lease.token}"


def evaluate_chunks(
    client: Client,
    plugin: JobPlugin,
    locations: Locations,
    chunks: Iterable[range],
    span: int,
    tick: Callable[[int], None],
) -> Generator[ChunkOutcome, None, None]:
    """Yield each chunk's outcome. `tick` is called several times a second with the number of frames evaluated."""
    name, waiting, ended = plugin.name, iter(chunks), SimpleQueue[Future]()
    running: dict[Future, range] = {}
    begun: dict[int, int] = {}
    finished, window, counted, ticked = 0, 0, -math.inf, -math.inf

    def hear(event: tuple[float, Any]) -> None:
        begun.update((first, frames) for first, frames in event[1] if first in begun)

    with _installed(client, plugin, hear, running):
        while True:
            if time.monotonic() - counted > _RECOUNT_SECONDS:
                window, counted = _window(client, len(plugin.order.partitions)), time.monotonic()
            for chunk in islice(waiting, max(window - len(running), 0)):
                begun[chunk.start], tasks = 0, list(chunk_tasks(name, plugin.order, chunk, locations, span))
                future = client.get({task.key: task for task in tasks}, tasks[-1].key, sync=False)
                future.add_done_callback(ended.put)
                running[future] = chunk
            if not running or time.monotonic() - ticked > _POLL_SECONDS / 2:
                tick(finished + sum(begun.get(chunk.start, 0) for chunk in running.values()))
                ticked = time.monotonic()
            if not running:
                return
            try:
                future = ended.get(timeout=_POLL_SECONDS)
            except Empty:
                continue
            if (outcome := _outcome(future)) is None:
                future.add_done_callback(ended.put)
                continue
            chunk = running.pop(future)
            finished += len(chunk)
            del begun[chunk.start]
            yield outcome


def _window(client: Client, partitions: int) -> int:
    """Two tasks for each thread that the cluster has now. A split chunk has steps of only one task too."""
    threads = sum(client.nthreads().values())
    return 2 + math.ceil(2 * threads / partitions) if partitions > 1 else max(2 * threads, 2)


@contextmanager
def _installed(
    client: Client, plugin: JobPlugin, hear: Callable[[Any], None], running: Iterable[Future]
) -> Iterator[None]:
    name = plugin.name
    # A client that was killed has left its job on the workers, and on their GPUs.
    for other in client.run_on_scheduler(lambda dask_scheduler: list(dask_scheduler.worker_plugins)):
        if other.rpartition("-")[0] == name.rpartition("-")[0]:
            _remove(client, other)
    client.subscribe_topic(name, hear)
    try:
        try:
            client.register_plugin(plugin, name=name)
        except OSError:  # A worker has left meanwhile.
            client.register_plugin(plugin, name=name)
        yield
    finally:
        if client.status == "running":
            # Without their plugin, tasks write nothing more. Give those that are writing the time to finish.
            _remove(client, name)
            client.unsubscribe_topic(name)
            deadline = time.monotonic() + _STOP_SECONDS
            while not all(future.done() for future in running) and client.nthreads() and time.monotonic() < deadline:
                time.sleep(_POLL_SECONDS / 4)


def _remove(client: Client, name: str) -> None:
    """Without waiting long for a worker that has died."""
    with suppress(OSError, ValueError):
        client.sync(client.scheduler.unregister_worker_plugin, name=name, callback_timeout=_STOP_SECONDS)


def _outcome(future: Future) -> ChunkOutcome | None:
    """None if it died with its worker, and has to be computed again."""
    try:
        outcome = future.result(timeout=_FETCH_SECONDS)
    except TimeoutError:
        if future.status == "error":
            raise
        return None
    except KilledWorker:
        raise RunError("several workers have died on the same chunk, perhaps for lack of memory") from None
    if isinstance(outcome, Exception):
        raise outcome
    return outcome
