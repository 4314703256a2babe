"""What a report says about each analysis: figures, a table of means, and caveats."""

import io
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from mdflow.model.arrays import Ints, Reals
from mdflow.results.report import figures
from mdflow.results.report.thinning import thinned
from mdflow.results.slabs import replicas, slabs
from mdflow.results.statistics import blocked, frame_mean

_MAX_FIGURES, _MAX_ROWS, _STRONGEST = 12, 200, 10
_PARTS = "xx", "yy", "zz", "xy", "xz", "yz"
_THIRD, _HALF, _WIDE = (3.25, 2.1), (4.9, 2.5), (9.9, 2.9)
"""In inches, of which the page is ten wide."""


class Row(NamedTuple):
    name: str
    mean: float
    error: float
    converged: bool
    frames: int
    units: str


@dataclass(frozen=True)
class Section:
    title: str
    figures: Sequence[str]
    """As SVG."""
    rows: Sequence[Row] = ()
    notes: Sequence[str] = ()


def sections(ds: xr.Dataset) -> Iterator[Section]:
    """For a Dataset in which some frame is done."""
    for name, describe in _SECTIONS.items():
        if name in ds and (section := describe(ds)):
            yield section


def _energy(ds: xr.Dataset) -> Section:
    terms = thinned(ds.energy).assign_attrs(long_name="energy")
    present = terms.fillna(0).any("frame").values
    drawn = _series(ds.potential) + _series(*terms.isel(term=present).transpose("term", ...))
    rows = _rows(ds.potential, ["potential"]) + _rows(ds.energy.isel(term=present))
    return Section("Energy", drawn, rows, [] if present.all() else ["Terms that are zero are left out."])


def _pressure(ds: xr.Dataset) -> Section:
    parts = _components(ds.pressure, "pressure")
    rows = _rows(parts) + _rows(ds.surface_tension, ["surface tension"])
    used = sum(int(values.sum()) for _, values in slabs(ds.has_velocities))
    notes = [f"{used:,} of {int(ds.done.sum()):,} frames took their pressure from velocities."]
    notes += _comment(ds.pressure) if used < ds.done.sum() else []
    notes.append("The surface tension is Lz (Pzz - (Pxx + Pyy) / 2), for all interfaces normal to z together.")
    tension = ds.surface_tension.assign_attrs(long_name="surface tension")
    return Section("Pressure", _series(parts.isel(part=0, drop=True), tension), rows, notes)


def _profile(ds: xr.Dataset) -> Section:
    notes = ["The mean of the two lateral components.", *_comment(ds.pressure_profile)]
    return Section("Pressure profile", [_drawn(figures.profile, ds, _WIDE)], notes=notes)


def _interactions(ds: xr.Dataset) -> Section:
    total = ds.interaction.sum("kind", skipna=False, keep_attrs=True)
    mean = frame_mean(total)
    drawn = [_drawn(figures.interaction_map, mean, (_WIDE[0], min(8, 3.5 + 0.2 * len(mean))))]
    notes = [
        "All kinds are summed, between bonded neighbours too. Blue attracts and red repels. "
        "A group's energy with itself is left out, and grey. "
        "The table has the strongest pairs, with those of 'rest' only if there are few others.",
        *_comment(ds.interaction),
    ]
    a, b = _strongest_pairs(mean)
    if not len(a):
        return Section("Interactions", drawn, notes=notes)
    names = [f"{mean.group_a.values[row]} with {mean.group_b.values[column]}" for row, column in zip(a, b, strict=True)]
    pairs = _each_frame(total, lambda values: values[:, a, b]).assign_coords(part=names)
    pairs.attrs = {"long_name": "energy", "units": total.units}
    return Section("Interactions", drawn + _series(*pairs.T[:3]), _rows(pairs), notes)


def _strongest_pairs(mean: xr.DataArray) -> tuple[Ints, ...]:
    """Rows and columns. Those of `rest`, which is mostly solvent, would crowd out all others in a large matrix."""
    wanted = (mean.group_a != mean.group_b).values & (abs(mean.values) > 0)
    if np.array_equal(mean.group_a, mean.group_b):
        wanted = np.triu(wanted)
    if (named := wanted & ((mean.group_a != "rest") & (mean.group_b != "rest")).values).sum() >= _STRONGEST:
        wanted = named
    order = np.argsort(-abs(mean.values[wanted]), kind="stable")[:_STRONGEST]
    return np.unravel_index(np.flatnonzero(wanted)[order], mean.shape)


def _coordination(ds: xr.Dataset) -> Section:
    shown = thinned(ds.coordination.isel(cv=slice(_MAX_FIGURES)))
    drawn = _series(*shown.transpose("cv", ...))
    for name in shown.cv.values:
        if f"{name}_per_atom" in ds:
            each = ds[f"{name}_per_atom"].assign_coords(cv=name).assign_attrs(long_name="mean for each atom")
            drawn.append(_drawn(figures.by_atom, each, _HALF))
    notes = ["Each number is one sum over all its pairs."]
    if (count := ds.sizes["cv"]) > _MAX_FIGURES:
        notes.append(f"Of {count:,}, the first {_MAX_FIGURES} are drawn and {min(count, _MAX_ROWS)} are listed.")
    return Section("Coordination", drawn, _rows(ds.coordination.isel(cv=slice(_MAX_ROWS))), notes)


def _virial(ds: xr.Dataset) -> Section:
    parts = _components(ds.virial, "virial")
    note = "The sum of r f, without constraints. GROMACS prints -1/2 of this plus the constraints' virial."
    return Section("Virial", _series(parts.isel(part=slice(1, 4))), _rows(parts), [note])


def _atom_energy(ds: xr.Dataset) -> Section:
    energy = ds.atom_energy.assign_attrs(long_name="mean share of the energy")
    return Section("Energy by atom", [_drawn(figures.by_atom, energy, _WIDE)])


def _forces(ds: xr.Dataset) -> Section:
    def sizes(forces: Reals) -> Reals:
        squares = (forces**2).sum(axis=2)
        return np.sqrt(np.stack([squares.mean(axis=1), squares.max(axis=1)], axis=1))

    found = _each_frame(ds.forces, sizes).assign_coords(part=["root mean square", "largest"])
    found.attrs = {"long_name": "force on an atom", "units": ds.forces.units}
    return Section("Forces", _series(*found.transpose("part", ...)), _rows(found))


def _box(ds: xr.Dataset) -> Section | None:
    def sizes(box: Reals) -> Reals:
        volume = abs((box[:, 0] * np.cross(box[:, 1], box[:, 2])).sum(axis=1))
        return np.column_stack([volume, np.linalg.norm(box, axis=2)])

    found = _each_frame(ds.box, sizes).assign_coords(part=["volume", "a", "b", "c"])
    volume = found.isel(part=0, drop=True).assign_attrs(long_name="volume", units=f"{ds.box.units}³")
    lengths = found.isel(part=slice(1, None)).assign_attrs(long_name="length", units=ds.box.units)
    if not (volume > 0).any():
        return None
    return Section("Box", _series(volume, lengths), _rows(volume, ["volume"]) + _rows(lengths))


_SECTIONS: dict[str, Callable[[xr.Dataset], Section | None]] = {
    "energy": _energy,
    "pressure": _pressure,
    "pressure_profile": _profile,
    "interaction": _interactions,
    "coordination": _coordination,
    "virial": _virial,
    "atom_energy": _atom_energy,
    "forces": _forces,
    "box": _box,
}


def _components(tensor: xr.DataArray, name: str) -> xr.DataArray:
    unit = dict(zip("xyz", np.eye(3), strict=True))
    pairs = {part: np.outer(unit[part[0]], unit[part[1]]) for part in _PARTS}
    weights = {"mean of the diagonal": np.eye(3) / 3} | pairs
    chosen = xr.DataArray(list(weights.values()), {"part": list(weights)}, ("part", "i", "j"))
    return xr.dot(tensor, chosen).rename(tensor.name).assign_attrs(long_name=name, units=tensor.units)


def _each_frame(variable: xr.DataArray, reduce: Callable[[Reals], Reals]) -> xr.DataArray:
    """A few numbers for each frame, kept in memory so that a large variable is read once."""
    values = np.concatenate([reduce(slab) for _, slab in slabs(variable)])
    return xr.DataArray(values, variable["frame"].coords, ("frame", "part"))


def _comment(variable: xr.DataArray) -> list[str]:
    text = variable.attrs.get("comment")
    return [f"{text[0].upper()}{text[1:]}."] if text else []


def _rows(variable: xr.DataArray, names: Sequence[str] = ()) -> list[Row]:
    if not variable.size:
        return []
    columns: list[Any] = [each.values.reshape(-1).tolist() for each in blocked(variable)]
    units = ["" if variable.units == "1" else variable.units] * len(columns[0])
    return [Row(*row) for row in zip(names or variable[variable.dims[1]].values, *columns, units, strict=True)]


def _series(*variables: xr.DataArray) -> list[str]:
    if not variables or variables[0].sizes["frame"] == 1:
        return []
    legend = len(replicas(variables[0])) > 1
    size = _WIDE if len(variables) == 1 else _HALF if len(variables) == 2 or legend else _THIRD
    return [_drawn(figures.series, variable, size) for variable in variables]


def _drawn(plot: Callable[..., object], data: object, size: tuple[float, float]) -> str:
    figure, text = Figure(size, layout="compressed"), io.StringIO()
    plot(data, ax=figure.add_subplot())
    figure.savefig(text, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    return text.getvalue()[text.getvalue().index("<svg") :]
