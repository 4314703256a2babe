"""The plots of a store's variables, for `mdflow.plot` and the report."""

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
from mdflow.results.frame_slices import check_variable, replica_ranges
from mdflow.results.report.thinning import thinned
from mdflow.results.statistics import average_with_error, frame_mean

_PLAIN_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
"""The text properties that keep matplotlib from reading a label as a formula. Labels come from users."""
_COLOURS = 10
"""The number of colours in matplotlib's default cycle."""
_MAX_LINES = 20
_MAX_TICKS = 24
_MAX_CELLS = 300


def series(variable: xr.DataArray, *, ax: Axes | None = None) -> Axes:
    """Plot a variable against time, with a line for each replica and each label of its other dimensions.

    A long series is thinned to the extremes of about 600 intervals, which keeps every spike. The x axis counts frames
    instead if the times are unknown or run backwards, or if there are more than ten replicas.

    Args:
        variable: A variable with the dimension `frame`, such as `ds.potential`. It may have up to 20 values per frame.
        ax: The matplotlib Axes to draw on. By default a new figure is made.

    Returns:
        The Axes that was drawn on.

    Raises:
        InputError: If the variable is not numeric, has no dimension `frame`, or has too many values per frame.
    """
    other_dims = [dim for dim in check_variable(variable, "frame").dims if dim != "frame"]
    if (count := variable.size // variable.sizes["frame"]) > _MAX_LINES:
        raise InputError(
            f"that would be {count:,} lines, and {_MAX_LINES} is the most; select or sum along {other_dims}"
        )
    labels = [" ".join(map(str, parts)) for parts in product(*(variable[dim].values for dim in other_dims))]
    variable = thinned(variable)
    ax = _axes(ax)
    replicas = replica_ranges(variable)
    times = variable.time.values if "time" in variable.coords else np.full(len(variable), np.nan)
    has_times = len(replicas) <= _COLOURS and all(
        (np.diff(times[frames], prepend=-np.inf) >= 0).all() for frames in replicas.values()
    )
    if len(replicas) > _COLOURS:
        replicas = {"": range(len(variable))}
    x = times if has_times else variable.frame.values
    columns = variable.values.reshape(len(variable), -1)

    legend = {}
    first_colour = len(ax.lines)
    for (column, label), (number, (replica, frames)) in product(enumerate(labels), enumerate(replicas.items())):
        y = columns[frames, column]
        line_number, name = (column, label) if count > 1 else (number, replica)
        finite = np.pad(np.isfinite(y), 1)
        isolated = finite[1:-1] & ~finite[:-2] & ~finite[2:]
        style = ("o" if isolated.any() else "") + ("-" if line_number < _COLOURS else "--")
        (legend[name],) = ax.plot(
            x[frames], y, style, color=f"C{first_colour + line_number}", lw=1, markersize=3, markevery=isolated
        )
    if len(legend) > 1:
        names = _shorten(legend)
        legend_box = ax.legend(
            legend.values(), names, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize="small"
        )
        for text in legend_box.get_texts():
            text.set(**_PLAIN_TEXT)
    if not has_times:
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    ax.ticklabel_format(axis="y", useOffset=False, scilimits=(-5, 9))
    return _set_labels(
        ax,
        variable,
        f"time ({variable.time.attrs.get('units', 'ps')})" if has_times else "frame",
        _axis_label(variable),
    )


def profile(data: xr.Dataset | xr.DataArray, *, ax: Axes | None = None) -> Axes:
    """Plot a pressure profile: the mean lateral pressure in each slab, with a band of one standard error.

    The lateral pressure is the mean of the two diagonal components that lie in the plane of the slabs. The error is
    that of `mdflow.block_average`.

    Args:
        data: A Dataset that has `pressure_profile`, or that variable alone, or one component of it to plot in place of
            the lateral pressure. With a Dataset, the slabs are placed in nm by the mean box. Otherwise they are placed
            as fractions of the cell.
        ax: The matplotlib Axes to draw on. By default a new figure is made.

    Returns:
        The Axes that was drawn on.

    Raises:
        InputError: If the data holds no profile, or has further dimensions.
    """
    variable = check_variable(_variable_of(data, "pressure_profile"), "frame", "bin")
    axis_match = re.search(r"along ([xyz])", variable.attrs.get("long_name", ""))
    axis = axis_match[1] if axis_match else "position"
    name = "pressure"
    if axis_match and {"i", "j"} <= set(variable.dims):
        a, b = (variable.sel(i=lateral, j=lateral, drop=True) for lateral in "xyz" if lateral != axis)
        variable = a.copy(deep=False, data=(a.variable + b.variable).data / 2)
        name = "lateral pressure"
    if variable.ndim > 2:
        raise InputError(f"a profile has the dimensions frame and bin, not {variable.dims}; select a component")
    x, units = variable.bin.values, "fraction of the cell"
    if axis_match and isinstance(data, xr.Dataset) and "box" in data:
        box = frame_mean(data.box).values
        face = np.cross(*np.delete(box, "xyz".index(axis), axis=0))
        x = x * abs(box["xyz".index(axis)] @ face) / np.linalg.norm(face)
        units = data.box.attrs.get("units", "nm")

    mean, error, converged, _ = average_with_error(variable)
    ax = _axes(ax)
    (line,) = ax.plot(x, mean, marker="." if len(x) <= 50 else "", linewidth=1.2)
    if error.notnull().any():
        band = ax.fill_between(x, mean - error, mean + error, color=line.get_color(), alpha=0.25, linewidth=0)
        unconverged = int((~converged).sum())
        note = f", not converged in {unconverged} of {len(x)} slabs" if unconverged else ""
        ax.legend([band], [f"standard error{note}"], frameon=False, fontsize="small")
    return _set_labels(ax, variable, f"{axis} ({units})", _axis_label(variable, name))


def interaction_map(data: xr.Dataset | xr.DataArray, *, ax: Axes | None = None) -> Axes:
    """Plot the interaction energy of each pair of groups as a heat map, averaged over frames and summed over kinds.

    The colours are logarithmic beyond 1 kJ/mol. A group's energy with itself would swamp the rest, and is drawn grey.
    With more than 300 groups, each cell stands for several pairs and shows the strongest.

    Args:
        data: A Dataset that has `interaction`, or that variable alone. To plot only some frames or kinds, select them
            first, as in `ds.interaction.sel(kind="lj")`.
        ax: The matplotlib Axes to draw on. By default a new figure is made.

    Returns:
        The Axes that was drawn on.

    Raises:
        InputError: If the data holds no interaction matrix, or has further dimensions.
    """
    variable = check_variable(_variable_of(data, "interaction"), "group_a", "group_b")
    if "kind" in variable.dims:
        variable = variable.sum("kind", skipna=False, keep_attrs=True)
    if "frame" in variable.dims:
        variable = frame_mean(variable)
    if variable.ndim > 2:
        raise InputError(f"a map has the dimensions group_a and group_b, not {variable.dims}")
    between = variable.where(variable.group_a != variable.group_b).transpose("group_a", "group_b")
    cells = _merge_rows(_merge_rows(between.values).T).T
    limit = np.fmax.reduce(abs(cells), axis=None, initial=1.0)

    ax = _axes(ax)
    rows, columns = between.shape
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
        axis.set_ticks(range(0, len(names), step), _shorten(names[::step]), rotation=angle, size="small", **_PLAIN_TEXT)
    ticks = SymmetricalLogLocator(base=10, linthresh=1.0)
    bar = ax.figure.colorbar(image, ax=ax, ticks=ticks, format="{x:g}")
    bar.set_label(_axis_label(variable, "mean energy"), **_PLAIN_TEXT)
    return _set_labels(ax, variable, "", "")


def by_atom(variable: xr.DataArray, *, ax: Axes) -> Axes:
    """Plot each atom's mean over the frames against its index. Many atoms are thinned as a long series is."""
    mean = frame_mean(variable)
    mean = thinned(mean.rename({mean.dims[0]: "frame"}))
    ax.plot(mean.frame, mean, ".", markersize=3 if len(mean) > 100 else 8)
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
    return _set_labels(ax, variable, "atom (index in the topology, from 0)", _axis_label(variable))


def _merge_rows(matrix: Reals) -> Reals:
    """Merge neighbouring rows into at most `_MAX_CELLS`, keeping the entry of largest magnitude.

    Resampling would drop or dilute a lone contact.
    """
    if len(matrix) <= _MAX_CELLS:
        return matrix
    starts = np.arange(_MAX_CELLS) * len(matrix) // _MAX_CELLS
    low, high = np.fmin.reduceat(matrix, starts), np.fmax.reduceat(matrix, starts)
    return np.where(high > -low, high, low)


def _variable_of(data: xr.Dataset | xr.DataArray, name: str) -> xr.DataArray:
    """Return the variable `name` of a Dataset, or `data` itself if that is not a Dataset."""
    if not isinstance(data, xr.Dataset):
        return data
    if name not in data:
        raise InputError(f"the Dataset has no '{name}'; it has {', '.join(map(str, data))}")
    return data[name]


def _axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    from matplotlib import pyplot  # Importing it picks a window system, which a report does not need.

    return pyplot.subplots(layout="constrained")[1]


def _shorten(labels: Iterable[object], max_length: int = 28) -> list[str]:
    """Shorten long labels by cutting out the middle, since long names tend to differ at their ends."""
    texts = (re.sub(r"[\x00-\x1f\x7f]", " ", str(label)) for label in labels)
    return [
        text if len(text) <= max_length else f"{text[: max_length // 2]}…{text[1 - max_length // 2 :]}"
        for text in texts
    ]


def _axis_label(variable: xr.DataArray, name: str = "") -> str:
    name = name or str(variable.attrs.get("long_name", variable.name or ""))
    units = variable.attrs.get("units", "1")
    return textwrap.fill(name if units == "1" else f"{name} ({units})", 34)


def _set_labels(ax: Axes, variable: xr.DataArray, x: str, y: str) -> Axes:
    """Label the axes, and title the plot with the labels that were selected from the variable, such as a term."""
    selected = _shorten(
        coord.item() for coord in variable.coords.values() if not coord.ndim and coord.dtype.kind in "OUT"
    )
    ax.set_title(", ".join(filter(None, selected)), size="medium", **_PLAIN_TEXT)
    ax.set_xlabel(x, **_PLAIN_TEXT)
    ax.set_ylabel(y, **_PLAIN_TEXT)
    return ax
