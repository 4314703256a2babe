"""Read a variable a slab of frames at a time, so that it may be larger than memory."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise

import numpy as np
import xarray as xr

from mdflow.model.arrays import Reals
from mdflow.model.errors import InputError, RunError

_SLICE_VALUES = 1 << 21
_SLICE_CHUNKS = 1 << 10
"""Dask holds a task for each."""


def checked(variable: object, *dims: str) -> xr.DataArray:
    """A user's argument, which must be numbers along these dimensions."""
    if not isinstance(variable, xr.DataArray):
        raise InputError(f"expected one variable of a Dataset, such as ds.potential, not a {type(variable).__name__}")
    name = f"'{variable.name}'" if variable.name else "the variable"
    if missing := [dim for dim in dims if dim not in variable.dims]:
        raise InputError(f"{name} has no dimension '{missing[0]}'; it has {variable.dims}")
    if variable.dtype.kind not in "biuf" or not variable.size:
        raise InputError(f"{name} holds no numbers")
    return variable


@contextmanager
def decoding(what: str) -> Iterator[None]:
    """Zarr's codecs raise these for a file that is cut short or overwritten."""
    try:
        yield
    except (InputError, RunError):
        raise
    except (ValueError, RuntimeError, OSError) as error:
        raise InputError(f"{what} cannot be read, and may be damaged: {error}") from error


def replicas(variable: xr.DataArray) -> dict[str, range]:
    """Each replica's frames. Without replicas, all frames have the name ''."""
    frames = variable.sizes["frame"]
    if "replica" not in variable.coords or variable.replica.dims != ("frame",):
        return {"": range(frames)}
    names = variable.replica.values
    edges = [0, *np.flatnonzero(names[1:] != names[:-1]) + 1, frames]
    found = {str(names[start]): range(start, stop) for start, stop in pairwise(edges)}
    if len(found) < len(edges) - 1:
        raise InputError("the frames of each replica must follow each other, as they do in a store")
    return found


def frame_slices(variable: xr.DataArray, frames: range | None = None) -> Iterator[tuple[range, Reals]]:
    """Successive frames, and their values with `frame` as the first axis."""
    values = variable.variable.transpose("frame", ...)
    frames = frames or range(len(values))
    step = max(1, _SLICE_VALUES // math.prod(values.shape[1:]))
    if values.chunks:  # A slab that cuts a chunk would read it twice.
        chunk = max(values.chunks[0])
        step = chunk * min(max(1, step // chunk), _SLICE_CHUNKS)
    for start, stop in pairwise(
        [frames.start, *range((frames.start // step + 1) * step, frames.stop, step), frames.stop]
    ):
        with decoding(f"'{variable.name}'"):
            slab = values[start:stop].values
        yield range(start, stop), slab.astype(np.float64, copy=False)
