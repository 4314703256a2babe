"""A job's results as a Dataset of Dask arrays.

One task evaluates a chunk of frames for all variables, and each variable's array takes its values from that result.
"""

import operator
import threading
import uuid
import warnings
from typing import Any

import dask
import dask.array
import numpy as np
import xarray
from distributed import Worker, get_worker

from mdflow.config.options import RunOptions
from mdflow.config.workflow import WorkflowSource, load_workflow
from mdflow.execution.cluster.hardware import host_memory
from mdflow.execution.cluster.target import open_cluster_target
from mdflow.execution.loader import GpuFailure, JobLoader
from mdflow.model.frames import FrameIndex, InputFile, Locations
from mdflow.model.reporter import Reporter
from mdflow.model.warnings import WarningCode
from mdflow.pipeline.runner import JobRunner, WorkerJob
from mdflow.pipeline.sizes import lazy_frames_for
from mdflow.planning.job import plan_job, required_files
from mdflow.planning.tiles import worker_job_for
from mdflow.store.create import create_in_memory
from mdflow.store.read import as_dataset
from mdflow.store.schema import DONE


class _LazyJob:
    """A job that loads itself on the device when it is first used in a process. It is pickled unloaded."""

    def __init__(
        self, worker_job: WorkerJob, files: tuple[InputFile, ...], dtypes: dict[str, Any], warned: set[WarningCode]
    ) -> None:
        self._worker_job = worker_job
        self._files = files
        self._dtypes = dtypes
        self._warned = warned
        self._loader: JobLoader | None = None
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return _LazyJob, (self._worker_job, self._files, self._dtypes, self._warned)

    def evaluate(self, locations: Locations) -> dict[str, Any]:
        """Return each variable's values for these frames. This object gives each kind of warning only once."""
        with self._lock:
            self._loader = self._loader or JobLoader(self._worker_job, host_memory() // 2, _worker(), is_lazy=True)
        while True:
            try:
                return self._evaluate(self._loader.load(), locations)
            except GpuFailure as failure:
                if not failure.has_moved:
                    raise
                warnings.warn(failure.warning, stacklevel=1)

    def _evaluate(self, runner: JobRunner, locations: Locations) -> dict[str, Any]:
        with runner.task_slots:
            batches = [results for _, results in runner.evaluate_chunk(FrameIndex(self._files, locations))]
        with self._lock:
            for code, message in (warning for batch in batches for warning in batch.warnings):
                if code not in self._warned:
                    self._warned.add(code)
                    warnings.warn(message, stacklevel=1)
        return {
            name: np.concatenate([batch.values[name] for batch in batches]).astype(dtype, copy=False)
            for name, dtype in self._dtypes.items()
        }


def _worker() -> Worker | None:
    """Return the worker that runs this task, or None if Dask runs it in a local thread."""
    try:
        return get_worker()
    except ValueError:
        return None


def lazy_dataset(source: WorkflowSource, options: RunOptions, reporter: Reporter) -> xarray.Dataset:
    """Plan a workflow's job, and return its results as Dask arrays that have not been computed yet."""
    workflow = load_workflow(source, options.set or ())
    with open_cluster_target(options, reporter) as target:
        job = plan_job(workflow, options.precision)
        target.require_files(required_files(job))
    schema = job.schema
    worker_job = worker_job_for(job, target.device_info.device, target.device_info.memory)
    for warning in schema.warnings:
        reporter.warn(warning.message)
    if target.device_info.advice:
        reporter.warn(f"using the CPU: {target.device_info.advice}")

    frames = schema.frames
    token = uuid.uuid4().hex
    chunk_frames = options.chunk_frames or lazy_frames_for(
        worker_job.device, job.plan.atoms, worker_job.result_bytes, len(frames)
    )
    layouts = {variable.name: layout for variable, layout in schema.layouts.items() if variable != DONE}
    lazy_job = _LazyJob(worker_job, frames.files, {name: layout.dtype for name, layout in layouts.items()}, set())
    blocks = dask.array.blockwise(
        _LazyJob.evaluate,
        "f",
        *(dask.delayed(lazy_job, name=f"load-job-{token}", traverse=False), None),
        *(dask.array.from_array(frames.locations, chunks=chunk_frames, name=f"locate-frames-{token}"), "f"),
        name=f"evaluate-frames-{token}",
        meta=np.empty(0, object),
    )
    arrays = {DONE.name: dask.array.ones(len(frames), dtype=bool, chunks=chunk_frames)}
    for name, (shape, dtype) in layouts.items():
        axes = dict(zip("ijkl", shape[1:], strict=False))
        meta = np.empty(len(shape) * (0,), dtype)
        arrays[name] = dask.array.blockwise(
            operator.getitem, ("f", *axes), blocks, "f", name, None, new_axes=axes, name=f"{name}-{token}", meta=meta
        )

    # The labels and attributes come from an empty store in memory, so that they cannot differ from a run's.
    empty = as_dataset(create_in_memory(schema))
    empty["source_file"].variable.load(scheduler="synchronous")
    return empty.copy(data=arrays).drop_encoding()
