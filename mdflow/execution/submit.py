"""Keep a bounded window of chunks in flight until all are done."""

import threading
import time
import uuid
from collections.abc import Callable, Generator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from distributed import Client, Future, KilledWorker

from mdflow.backends.protocol import Device
from mdflow.execution.task import JobPlugin, Outcome, evaluate_chunk
from mdflow.model.errors import RunError
from mdflow.workflow.job import Job

_POLL_SECONDS = 0.2
_FETCH_SECONDS = _STOP_SECONDS = 5


def evaluate_chunks(
    client: Client,
    job: Job,
    output: Path,
    device: Device,
    chunks: Sequence[range],
    threads: int,
    tick: Callable[[int], None],
) -> Generator[Outcome, None, None]:
    """Yield each chunk's outcome. `tick` is called several times a second with the number of frames evaluated."""
    name, waiting = f"mdflow-{uuid.uuid4().hex[:8]}", iter(chunks)
    running: dict[Future, range] = {}
    begun: dict[int, int] = {}
    finished, ended = 0, threading.Event()

    def hear(event: tuple[float, Any]) -> None:
        begun.update((first, frames) for first, frames in event[1] if first in begun)

    client.subscribe_topic(name, hear)
    client.register_plugin(JobPlugin(name, output, job, device, threads), name=name)
    try:
        while True:
            for chunk in islice(waiting, 2 * threads - len(running)):
                begun[chunk.start], frames = 0, job.contents.frames[chunk.start : chunk.stop]
                key = f"evaluate-{name}-{chunk.start}"
                future = client.submit(evaluate_chunk, name, chunk.start, frames, key=key)
                future.add_done_callback(lambda _: ended.set())
                running[future] = chunk
            if not running:
                return
            ended.wait(_POLL_SECONDS)
            ended.clear()
            for future in [future for future in running if future.done()]:
                outcome = _outcome(future)
                if outcome is None:
                    continue
                chunk = running.pop(future)
                finished += len(chunk)
                del begun[chunk.start]
                yield outcome
            tick(finished + sum(begun.get(chunk.start, 0) for chunk in running.values()))
    finally:
        # Without their plugin, tasks write nothing more. Give those that are writing the time to finish.
        client.unregister_worker_plugin(name)
        client.unsubscribe_topic(name)
        deadline = time.monotonic() + _STOP_SECONDS
        while not all(future.done() for future in running) and client.nthreads() and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS / 4)


def _outcome(future: Future) -> Outcome | None:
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
