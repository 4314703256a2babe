"""A way to write finished stores without a cluster, whose start would take most of a test's time."""

import zarr

from mdflow.store.create import create_store


def write_store(path, job, values, chunk_frames=None):
    """Write a finished store for the job with these values, and return its path."""
    create_store(path, job.schema, chunk_frames or len(job.schema.frames))
    group = zarr.open_group(path, mode="r+")
    for name, array in (values | {"done": True}).items():
        group[name][:] = array
    return path
