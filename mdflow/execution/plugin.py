"""What a worker keeps of a job between its tasks."""

import threading
import time
from collections.abc import Callable
from functools import wraps
from typing import Any, NamedTuple, TypeVar

from distributed import Worker, WorkerPlugin, get_worker

from mdflow.execution.cluster.hardware import host_memory
from mdflow.execution.cluster.probe import RequiredFiles, refuse_unfit
from mdflow.model.errors import InputError, RunError
from mdflow.model.frames import InputFile
from mdflow.pipeline.runner import JobRunner, WorkerJob
from mdflow.store.lease import Lease
from mdflow.store.write import StoreWriter

T = TypeVar("T")

_CLOSED = "a worker was closed before it had finished its chunk"


class WorkerCounts(NamedTuple):
    """The workers that a job starts with."""

    threads: int
    per_host: int = 1
    per_gpu: int = 1
    remote: bool = False
    """Whether they may see other files and devices than the client."""


class JobPlugin(WorkerPlugin):
    """Takes a job to every worker once, late ones included, and keeps it loaded on the device."""

    def __init__(
        self,
        name: str,
        order: WorkerJob,
        files: tuple[InputFile, ...],
        needs: RequiredFiles,
        lease: Lease,
        worker_counts: WorkerCounts,
    ):
        self.name, self.order, self.files = name, order, files
        self._needs, self._lease, self._crowd = needs, lease, worker_counts

    def setup(self, worker: Worker) -> None:
        self._worker, self._stopped = worker, False
        self._loading, self._reporting = threading.Lock(), threading.Lock()
        self._loaded: tuple[JobRunner, StoreWriter] | None = None
        self._news: dict[int, int] = {}
        self._reported = 0.0

    def teardown(self, worker: Worker) -> None:
        self._stopped = True

    def load(self) -> tuple[JobRunner, StoreWriter]:
        """In the first task and not in `setup`, which would hold up the worker's event loop."""
        with self._loading:
            if self._loaded is None:
                if self._crowd.remote:
                    refuse_unfit(self._needs, self.order.device, self._worker)
                memory = host_memory(self._worker, self._crowd.per_host) // 2
                self._loaded = JobRunner(self.order, memory, self._crowd.per_gpu), StoreWriter(self._lease)
            return self._loaded

    def check_open(self) -> None:
        if self._stopped:
            raise RunError(_CLOSED)

    def report(self, first: int, frames: int) -> None:
        """Tell the client how far each chunk has come. Messages are rationed: they take time from feeding the GPU, and
        one client hears them all."""
        with self._reporting:
            self._news[first] = frames
            if time.monotonic() - self._reported > max(self._crowd.threads / 400, 0.25):
                self._worker.log_event(self.name, list(self._news.items()))
                self._news, self._reported = {}, time.monotonic()


def plugin_of(job: str) -> JobPlugin:
    if not isinstance(plugin := get_worker().plugins.get(job), JobPlugin):
        raise RunError(_CLOSED)
    return plugin


def return_errors(function: Callable[..., T]) -> Callable[..., T | Exception]:
    """Make a task return an `InputError` or `RunError` instead of raising it, and pass on any error among its inputs.

    The client raises the error when it fetches the chunk's result. A task that raised it would do worse in two ways:

    - The worker would log a traceback for it, and for each task that finds its job stopped. Those fail after the job's
      plugin has been removed, so a filter for the log would have to stay on the user's cluster for good.
    - Dask would pickle the exceptions that led to it, even those behind `from None`. If one cannot be pickled, the
      client gets a bare `Exception` in place of the error. The copy that is returned has only the type and the message.

    Any other exception is a bug, and is raised with its traceback.
    """

    @wraps(function)
    def task(*arguments: Any) -> T | Exception:
        if errors := [argument for argument in arguments if isinstance(argument, Exception)]:
            return errors[0]
        try:
            return function(*arguments)
        except (InputError, RunError) as error:
            return type(error)(str(error))

    return task
