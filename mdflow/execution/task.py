"""What runs on a worker: read a chunk's frames, evaluate them and write them."""

import threading
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from distributed import Worker, WorkerPlugin, get_worker
from distributed.system import MEMORY_LIMIT

from mdflow.analyses.pipeline import Pipeline
from mdflow.backends.protocol import Backend, Device, open_backend
from mdflow.execution.sizes import batch_frames_for
from mdflow.model.errors import InputError, RunError
from mdflow.model.frames import FrameIndex
from mdflow.model.version import VERSION
from mdflow.store.write import ChunkWriter, open_arrays
from mdflow.workflow.job import Job

_REPORT_SECONDS = 0.25
_CLOSED = "a worker was closed before it had finished its chunk"


@dataclass(frozen=True)
class Outcome:
    """Of a chunk that is done."""

    device: str
    faults: dict[str, str]
    """For each reason why a value reads NaN, the first such frame."""


class JobPlugin(WorkerPlugin):
    """Takes a job to every worker once, late ones included, and keeps it loaded on the device."""

    def __init__(self, name: str, output: Path, job: Job, device: Device, threads: int):
        """`threads` counts those of all the workers."""
        self._threads = threads
        self.name, self._output, self._plan, self._device = name, output, job.plan, device
        self._result_bytes = sum(layout.frame_bytes for layout in job.contents.layouts.values())

    def setup(self, worker: Worker) -> None:
        self._worker, self._lock, self._stopped = worker, threading.Lock(), False
        self._loaded: tuple[Backend, Pipeline, dict[str, Any]] | None = None
        self._news: dict[int, int] = {}
        self._reported = 0.0
        # A task holds up to three frames' results however large they are. Together, tasks may fill half the memory.
        share = MEMORY_LIMIT / 2 * min(worker.state.nthreads / self._threads, 1)
        self._turns = threading.Semaphore(max(int(share / (3 * self._result_bytes)), 1))

    def teardown(self, worker: Worker) -> None:
        self._stopped = True

    def _load(self) -> tuple[Backend, Pipeline, dict[str, Any]]:
        """In the first task and not in `setup`, which would hold up the worker's event loop."""
        with self._lock:
            if self._loaded is None:
                if not self._output.is_dir():
                    raise InputError(f"{self._output}: worker {self._worker.address} does not see the store")
                backend = open_backend(self._device, self._plan.precision)
                self._loaded = backend, Pipeline(backend, self._plan), open_arrays(self._output)
            return self._loaded

    def _report(self, first: int, frames: int) -> None:
        """Tell the client how far each chunk has come. Messages are rationed: they take time from feeding the GPU."""
        with self._lock:
            self._news[first] = frames
            if time.monotonic() - self._reported > _REPORT_SECONDS:
                self._worker.log_event(self.name, list(self._news.items()))
                self._news, self._reported = {}, time.monotonic()

    def evaluate(self, first: int, chunk: FrameIndex) -> Outcome:
        backend, pipeline, arrays = self._load()
        faults, room = dict[str, str](), backend.batch_bytes // (self._plan.frame_bytes + 2 * self._result_bytes)
        light = chunk.compressed and not self._plan.hamiltonian
        size = batch_frames_for(self._device, self._plan.atoms, room, self._result_bytes, len(chunk), light=light)
        with self._turns, ChunkWriter(arrays, range(first, first + len(chunk))) as writer:
            for start in range(0, len(chunk), size):
                batch = chunk[start : start + size]
                results = pipeline(batch)
                faults = results.faults | faults
                if self._stopped:
                    raise RunError(_CLOSED)
                writer.append(results.values)
                self._report(first, start + len(batch))
        return Outcome(f"{backend.describe()}, mdflow {VERSION}", faults)


def evaluate_chunk(job: str, first: int, chunk: FrameIndex) -> Outcome | InputError | RunError:
    """Errors are returned and not raised, since Dask would log a traceback for them."""
    plugin = get_worker().plugins.get(job)
    try:
        return plugin.evaluate(first, chunk) if isinstance(plugin, JobPlugin) else RunError(_CLOSED)
    except (InputError, RunError) as error:
        return type(error)(str(error))
