"""A run from start to finish: check the job, create or resume its store, and evaluate what is missing."""

import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, get_args

from distributed import Client, default_client

from mdflow.backends.protocol import Device
from mdflow.execution.cluster import local_cluster
from mdflow.execution.hardware import choose_device, local_workers
from mdflow.execution.sizes import MOST_CHUNK_FRAMES, chunk_frames_for
from mdflow.execution.submit import evaluate_chunks
from mdflow.execution.task import Outcome
from mdflow.model.report import Reporter
from mdflow.model.sums import Precision
from mdflow.store.create import create, record, resumable, sweep
from mdflow.store.read import completion
from mdflow.workflow import keys
from mdflow.workflow.job import Job, resolve
from mdflow.workflow.load import load_workflow

_FLAGS = {
    "output": keys.PATH,
    "device": keys.one_of("auto", *get_args(Device)),
    "precision": keys.one_of(*get_args(Precision)),
    "workers": keys.integer(1, 256),
    "chunk_frames": keys.integer(1, MOST_CHUNK_FRAMES),
}


class _Venue(NamedTuple):
    """Where a job is to run."""

    device: Device
    threads: int
    description: str
    warnings: list[str]
    connect: Callable[[], AbstractContextManager[tuple[Client, Callable[[], None]]]]


def run_workflow(
    workflow: str | os.PathLike[str] | Mapping[str, Any],
    assignments: Iterable[str],
    reporter: Reporter,
    *,
    overwrite: bool,
    **flags: Any,
) -> Path:
    """Return the finished store. `flags` are those of `_FLAGS`, and None where left out."""
    flags = keys.checked({key: value for key, value in flags.items() if value is not None}, _FLAGS)
    loaded = load_workflow(workflow, assignments)
    venue = _venue(flags.get("device", "auto"), flags.get("workers"))
    job = resolve(loaded, flags.get("output"), flags.get("precision", "mixed"))
    frames, asked = len(job.contents.frames), flags.get("chunk_frames")

    if resumable(job.output, job.contents, overwrite=overwrite):
        sweep(job.output)
    else:
        chosen = asked or chunk_frames_for(venue.device, job.hamiltonian.atoms, frames, venue.threads)
        create(job.output, job.contents, min(chosen, frames))
    done, size = completion(job.output)
    missing = [range(first, min(first + size, frames)) for first in range(0, frames, size) if not done[first]]

    for warning in job.contents.warnings:
        reporter.warn(warning)
    if not missing:
        reporter.note(f"All {frames:,} frames are already done")
        return job.output
    for warning in venue.warnings:
        record(job.output, "warnings", warning)
        reporter.warn(warning)
    reporter.note(f"{frames:,} frames of {job.hamiltonian.atoms:,} atoms, on {venue.description}")
    if done.any():
        reporter.note(f"Resuming with {done.sum():,} frames done")
    if asked and min(asked, frames) != size:
        reporter.note(f"Keeping the store's own chunks of {size} frames")

    before, log = int(done.sum()), _Log(job, reporter)
    with venue.connect() as (client, check):

        def tick(evaluated: int) -> None:
            check()
            reporter.progress(before + evaluated, frames)

        tick(0)
        with closing(evaluate_chunks(client, job, venue.device, missing, venue.threads, tick)) as outcomes:
            for outcome in outcomes:
                log.add(outcome)
    return job.output


def _venue(asked: str, workers: int | None) -> _Venue:
    """The current Dask client's cluster if there is one, else a local one."""
    try:
        client = default_client()
    except ValueError:
        choice = choose_device(asked)
        specs = local_workers(choice, workers)
        threads = sum(spec.threads for spec in specs)
        where = (
            " and ".join(choice.gpus[: len(specs)]) + " (GPU)" if choice.gpus else f"the CPU, with {threads} threads"
        )
        return _Venue(choice.device, threads, where, list(filter(None, [choice.warning])), lambda: local_cluster(specs))
    client.wait_for_workers(1)
    choices = client.run(choose_device, asked).values()
    device: Device = "gpu" if all(choice.gpus for choice in choices) else "cpu"
    warnings = sorted({choice.warning for choice in choices if choice.warning})
    where = f"the {device.upper()}s of the current Dask cluster"
    return _Venue(device, sum(client.nthreads().values()), where, warnings, lambda: nullcontext((client, lambda: None)))


@dataclass
class _Log:
    """Notes in the store what the workers report, each thing once."""

    job: Job
    reporter: Reporter
    devices: frozenset[str] = frozenset()
    overflowed: bool = False

    def add(self, outcome: Outcome) -> None:
        if outcome.device not in self.devices:
            self.devices |= {outcome.device}
            if len(devices := record(self.job.output, "devices", outcome.device)) > 1:
                self._warn(f"frames were evaluated on devices that round differently: {'; '.join(devices)}")
        if outcome.overflow and not self.overflowed:
            self.overflowed = True
            self._warn(
                f"{outcome.overflow} has atoms so close together that a sum overflowed; "
                "such sums read NaN, in this frame and in any other"
            )

    def _warn(self, message: str) -> None:
        record(self.job.output, "warnings", message)
        self.reporter.warn(message)
