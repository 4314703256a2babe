"""A run from start to finish: check the job, create or resume its store, and evaluate what is missing."""

from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, get_args

from mdflow.backends.protocol import Device
from mdflow.execution.preview import preview
from mdflow.execution.sizes import MOST_CHUNK_FRAMES, chunk_frames_for
from mdflow.execution.submit import evaluate_chunks
from mdflow.execution.task import Outcome
from mdflow.execution.venue import Venue, find_venue
from mdflow.model import kinds
from mdflow.model.arrays import Bools
from mdflow.model.errors import InputError
from mdflow.model.options import Options
from mdflow.model.report import Reporter
from mdflow.model.sums import Precision
from mdflow.store.create import create, record, resumable, take_up
from mdflow.store.read import completion
from mdflow.store.schema import Contents
from mdflow.store.space import check_room, store_bytes
from mdflow.workflow import keys
from mdflow.workflow.job import Job, resolve
from mdflow.workflow.load import Given, load_workflow

_FLAGS = {
    "output": kinds.optional(kinds.PATH),
    "device": kinds.one_of("auto", *get_args(Device)),
    "precision": kinds.one_of(*get_args(Precision)),
    "workers": kinds.optional(kinds.integer(1, 256)),
    "chunk_frames": kinds.optional(kinds.integer(1, MOST_CHUNK_FRAMES)),
    "overwrite": kinds.SWITCH,
    "set": kinds.optional(kinds.some(kinds.TEXT, least=0)),
}


class _Checked(NamedTuple):
    job: Job
    venue: Venue
    flags: dict[str, Any]
    output: Path | None
    done: Bools | None
    """None unless the output holds this job's store."""
    chunk_frames: int
    """That store's."""


def _check(workflow: Given, options: Options, *, needs_output: bool) -> _Checked:
    flags = keys.checked(vars(options), _FLAGS)
    loaded = load_workflow(workflow, flags["set"] or ())
    venue, output = find_venue(flags["device"], flags["workers"]), loaded.output(flags["output"])
    if needs_output and not output:
        raise InputError("no store to write: give -o OUT.zarr, or the key 'output' in a workflow")
    job = resolve(loaded, flags["precision"])
    done, size = None, 0
    if output and resumable(output, job.contents, overwrite=flags["overwrite"]):
        done, size = completion(output)
    if output and (missing := 1.0 if done is None else 1 - float(done.mean())):
        check_room(output, round(missing * store_bytes(job.contents)), replacing=done is None)
    return _Checked(job, venue, flags, output, done, size)


def rehearse_workflow(workflow: Given, options: Options, reporter: Reporter) -> Contents:
    """Check all that a run checks, say what it would do, and write nothing."""
    job, venue, _, output, done, _ = _check(workflow, options, needs_output=False)
    for warning in job.contents.warnings:
        reporter.warn(warning)
    for title, lines in preview(job, output, done, venue.description):
        if lines:
            reporter.show(title, lines)
    return job.contents


def run_workflow(workflow: Given, options: Options, reporter: Reporter) -> Path:
    """Return the finished store."""
    job, venue, flags, output, done, size = _check(workflow, options, needs_output=True)
    assert output
    frames, asked = len(job.contents.frames), flags["chunk_frames"]
    if done is None:
        weight = job.plan.atoms * (1 + sum(analysis.effort for analysis in job.plan.analyses))
        chosen = asked or chunk_frames_for(venue.choice.device, weight, frames, venue.threads)
        create(output, job.contents, min(chosen, frames))
        done, size = completion(output)
    missing = [range(first, min(first + size, frames)) for first in range(0, frames, size) if not done[first]]
    if missing:
        take_up(output)

    for warning in job.contents.warnings:
        reporter.warn(warning)
    if not missing:
        reporter.note(f"All {frames:,} frames are already done")
        return output
    reporter.note(f"{frames:,} frames of {job.plan.atoms:,} atoms, on {venue.description}")
    if done.any():
        reporter.note(f"Resuming with {done.sum():,} frames done")
    if asked and min(asked, frames) != size:
        reporter.note(f"Keeping the store's own chunks of {size} frames")
    _evaluate(job, output, venue, missing, reporter)
    return output


def _evaluate(job: Job, output: Path, venue: Venue, missing: list[range], reporter: Reporter) -> None:
    frames, log = len(job.contents.frames), _Log(output, reporter)
    before = frames - sum(map(len, missing))
    if venue.choice.advice:
        log.warn(f"running on the CPU: {venue.choice.advice}")
    with venue.connect() as connection:

        def tick(evaluated: int) -> None:
            connection.check()
            reporter.progress(before + evaluated, frames)

        tick(0)
        outcomes = evaluate_chunks(connection.client, job, output, venue.choice.device, missing, venue.threads, tick)
        with closing(outcomes):
            for outcome in outcomes:
                log.add(outcome)


@dataclass
class _Log:
    """Notes in the store what the workers report, each thing once."""

    output: Path
    reporter: Reporter
    devices: frozenset[str] = frozenset()
    causes: frozenset[str] = frozenset()

    def add(self, outcome: Outcome) -> None:
        if outcome.device not in self.devices:
            self.devices |= {outcome.device}
            if len(devices := record(self.output, "devices", outcome.device)) > 1:
                self.warn(f"frames were evaluated on devices or releases that round differently: {'; '.join(devices)}")
        for cause in outcome.faults.keys() - self.causes:
            self.causes |= {cause}
            self.warn(f"{outcome.faults[cause]} {cause}")

    def warn(self, message: str) -> None:
        record(self.output, "warnings", message)
        self.reporter.warn(message)
