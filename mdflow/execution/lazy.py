"""A job as a Dataset of Dask arrays. One task evaluates a few frames, and each variable picks its part of that."""

import operator
import threading
import uuid
import warnings
from typing import Any

import dask
import dask.array
import numpy as np
import xarray

from mdflow.config.options import RunOptions
from mdflow.config.workflow import WorkflowSource, load_workflow
from mdflow.execution.cluster.hardware import host_memory
from mdflow.execution.cluster.target import open_cluster_target
from mdflow.execution.tasks import Locations
from mdflow.model.arrays import Reals
from mdflow.model.frames import FrameIndex, InputFile
from mdflow.model.reporter import Reporter
from mdflow.model.warnings import WarningCode
from mdflow.pipeline.runner import JobRunner, WorkerJob
from mdflow.pipeline.sizes import lazy_frames_for
from mdflow.planning.job import plan_job, required_files
from mdflow.planning.tiles import worker_job_for
from mdflow.store.create import in_memory
from mdflow.store.read import as_dataset
from mdflow.store.schema import DONE


class _Job:
    """Loads itself on the device in whichever process it is first used."""

    def __init__(
        self, order: WorkerJob, files: tuple[InputFile, ...], dtypes: dict[str, Any], said: set[WarningCode]
    ) -> None:
        self._order, self._files, self._dtypes, self._said = order, files, dtypes, said
        self._runner: JobRunner | None = None
        self._loading = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return _Job, (self._order, self._files, self._dtypes, self._said)

    def evaluate(self, locations: Locations) -> dict[str, Any]:
        with self._loading:
            runner = self._runner = self._runner or JobRunner(self._order, host_memory() // 2)
        batches: list[dict[str, Reals]] = []
        with runner.task_slots:
            outcomes = list(runner.evaluate_chunk(FrameIndex(self._files, locations), batches.append))
        with self._loading:
            for code, message in (warning for _, found in outcomes for warning in found):
                if code not in self._said:
                    self._said.add(code)
                    warnings.warn(message, stacklevel=1)
        return {
            name: np.concatenate([values[name] for values in batches]).astype(dtype, copy=False)
            for name, dtype in self._dtypes.items()
        }


def lazy_dataset(workflow: WorkflowSource, options: RunOptions, reporter: Reporter) -> xarray.Dataset:
    loaded = load_workflow(workflow, options.set or ())
    with open_cluster_target(options, reporter) as target:
        job = plan_job(loaded, options.precision)
        target.require(required_files(job))
    contents, order = job.schema, worker_job_for(job, target.choice.device, target.choice.memory)
    for warning in contents.warnings:
        reporter.warn(warning.message)
    if target.choice.advice:
        reporter.warn(f"using the CPU: {target.choice.advice}")

    frames, token = contents.frames, uuid.uuid4().hex
    size = options.chunk_frames or lazy_frames_for(order.device, job.plan.atoms, order.result_bytes, len(frames))
    layouts = {variable.name: layout for variable, layout in contents.layouts.items() if variable != DONE}
    shared = _Job(order, frames.files, {name: layout.dtype for name, layout in layouts.items()}, set())
    blocks = dask.array.blockwise(
        _Job.evaluate,
        "f",
        *(dask.delayed(shared, name=f"load-job-{token}", traverse=False), None),
        *(dask.array.from_array(frames.locations, chunks=size, name=f"locate-frames-{token}"), "f"),
        name=f"evaluate-frames-{token}",
        meta=np.empty(0, object),
    )
    arrays = {DONE.name: dask.array.ones(len(frames), dtype=bool, chunks=size)}
    for name, (shape, dtype) in layouts.items():
        axes, meta = dict(zip("ijkl", shape[1:], strict=False)), np.empty(len(shape) * (0,), dtype)
        arrays[name] = dask.array.blockwise(
            operator.getitem, ("f", *axes), blocks, "f", name, None, new_axes=axes, name=f"{name}-{token}", meta=meta
        )

    # An empty store lends its labels and attributes, so that they cannot differ from a run's.
    empty = as_dataset(in_memory(contents))
    empty["source_file"].variable.load(scheduler="synchronous")
    return empty.copy(data=arrays).drop_encoding()
