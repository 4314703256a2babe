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
from mdflow.execution.log import WarningLog, show_known_warnings
from mdflow.execution.plugin import JobPlugin
from mdflow.execution.submit import evaluate_chunks, job_name_for
from mdflow.model.arrays import Bools
from mdflow.model.errors import InputError
from mdflow.model.reporter import Reporter
from mdflow.model.warnings import JobWarning
from mdflow.pipeline.runner import WorkerJob
from mdflow.pipeline.sizes import chunk_frames_for
from mdflow.planning.job import Job, plan_job, required_files
from mdflow.planning.preview import preview
from mdflow.planning.tiles import worker_job_for
from mdflow.store.create import create_store, is_resumable, prepare_resume
from mdflow.store.lease import check_not_leased, leased
from mdflow.store.read import read_completion
from mdflow.store.schema import StoreSchema
from mdflow.store.space import check_disk_space, store_bytes


class _CheckedRun(NamedTuple):
    """A run that has been planned and has passed its checks, but has written nothing yet."""

    job: Job
    worker_job: WorkerJob
    target: ClusterTarget
    options: RunOptions
    output: Path | None
    """The store's path, which only a dry run may lack."""
    done: Bools | None
    """Whether each frame is done already. It is None unless `output` holds a store of this job to resume."""

    @property
    def where(self) -> str:
        """The hardware that the job runs on and how its frames are split, in words for the user."""
        split = self.worker_job.split
        parts = [self.target.description]
        if self.worker_job.is_split and split.tile_count > 1:
            reason = "" if self.options.tiles else ", since a whole frame's pairs would not fit in memory"
            parts.append(f"in tiles {','.join(map(str, split.tiles))}{reason}")
        if self.worker_job.is_split and split.molecule_chunks > 1:
            parts.append(f"in {split.molecule_chunks} molecule chunks")
        return ", ".join(parts)


@contextmanager
def _check_run(
    source: WorkflowSource, options: RunOptions, reporter: Reporter, *, dry_run: bool
) -> Iterator[_CheckedRun]:
    """Load the workflow, choose the cluster, plan the job, and check the output, the workers and the disk space."""
    workflow = load_workflow(source, options.set or ())
    output = workflow.output(options.output)
    with open_cluster_target(options, reporter) as target:
        if not (dry_run or output):
            raise InputError("no store to write: give -o OUT.zarr, or the key 'output' in a workflow")
        if output:
            check_not_leased(output)
        planning_device: Device = "gpu" if target.gpu_is_in_process and not dry_run else "cpu"
        job = plan_job(workflow, options.precision, planning_device)
        done = None
        if output and is_resumable(output, job.schema, overwrite=options.overwrite):
            done, _ = read_completion(output)
        missing_fraction = 1.0 if done is None else 1 - float(done.mean())
        if missing_fraction:
            target.require_files(required_files(job))
        if output and missing_fraction:
            check_disk_space(output, round(missing_fraction * store_bytes(job.schema)), replacing=done is None)
        worker_job = worker_job_for(
            job, target.device_info.device, target.device_info.memory, options.tiles, options.molecule_chunks
        )
        yield _CheckedRun(job, worker_job, target, options, output, done)


def dry_run_workflow(source: WorkflowSource, options: RunOptions, reporter: Reporter) -> StoreSchema:
    """Make a run's checks, report what it would do, and return the schema of its store. Nothing is written."""
    with _check_run(source, options, reporter, dry_run=True) as run:
        for warning in run.job.schema.warnings:
            reporter.warn(warning.message)
        for title, lines in preview(run.job, run.output, run.done, run.where):
            if lines:
                reporter.show(title, lines)
    return run.job.schema


def run_workflow(source: WorkflowSource, options: RunOptions, reporter: Reporter) -> Path:
    """Evaluate the frames that a workflow's store still lacks, creating it if necessary, and return its path."""
    with _check_run(source, options, reporter, dry_run=False) as run:
        assert run.output
        if run.done is not None and run.done.all():
            show_known_warnings(run.output, run.job.schema.warnings, reporter)
            reporter.note(f"All {len(run.done):,} frames are already done")
            return run.output
        with leased(run.output) as lease:
            run.target.require_files({lease.file: 0})
            done, chunk_frames = _create_or_resume_store(run, lease.store, reporter)
            _evaluate_missing_chunks(run, WarningLog(lease, run.job.schema.warnings, reporter), done, chunk_frames)
    return run.output


def _create_or_resume_store(run: _CheckedRun, output: Path, reporter: Reporter) -> tuple[Bools, int]:
    """Make the store ready for writing. Return whether each frame is done, and the number of frames in a chunk.

    The store is examined again, because another run may have changed it before this one took the lease.
    """
    schema, plan = run.job.schema, run.job.plan
    requested = run.options.chunk_frames
    frames = len(schema.frames)
    if not is_resumable(output, schema, overwrite=run.options.overwrite):
        cost_per_frame = plan.atoms * (1 + sum(analysis.extra_cost for analysis in plan.analyses))
        chosen = chunk_frames_for(run.worker_job.device, cost_per_frame, frames, run.target.worker_counts.threads)
        if not requested and run.worker_job.span_frames:
            chosen = min(chosen, run.worker_job.span_frames)
        create_store(output, schema, min(requested or chosen, frames))
    prepare_resume(output)
    done, chunk_frames = read_completion(output)

    reporter.note(f"{frames:,} frames of {plan.atoms:,} atoms, on {run.where}")
    if done.any():
        reporter.note(f"Resuming with {done.sum():,} frames done")
    if requested and min(requested, frames) != chunk_frames:
        reporter.note(f"Keeping the store's own chunks of {chunk_frames} frames")
    return done, chunk_frames


def _evaluate_missing_chunks(run: _CheckedRun, log: WarningLog, done: Bools, chunk_frames: int) -> None:
    """Connect to the cluster and evaluate every chunk that is not done, reporting progress and warnings."""
    target = run.target
    index = run.job.schema.frames
    lease, reporter = log.lease, log.reporter
    frames = len(index)
    done_before = int(done.sum())
    starts = range(0, frames, chunk_frames)
    missing = (range(start, min(start + chunk_frames, frames)) for start in starts if not done[start])
    files = required_files(run.job) | {lease.file: 0}
    plugin = JobPlugin(job_name_for(lease), run.worker_job, index.files, files, lease, target.worker_counts)
    if target.device_info.advice:
        log.warn(JobWarning("gpu-unusable", f"running on the CPU: {target.device_info.advice}"))
    with target.connect() as connection, translate_scheduler_errors(connection.client):
        hint = "" if target.worker_counts.remote or find_spec("bokeh") else " (its plots need mdflow[dashboard])"
        reporter.note(f"Dashboard: {connection.dashboard_link}{hint}")

        def show_progress(evaluated: int) -> None:
            connection.check_alive()
            reporter.progress(done_before + evaluated, frames)

        show_progress(0)
        while not connection.all_workers_joined():
            show_progress(0)
            time.sleep(0.05)
        outcomes = evaluate_chunks(connection.client, plugin, index.locations, missing, show_progress, reporter.warn)
        with closing(outcomes):
            for outcome in outcomes:
                log.add(outcome)
