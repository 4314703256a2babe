"""The sections of the report: one that each analysis fills for itself, and one about the box."""

import io
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from mdflow.analyses import ANALYSES
from mdflow.model.arrays import Reals
from mdflow.results.frame_slices import frame_slices, replica_ranges
from mdflow.results.report import figures
from mdflow.results.report.thinning import thinned
from mdflow.results.statistics import average_with_error, frame_mean

_COMPONENTS = "xx", "yy", "zz", "xy", "xz", "yz"
_THIRD, _HALF, _WIDE = (3.25, 2.1), (4.9, 2.5), (9.9, 2.9)
"""The width and height of figures in inches. The page is ten inches wide."""


class MeanRow(NamedTuple):
    """One line of a section's table of means."""

    name: str
    mean: float
    error: float
    converged: bool
    frames: int
    units: str


@dataclass
class Section:
    """One section of the report. Its methods are described in `mdflow.analyses.base.SectionBuilder`."""

    title: str
    figures: list[str] = field(default_factory=list)
    """The figures as SVG text."""
    rows: list[MeanRow] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def add_series(self, *variables: xr.DataArray) -> None:
        if not variables or variables[0].sizes["frame"] == 1:
            return
        has_legend = len(replica_ranges(variables[0])) > 1
        size = _WIDE if len(variables) == 1 else _HALF if len(variables) == 2 or has_legend else _THIRD
        self.figures += [_as_svg(figures.series, variable, size) for variable in variables]

    def add_plot(self, kind: str, data: xr.Dataset | xr.DataArray, *, wide: bool = True) -> None:
        width, height = _WIDE if wide else _HALF
        if kind == "interaction_map":
            height = min(8, 3.5 + 0.2 * data.sizes["group_a"])
        self.figures.append(_as_svg(getattr(figures, kind), data, (width, height)))

    def add_means(self, variable: xr.DataArray, names: Sequence[str] = ()) -> None:
        if variable.size:
            columns: list[Any] = [column.values.reshape(-1).tolist() for column in average_with_error(variable)]
            units = ["" if variable.units == "1" else variable.units] * len(columns[0])
            labels = names or variable[variable.dims[1]].values
            self.rows += [MeanRow(*row) for row in zip(labels, *columns, units, strict=True)]

    def add_note(self, text: str) -> None:
        self.notes.append(text)

    def add_comment(self, variable: xr.DataArray) -> None:
        if text := variable.attrs.get("comment"):
            self.add_note(f"{text[0].upper()}{text[1:]}.")

    def components(self, tensor: xr.DataArray, name: str) -> xr.DataArray:
        axes = dict(zip("xyz", np.eye(3), strict=True))
        weights = {"mean of the diagonal": np.eye(3) / 3}
        weights |= {part: np.outer(axes[part[0]], axes[part[1]]) for part in _COMPONENTS}
        weight_array = xr.DataArray(list(weights.values()), {"part": list(weights)}, ("part", "i", "j"))
        return xr.dot(tensor, weight_array).rename(tensor.name).assign_attrs(long_name=name, units=tensor.units)

    def reduce_each_frame(self, variable: xr.DataArray, reduce: Callable[[Reals], Reals]) -> xr.DataArray:
        values = np.concatenate([reduce(loaded) for _, loaded in frame_slices(variable)])
        return xr.DataArray(values, variable["frame"].coords, ("frame", "part"))

    def frame_mean(self, variable: xr.DataArray) -> xr.DataArray:
        return frame_mean(variable)

    def thinned(self, variable: xr.DataArray) -> xr.DataArray:
        return thinned(variable)


def sections(ds: xr.Dataset) -> Iterator[Section]:
    """Yield the sections that have something to show, for a store in which at least one frame is done."""
    builders = [(analysis.title, analysis.report) for name, analysis in ANALYSES.items() if name in ds.settings]
    for title, report in (*builders, ("Box", _report_box)):
        section = Section(title)
        report(ds, section)
        if section.figures or section.rows:
            yield section


def _report_box(ds: xr.Dataset, section: Section) -> None:
    def volume_and_lengths(box: Reals) -> Reals:
        volume = abs((box[:, 0] * np.cross(box[:, 1], box[:, 2])).sum(axis=1))
        return np.column_stack([volume, np.linalg.norm(box, axis=2)])

    sizes = section.reduce_each_frame(ds.box, volume_and_lengths).assign_coords(part=["volume", "a", "b", "c"])
    volume = sizes.isel(part=0, drop=True).assign_attrs(long_name="volume", units=f"{ds.box.units}³")
    lengths = sizes.isel(part=slice(1, None)).assign_attrs(long_name="length", units=ds.box.units)
    if (volume > 0).any():
        section.add_series(volume, lengths)
        section.add_means(volume, ["volume"])
        section.add_means(lengths)


def _as_svg(plot: Callable[..., object], data: object, size: tuple[float, float]) -> str:
    figure, text = Figure(size, layout="compressed"), io.StringIO()
    plot(data, ax=figure.add_subplot())
    figure.savefig(text, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    return text.getvalue()[text.getvalue().index("<svg") :]
