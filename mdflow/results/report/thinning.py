"""Cut a long series down to the frames that a picture of it can show."""

import math

import numpy as np
import xarray as xr

from mdflow.results.frame_slices import frame_slices, replicas

_STRETCHES = 600
"""About one for each pixel."""


def thinned(variable: xr.DataArray) -> xr.DataArray:
    """The frames where any entry is lowest, highest or first NaN in its stretch, loaded. `frame` numbers them."""
    variable = variable.transpose("frame", ...)
    width = math.ceil(variable.sizes["frame"] / _STRETCHES)
    runs = list(replicas(variable).values())
    kept, values = [], []
    for run in runs if len(runs) < _STRETCHES else [None]:
        for frames, slab in frame_slices(variable, run):
            flat = np.pad(slab.reshape(len(slab), -1), [(0, -len(slab) % width), (0, 0)], constant_values=np.nan)
            stretches = flat.reshape(-1, width, flat.shape[1])
            missing, starts = np.isnan(stretches), np.arange(0, len(flat), width)[:, None]
            lowest = starts + np.where(missing, np.inf, stretches).argmin(axis=1)
            highest = starts + np.where(missing, -np.inf, stretches).argmax(axis=1)
            gaps = (starts + missing.argmax(axis=1))[missing.any(axis=1)]
            chosen = np.unique([0, *lowest.flat, *highest.flat, *gaps[gaps < len(slab)], len(slab) - 1])
            kept.append(frames.start + chosen)
            values.append(slab[chosen])
    places = np.concatenate(kept)
    numbers = variable["frame"].values[places] if "frame" in variable.coords else places
    return variable.isel(frame=places).copy(deep=False, data=np.concatenate(values)).assign_coords(frame=numbers)
