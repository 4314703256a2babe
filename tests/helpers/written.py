"""A way to write finished stores without a cluster, whose start would take most of a test's time."""

import zarr

from mdflow.pipeline.pipeline import Pipeline
from mdflow.store.create import create_store
from tests.helpers.support import backend_for, job_of


def write_store(path, job, values, chunk_frames=None):
    """Write a finished store for the job with these values, and return its path."""
    create_store(path, job.schema, chunk_frames or len(job.schema.frames))
    group = zarr.open_group(path, mode="r+")
    for name, array in (values | {"done": True}).items():
        group[name][:] = array
    return path


def evaluated_store(folder, workflow):
    """Evaluate a workflow on the CPU as one batch, write its store into the folder, and return the store's path."""
    job = job_of(workflow, "mixed")
    values, _ = Pipeline(backend_for("cpu", "mixed"), job.plan).evaluate(job.schema.frames)
    folder.mkdir(exist_ok=True)
    return write_store(folder / "out.zarr", job, values)
