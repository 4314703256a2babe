"""The warnings of a run, which are shown to the user once each and kept in the store."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from mdflow.execution.tasks import ChunkOutcome
from mdflow.model.reporter import Reporter
from mdflow.model.warnings import JobWarning
from mdflow.store.lease import Lease
from mdflow.store.read import open_group
from mdflow.store.warnings import stored_warnings, warning_attributes
from mdflow.store.write import StoreWriter, update_attributes


def show_known_warnings(store: Path, planned: Sequence[JobWarning], reporter: Reporter) -> list[JobWarning]:
    """Show the warnings from planning and those that earlier runs left in the store, and return the stored ones.

    A stored warning is not shown if planning gave one with the same code, since the files that it names may have moved.
    """
    stored = stored_warnings(open_group(store).attrs)
    planned_codes = {warning.code for warning in planned}
    earlier = [warning for warning in stored if warning.code not in planned_codes]
    messages = [warning.message for warning in (*planned, *earlier)]
    for message in dict.fromkeys(messages):
        reporter.warn(message)
    return stored


class WarningLog:
    """A collector of the warnings and devices that a run's chunks report. It shows them and stores them."""

    def __init__(self, lease: Lease, planned: Sequence[JobWarning], reporter: Reporter) -> None:
        self.lease, self.reporter = lease, reporter
        self._stored_devices: list[str] = list(open_group(lease.store).attrs["devices"])
        self._seen_devices: set[str] = set()
        self._memory_ran_short = False
        self._warnings = show_known_warnings(lease.store, planned, reporter)
        codes = {warning.code for warning in self._warnings}
        for warning in planned:
            if warning.code not in codes:
                self._record(warning)

    def add(self, outcome: ChunkOutcome) -> None:
        """Record a finished chunk's device and warnings, and mark the chunk as done if its task has not."""
        if outcome.device not in self._seen_devices:
            self._add_device(outcome.device)
        for warning in outcome.warnings:
            if all(known.code != warning.code for known in self._warnings):
                self.warn(warning)
        if outcome.chunk_to_mark:
            self._store_writer.mark_done(outcome.chunk_to_mark)
        if outcome.ran_short_of_memory and not self._memory_ran_short:
            self._memory_ran_short = True
            self.reporter.note("Memory ran short, so batches are smaller for a while. The results are the same")

    def warn(self, warning: JobWarning) -> None:
        """Store and show a warning, unless the store already has the same message."""
        if self._record(warning):
            self.reporter.warn(warning.message)

    def _add_device(self, device: str) -> None:
        self._seen_devices.add(device)
        if device not in self._stored_devices:
            self._stored_devices.append(device)
            update_attributes(self.lease, {"devices": self._stored_devices})
        if len(self._stored_devices) > 1:
            devices = "; ".join(self._stored_devices)
            message = f"frames were evaluated on devices or releases that round differently: {devices}"
            self.warn(JobWarning("mixed-devices", message))

    def _record(self, warning: JobWarning) -> bool:
        """Store a warning if its message is new, and return whether it was."""
        if is_new := all(known.message != warning.message for known in self._warnings):
            self._warnings.append(warning)
            update_attributes(self.lease, warning_attributes(self._warnings))
        return is_new

    @cached_property
    def _store_writer(self) -> StoreWriter:
        return StoreWriter(self.lease)
