"""The client's record of the workers that can take a job's tasks, which are all but those whose GPUs have failed."""

import time
from collections.abc import Callable

from distributed import Client

from mdflow.execution.loader import GpuFailure
from mdflow.model.errors import RunError

_RESTART_SECONDS = 60
"""The time to wait for a new worker, if the last one with a usable GPU has died."""


class WorkerRoster:
    """The workers of a job. A worker whose GPU fails is left running, since the cluster may be the user's own."""

    def __init__(self, client: Client, warn: Callable[[str], None]) -> None:
        self._client, self._warn = client, warn
        self._dropped: set[str] = set()
        self._present: set[str] = set()
        self._failures: dict[str, GpuFailure] = {}
        self._reported = 0
        self._last_usable = time.monotonic()
        self.threads: dict[str, int] = {}
        """The number of threads of each usable worker, by its address."""
        self.recount()

    @property
    def allowed(self) -> list[str]:
        """The addresses to which new tasks must be restricted. It is empty while any worker will do."""
        return sorted(self.threads) if self._dropped else []

    def recount(self) -> None:
        """Learn which workers are there now. Raise `RunError` if only those without a GPU have been for a while."""
        present = self._client.nthreads()
        self._present = set(present)
        if (usable := {key: count for key, count in present.items() if key not in self._dropped}) or not present:
            self.threads, self._last_usable = usable or self.threads, time.monotonic()
        elif not self.threads or time.monotonic() - self._last_usable > _RESTART_SECONDS:
            raise self._no_gpu_left()

    def have_all_left(self, addresses: list[str]) -> bool:
        """Return whether tasks that were restricted to these workers can no longer run."""
        return bool(addresses) and self._present.isdisjoint(addresses)

    def record(self, failure: GpuFailure) -> None:
        """Take note of a GPU that has failed. Raise `RunError` if it was the last."""
        self._failures.setdefault(failure.gpu, failure)
        if not failure.has_moved:
            self._dropped.add(failure.worker)
            self.threads.pop(failure.worker, None)
            self.recount()

    def report_failures(self) -> None:
        """Warn of the GPUs that have failed since the last call, now that another has proved to work."""
        for failure in [*self._failures.values()][self._reported :]:
            self._warn(failure.warning)
        self._reported = len(self._failures)

    def _no_gpu_left(self) -> RunError:
        *others, last = self._failures.values()
        also = f"; it was the last GPU, after {' and '.join(failure.gpu for failure in others)}" if others else ""
        return RunError(f"{last}{also}")
