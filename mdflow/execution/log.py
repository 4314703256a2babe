"""The warnings of a run. Each is shown to the user once, and is kept in the store."""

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


def repeat_warnings(store: Path, planned: Sequence[JobWarning], reporter: Reporter) -> list[JobWarning]:
    """Show the warnings of planning, and the others that earlier runs have left in the store. Return the store's.

    A stored warning whose code planning has given again is left out, since the inputs that it names may have moved.
    """
    stored, codes = stored_warnings(open_group(store).attrs), {warning.code for warning in planned}
    messages = [warning.message for warning in (*planned, *(each for each in stored if each.code not in codes))]
    for message in dict.fromkeys(messages):
        reporter.warn(message)
    return stored


class WarningLog:
    """Collects what the chunks of a run report, tells the user, and records it in the store."""

    def __init__(self, lease: Lease, planned: Sequence[JobWarning], reporter: Reporter) -> None:
        self.lease, self.reporter = lease, reporter
        self._devices: list[str] = list(open_group(lease.store).attrs["devices"])
        self._seen_devices, self._memory_ran_short = set[str](), False
        self._warnings = repeat_warnings(lease.store, planned, reporter)
        codes = {warning.code for warning in self._warnings}
        for warning in planned:
            if warning.code not in codes:
                self._record(warning)

    def add(self, outcome: ChunkOutcome) -> None:
        """Take note of a finished chunk. One with warnings is marked as done only once those are in the store."""
        if outcome.device not in self._seen_devices:
            self._add_device(outcome.device)
        for warning in outcome.warnings:
            if all(known.code != warning.code for known in self._warnings):
                self.warn(warning)
        if outcome.unmarked:
            self._store_writer.mark(outcome.unmarked)
        if outcome.shrunk and not self._memory_ran_short:
            self._memory_ran_short = True
            self.reporter.note("Memory ran short, so batches are smaller for a while. The results are the same")

    def warn(self, warning: JobWarning) -> None:
        """Record and show a warning, unless the store has its very message."""
        if self._record(warning):
            self.reporter.warn(warning.message)

    def _add_device(self, device: str) -> None:
        self._seen_devices.add(device)
        if device not in self._devices:
            self._devices.append(device)
            update_attributes(self.lease, {"devices": self._devices})
        if len(self._devices) > 1:
            message = f"frames were evaluated on devices or releases that round differently: {'; '.join(self._devices)}"
            self.warn(JobWarning("mixed-devices", message))

    def _record(self, warning: JobWarning) -> bool:
        if is_new := all(known.message != warning.message for known in self._warnings):
            self._warnings.append(warning)
            update_attributes(self.lease, warning_attributes(self._warnings))
        return is_new

    @cached_property
    def _store_writer(self) -> StoreWriter:
        return StoreWriter(self.lease)
