"""A run's warnings: each goes once to the user, and into the store."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from mdflow.execution.tasks import ChunkOutcome
from mdflow.model.reporter import Reporter, is_news
from mdflow.store.lease import Lease
from mdflow.store.read import open_group
from mdflow.store.write import StoreWriter, record


def _without_file(warning: str) -> str:
    """A resumed job's inputs may have moved."""
    return warning.partition(": ")[2] or warning


def repeat_warnings(store: Path, planned: Sequence[str], reporter: Reporter) -> list[str]:
    """Say those of the planning, and those that earlier runs have left in the store. Returns the store's."""
    stored, said = open_group(store).attrs["warnings"], set(map(_without_file, planned))
    for warning in (*planned, *(warning for warning in stored if _without_file(warning) not in said)):
        reporter.warn(warning)
    return stored


class WarningLog:
    def __init__(self, lease: Lease, planned: Sequence[str], reporter: Reporter) -> None:
        self.lease, self.reporter = lease, reporter
        self._devices, self._shrunk = set[str](), False
        self._warnings = repeat_warnings(lease.store, planned, reporter)
        stored = set(map(_without_file, self._warnings))
        for warning in planned:
            if _without_file(warning) not in stored:
                self._warnings = record(lease, "warnings", warning)

    def add(self, outcome: ChunkOutcome) -> None:
        if outcome.device not in self._devices:
            self._devices.add(outcome.device)
            if len(devices := record(self.lease, "devices", outcome.device)) > 1:
                self.warn(f"frames were evaluated on devices or releases that round differently: {'; '.join(devices)}")
        for cause, frame in outcome.faults.items():
            if is_news(cause, self._warnings):
                self.warn(f"{frame} {cause}")
        if outcome.unmarked:
            self._store_writer.mark(outcome.unmarked)
        if outcome.shrunk and not self._shrunk:
            self._shrunk = True
            self.reporter.note("Memory ran short, so batches are smaller for a while. The results are the same")

    def warn(self, message: str) -> None:
        if message not in self._warnings:
            self._warnings = record(self.lease, "warnings", message)
            self.reporter.warn(message)

    @cached_property
    def _store_writer(self) -> StoreWriter:
        return StoreWriter(self.lease)
