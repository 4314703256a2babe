"""A run from start to finish: check the job, create or resume its store, and evaluate what is missing."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from mdflow.backends.protocol import Device
from mdflow.config.options import RunOptions
from mdflow.config.workflow import WorkflowSource, load_workflow
from mdflow.execution.cluster.local import translate_scheduler_errors
from mdflow.execution.cluster.target import ClusterTarget, open_cluster_target
from mdflow.execution.log import WarningLog, repeat_warnings
from mdflow.execution.plugin import JobPlugin
from mdflow.execution.submit import evaluate_chunks, job_name
from mdflow.model.arrays import Bools
from mdflow.model.errors import InputError
from mdflow.model.reporter import Reporter
from mdflow.model.warnings import JobWarning
from mdflow.pipeline.runner import WorkerJob
from mdflow.pipeline.sizes import chunk_frames_for, span_frames_for
from mdflow.planning.job import Job, plan_job, required_files
from mdflow.planning.preview import preview
from mdflow.planning.tiles import worker_job_for
from mdflow.store.create import create, prepare_resume, resumable
from mdflow.store.lease import check_free, leased
from mdflow.store.read import completion
from mdflow.store.schema import StoreSchema
from mdflow.store.space import check_room, store_bytes


class _Checked(NamedTuple):
    job: Job
    order: WorkerJob
    target: ClusterTarget
    options: RunOptions
    output: Path | None
    done: Bools | None
    """None unless the output holds this job's store."""

    @property
    def where(self) -> str:
        split, parts = self.order.split, [self.target.description]
        if self.order.is_split and split.tile_count > 1:
            chosen = "" if self.options.tiles else ", since a whole frame's pairs would not fit in memory"
            parts.append(f"in tiles {','.join(map(str, split.tiles))}{chosen}")
        if self.order.is_split and split.molecule_chunks > 1:
            parts.append(f"in {split.molecule_chunks} molecule chunks")
        return ", ".join(parts)

    @property
    def span(self) -> int:
        plan = self.job.plan
        return span_frames_for(self.order.device, plan.atoms, plan.wanted, self.order.result_bytes)


@contextmanager
def _checked(
    workflow: WorkflowSource, options: RunOptions, reporter: Reporter, *, rehearsal: bool
) -> Iterator[_Checked]:
    loaded = load_workflow(workflow, options.set or ())
    output = loaded.output(options.output)
    with open_cluster_target(options, reporter) as target:
        if not (rehearsal or output):
            raise InputError("no store to write: give -o OUT.zarr, or the key 'output' in a workflow")
        if output:
            check_free(output)
        planning_device: Device = "gpu" if target.gpu_is_here and not rehearsal else "cpu"
        job, done = plan_job(loaded, options.precision, planning_device), None
        if output and resumable(output, job.schema, overwrite=options.overwrite):
            done, _ = completion(output)
        if missing := 1.0 if done is None else 1 - float(done.mean()):
            target.require(required_files(job))
        if output and missing:
            check_room(output, round(missing * store_bytes(job.schema)), replacing=done is None)
        order = worker_job_for(job, target.choice.device, target.choice.memory, options.tiles, options.molecule_chunks)
        yield _Checked(job, order, target, options, output, done)


def dry_run_workflow(workflow: WorkflowSource, options: RunOptions, reporter: Reporter) -> StoreSchema:
    """Check all that a run checks, say what it would do, and write nothing."""
    with _checked(workflow, options, reporter, rehearsal=True) as run:
        for warning in run.job.schema.warnings:
            reporter.warn(warning.message)
        for title, lines in preview(run.job, run.output, run.done, run.where):
            if lines:
                reporter.show(title, lines)
    return run.job.schema


def run_workflow(workflow: WorkflowSource, options: RunOptions, reporter: Reporter) -> Path:
    """Return the finished store."""
    with _checked(workflow, options, reporter, rehearsal=False) as run:
        assert run.output
        if run.done is not None and run.done.all():
            repeat_warnings(run.output, run.job.schema.warnings, reporter)
            reporter.note(f"All {len(run.done):,} frames are already done")
            return run.output
        with leased(run.output) as lease:
            run.target.require({lease.file: 0})
            done, size = _open_store(run, lease.store, reporter)
            _evaluate(run, WarningLog(lease, run.job.schema.warnings, reporter), done, size)
    return run.output


def _open_store(run: _Checked, output: Path, reporter: Reporter) -> tuple[Bools, int]:
    """Which frames are done, and how many make a chunk. Another run may have had the store since it was checked."""
    contents, plan, asked = run.job.schema, run.job.plan, run.options.chunk_frames
    frames = len(contents.frames)
    if not resumable(output, contents, overwrite=run.options.overwrite):
        weight = plan.atoms * (1 + sum(analysis.extra_cost for analysis in plan.analyses))
        chosen = chunk_frames_for(run.order.device, weight, frames, run.target.worker_counts.threads)
        create(output, contents, min(asked or (min(chosen, run.span) if run.order.is_split else chosen), frames))
    prepare_resume(output)
    done, size = completion(output)

    reporter.note(f"{frames:,} frames of {plan.atoms:,} atoms, on {run.where}")
    if done.any():
        reporter.note(f"Resuming with {done.sum():,} frames done")
    if asked and min(asked, frames) != size:
        reporter.note(f"Keeping the store's own chunks of {size} frames")
    return done, size


def _evaluate(run: _Checked, log: WarningLog, done: Bools, size: int) -> None:
    target, index, lease, reporter = run.target, run.job.schema.frames, log.lease, log.reporter
    frames, before = len(index), int(done.sum())
    missing = (range(first, min(first + size, frames)) for first in range(0, frames, size) if not done[first])
    plugin = JobPlugin(
        job_name(lease), run.order, index.files, required_files(run.job) | {lease.file: 0}, lease, target.worker_counts
    )
    if target.choice.advice:
        log.warn(JobWarning("gpu-unusable", f"running on the CPU: {target.choice.advice}"))
    with target.connect() as connection, translate_scheduler_errors(connection.client):
        hint = "" if target.worker_counts.remote or find_spec("bokeh") else " (its plots need mdflow[dashboard])"
        reporter.note(f"Dashboard: {connection.dashboard}{hint}")

        def tick(evaluated: int) -> None:
            connection.check()
            reporter.progress(before + evaluated, frames)

        tick(0)
        while not connection.ready():
            tick(0)
            time.sleep(0.05)
        with closing(evaluate_chunks(connection.client, plugin, index.locations, missing, run.span, tick)) as outcomes:
            for outcome in outcomes:
                log.add(outcome)
