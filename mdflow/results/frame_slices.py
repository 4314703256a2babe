"""The reading of an xarray variable in slices of consecutive frames, so that it may be larger than memory."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise

import numpy as np
import xarray as xr

from mdflow.model.arrays import Reals
from mdflow.model.errors import InputError, RunError

_SLICE_VALUES = 1 << 21
"""The number of values to aim for in one slice."""
_MAX_SLICE_CHUNKS = 1 << 10
"""The largest number of Dask chunks in one slice. Dask holds a task in memory for each."""


def check_variable(variable: object, *dims: str) -> xr.DataArray:
    """Return a user's argument if it is a DataArray of numbers that has all of `dims`, or raise `InputError`."""
    if not isinstance(variable, xr.DataArray):
        raise InputError(f"expected one variable of a Dataset, such as ds.potential, not a {type(variable).__name__}")
    name = f"'{variable.name}'" if variable.name else "the variable"
    if missing := [dim for dim in dims if dim not in variable.dims]:
        raise InputError(f"{name} has no dimension '{missing[0]}'; it has {variable.dims}")
    if variable.dtype.kind not in "biuf" or not variable.size:
        raise InputError(f"{name} holds no numbers")
    return variable


@contextmanager
def translate_read_errors(what: str) -> Iterator[None]:
    """Turn the errors that Zarr raises for a truncated or overwritten file into an `InputError` about `what`."""
    try:
        yield
    except (InputError, RunError):
        raise
    except (ValueError, RuntimeError, OSError) as error:
        raise InputError(f"{what} cannot be read, and may be damaged: {error}") from error


def replica_ranges(variable: xr.DataArray) -> dict[str, range]:
    """Return the range of frames of each replica, by name. Without replicas, all frames are under the name ''."""
    frames = variable.sizes["frame"]
    if "replica" not in variable.coords or variable.replica.dims != ("frame",):
        return {"": range(frames)}
    names = variable.replica.values
    edges = [0, *np.flatnonzero(names[1:] != names[:-1]) + 1, frames]
    ranges = {str(names[start]): range(start, stop) for start, stop in pairwise(edges)}
    if len(ranges) < len(edges) - 1:
        raise InputError("the frames of each replica must follow each other, as they do in a store")
    return ranges


def frame_slices(variable: xr.DataArray, frames: range | None = None) -> Iterator[tuple[range, Reals]]:
    """Yield each slice's range of frames, and its values as float64 with `frame` as the first axis.

    `frames` limits the reading to that range. The default is all frames.
    """
    values = variable.variable.transpose("frame", ...)
    frames = frames or range(len(values))
    step = max(1, _SLICE_VALUES // math.prod(values.shape[1:]))
    if values.chunks:  # A chunk that two slices share would be read twice.
        chunk = max(values.chunks[0])
        step = chunk * min(max(1, step // chunk), _MAX_SLICE_CHUNKS)
    for start, stop in pairwise(
        [frames.start, *range((frames.start // step + 1) * step, frames.stop, step), frames.stop]
    ):
        with translate_read_errors(f"'{variable.name}'"):
            loaded = values[start:stop].values
        yield range(start, stop), loaded.astype(np.float64, copy=False)
