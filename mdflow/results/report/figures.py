"""The plots. Labels come from users, so matplotlib may read none of them as a formula."""

import math
import re
import textwrap
from collections.abc import Iterable
from itertools import product
from typing import Any

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import SymLogNorm
from matplotlib.ticker import MaxNLocator, SymmetricalLogLocator

from mdflow.model.arrays import Reals
from mdflow.model.errors import InputError
from mdflow.results.frame_slices import checked, replicas
from mdflow.results.report.thinning import thinned
from mdflow.results.statistics import blocked, frame_mean

_LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
_COLOURS = 10
"""In matplotlib's cycle."""
_MAX_LINES, _MAX_TICKS, _MAX_CELLS = 20, 24, 300


def series(variable: xr.DataArray, *, ax: Axes | None = None) -> Axes:
    """Plot a variable against time, with a line for each replica and each label of its other dimensions.

    A long series is thinned to its local extremes, which keeps every spike. Where the times are unknown or run
    backwards, or there are over ten replicas, frames are counted instead.
    """
    others = [dim for dim in checked(variable, "frame").dims if dim != "frame"]
    if (count := variable.size // variable.sizes["frame"]) > _MAX_LINES:
        raise InputError(f"that would be {count:,} lines, and {_MAX_LINES} is the most; select or sum along {others}")
    labels = [" ".join(map(str, each)) for each in product(*(variable[dim].values for dim in others))]
    variable, ax = thinned(variable), _axes(ax)
    runs = replicas(variable)
    times = variable.time.values if "time" in variable.coords else np.full(len(variable), np.nan)
    timed = len(runs) <= _COLOURS and all((np.diff(times[run], prepend=-np.inf) >= 0).all() for run in runs.values())
    if len(runs) > _COLOURS:
        runs = {"": range(len(variable))}
    x, columns = times if timed else variable.frame.values, variable.values.reshape(len(variable), -1)

    legend, first = {}, len(ax.lines)
    for (column, label), (number, (replica, run)) in product(enumerate(labels), enumerate(runs.items())):
        y, (key, name) = columns[run, column], (column, label) if count > 1 else (number, replica)
        known = np.pad(np.isfinite(y), 1)
        alone = known[1:-1] & ~known[:-2] & ~known[2:]
        style = ("o" if alone.any() else "") + ("-" if key < _COLOURS else "--")
        (legend[name],) = ax.plot(x[run], y, style, color=f"C{first + key}", lw=1, markersize=3, markevery=alone)
    if len(legend) > 1:
        names = _short(legend)
        box = ax.legend(
            legend.values(), names, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize="small"
        )
        for text in box.get_texts():
            text.set(**_LITERAL)
    if not timed:
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    ax.ticklabel_format(axis="y", useOffset=False, scilimits=(-5, 9))
    return _labelled(
        ax, variable, f"time ({variable.time.attrs.get('units', 'ps')})" if timed else "frame", _quantity(variable)
    )


def profile(data: xr.Dataset | xr.DataArray, *, ax: Axes | None = None) -> Axes:
    """Plot the mean lateral pressure in each slab, in a band of one standard error.

    Given a Dataset, the slabs are placed in nm, by the mean box. Given `pressure_profile` alone, or a component
    of it, they are placed as fractions of the cell.
    """
    variable = checked(_member(data, "pressure_profile"), "frame", "bin")
    found = re.search(r"along ([xyz])", variable.attrs.get("long_name", ""))
    axis, name = found[1] if found else "position", "pressure"
    if found and {"i", "j"} <= set(variable.dims):
        a, b = (variable.sel(i=each, j=each, drop=True) for each in "xyz" if each != axis)
        variable, name = a.copy(deep=False, data=(a.variable + b.variable).data / 2), "lateral pressure"
    if variable.ndim > 2:
        raise InputError(f"a profile has the dimensions frame and bin, not {variable.dims}; select a component")
    x, units = variable.bin.values, "fraction of the cell"
    if found and isinstance(data, xr.Dataset) and "box" in data:
        box = frame_mean(data.box).values
        face = np.cross(*np.delete(box, "xyz".index(axis), axis=0))
        x, units = x * abs(box["xyz".index(axis)] @ face) / np.linalg.norm(face), data.box.attrs.get("units", "nm")

    mean, error, converged, _ = blocked(variable)
    ax = _axes(ax)
    (line,) = ax.plot(x, mean, marker="." if len(x) <= 50 else "", linewidth=1.2)
    if error.notnull().any():
        band = ax.fill_between(x, mean - error, mean + error, color=line.get_color(), alpha=0.25, linewidth=0)
        rough = int((~converged).sum())
        note = f", not converged in {rough} of {len(x)} slabs" if rough else ""
        ax.legend([band], [f"standard error{note}"], frameon=False, fontsize="small")
    return _labelled(ax, variable, f"{axis} ({units})", _quantity(variable, name))


def interaction_map(data: xr.Dataset | xr.DataArray, *, ax: Axes | None = None) -> Axes:
    """Plot `interaction`, averaged over its frames and summed over its kinds. Select some first for only those.

    The colours are logarithmic beyond 1 kJ/mol. Entries whose row and column have one name would swamp the rest,
    and are grey. Beyond 300 groups a cell stands for several, and shows their strongest entry.
    """
    variable = checked(_member(data, "interaction"), "group_a", "group_b")
    if "kind" in variable.dims:
        variable = variable.sum("kind", skipna=False, keep_attrs=True)
    if "frame" in variable.dims:
        variable = frame_mean(variable)
    if variable.ndim > 2:
        raise InputError(f"a map has the dimensions group_a and group_b, not {variable.dims}")
    between = variable.where(variable.group_a != variable.group_b).transpose("group_a", "group_b")
    cells = _strongest(_strongest(between.values).T).T
    limit = np.fmax.reduce(abs(cells), axis=None, initial=1.0)

    ax, (rows, columns) = _axes(ax), between.shape
    image = ax.imshow(
        cells,
        cmap=colormaps["RdBu_r"].with_extremes(bad="0.8"),
        norm=SymLogNorm(1.0, vmin=-limit, vmax=limit),
        extent=(-0.5, columns - 0.5, rows - 0.5, -0.5),
        aspect="equal" if rows == columns else "auto",
        interpolation="none",
    )
    for axis, names, angle in (ax.yaxis, between.group_a.values, 0), (ax.xaxis, between.group_b.values, 90):
        step = math.ceil(len(names) / _MAX_TICKS)
        axis.set_ticks(range(0, len(names), step), _short(names[::step]), rotation=angle, size="small", **_LITERAL)
    ticks = SymmetricalLogLocator(base=10, linthresh=1.0)
    bar = ax.figure.colorbar(image, ax=ax, ticks=ticks, format="{x:g}")
    bar.set_label(_quantity(variable, "mean energy"), **_LITERAL)
    return _labelled(ax, variable, "", "")


def by_atom(variable: xr.DataArray, *, ax: Axes) -> Axes:
    """Each atom's mean. Too many atoms are thinned as frames are."""
    mean = frame_mean(variable)
    mean = thinned(mean.rename({mean.dims[0]: "frame"}))
    ax.plot(mean.frame, mean, ".", markersize=3 if len(mean) > 100 else 8)
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    return _labelled(ax, variable, "atom (index in the topology, from 0)", _quantity(variable))


def _strongest(matrix: Reals) -> Reals:
    """Merge neighbouring rows. Resampling would drop or dilute a lone contact."""
    if len(matrix) <= _MAX_CELLS:
        return matrix
    starts = np.arange(_MAX_CELLS) * len(matrix) // _MAX_CELLS
    low, high = np.fmin.reduceat(matrix, starts), np.fmax.reduceat(matrix, starts)
    return np.where(high > -low, high, low)


def _member(data: xr.Dataset | xr.DataArray, name: str) -> xr.DataArray:
    if not isinstance(data, xr.Dataset):
        return data
    if name not in data:
        raise InputError(f"the Dataset has no '{name}'; it has {', '.join(map(str, data))}")
    return data[name]


def _axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot  # It picks a window system, which a report does without.

    return pyplot.subplots(layout="constrained")[1]


def _short(labels: Iterable[object], most: int = 28) -> list[str]:
    """Cut in the middle, since names that are long tend to differ at their ends."""
    texts = (re.sub(r"[\x00-\x1f\x7f]", " ", str(label)) for label in labels)
    return [text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}" for text in texts]


def _quantity(variable: xr.DataArray, name: str = "") -> str:
    name = name or str(variable.attrs.get("long_name", variable.name or ""))
    units = variable.attrs.get("units", "1")
    return textwrap.fill(name if units == "1" else f"{name} ({units})", 34)


def _labelled(ax: Axes, variable: xr.DataArray, x: str, y: str) -> Axes:
    """The title says what has been selected."""
    selected = _short(each.item() for each in variable.coords.values() if not each.ndim and each.dtype.kind in "OUT")
    ax.set_title(", ".join(filter(None, selected)), size="medium", **_LITERAL)
    ax.set_xlabel(x, **_LITERAL)
    ax.set_ylabel(y, **_LITERAL)
    return ax
