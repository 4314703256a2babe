"""One variable of a store as a table: a row for each frame, and a column for each combination of its other labels."""

import itertools
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mdflow.model.arrays import Bools, Ints
from mdflow.model.errors import InputError
from mdflow.results.export.selection import listing, pick
from mdflow.results.export.writers import FORMATS, Table, spreadsheet_text
from mdflow.results.output import check_output, replacing
from mdflow.results.reader import StoreReader

_SLICE_VALUES, _SLICE_ROWS = 1 << 22, 1 << 14


def export(
    path: Path, variable: str, output: Path, *, select: Sequence[str] = (), partial: bool = False
) -> tuple[int, int]:
    """Returns how many rows and columns of values were written."""
    if not (form := FORMATS.get(output.suffix.lower())):
        raise InputError(f"{output}: by its extension, not a format that mdflow exports ({', '.join(FORMATS)})")
    check_output(output, path)
    store = StoreReader(path, partial=partial)
    if variable not in (known := list(dict.fromkeys([*store.group.attrs["shapes"], *store.group.array_keys()]))):
        raise InputError(f"{path}: has no variable '{variable}'; it has {listing(variable, known)}")
    array, masks = store.group[variable], pick(store, variable, select)
    if array.dtype.kind not in "bif" and not form.holds_text:
        raise InputError(f"{output}: cannot hold {variable}, which is text; export it to .csv")

    (dim, rows), *others = masks.items()
    columns = {other: np.flatnonzero(mask) for other, mask in others}
    if (width := math.prod(map(len, columns.values()))) > form.most_columns:
        sizes = " x ".join(f"{len(indices):,} {other}" for other, indices in columns.items())
        raise InputError(
            f"{output}: would have {width:,} columns ({sizes}), and the limit for {output.suffix} is "
            f"{form.most_columns:,}; pick some with --select DIM=LABEL"
        )

    keys = _keys(store, variable, dim, rows, text=form.holds_text)
    labels = [[f"[{_label(value)}]" for value in store.read(*column).tolist()] for column in columns.items()]
    table = Table(
        title=array.attrs["long_name"],
        variable=variable,
        units=_units(store, variable),
        keys=[key + _units(store, key) if key in store.group else key for key in keys],
        labels=map("".join, itertools.product(*labels)),
        rows=_rows(store, keys, variable, rows, list(columns.values())),
    )
    with replacing(output) as file:
        form.write(file, table)
    return int(rows.sum()), width


def _keys(store: StoreReader, variable: str, dim: str, rows: Bools, *, text: bool) -> list[str]:
    """The coordinates that tell the rows apart. A name that the store lacks stands for the row's index."""
    if dim != "frame":
        return [dim if dim != variable and (text or store.group[dim].dtype.kind in "if") else "index"]
    timed, replicas = variable != "time", set[str]()
    named = "replicas" in store.group.attrs["settings"] and variable != "replica"
    for indices in _slabs(rows, _SLICE_ROWS):
        timed = timed and bool(np.isfinite(store.read("time", indices)).all())
        replicas.update(store.read("replica", indices).tolist() if named and not text else ())
    # On one time axis, replicas would be drawn over each other as one line.
    return ["time" if timed and len(replicas) < 2 else "frame", *(["replica"] if named and text else [])]


def _rows(store: StoreReader, keys: list[str], variable: str, rows: Bools, columns: list[Ints]) -> Iterator[list[Any]]:
    for indices in _slabs(rows, min(_SLICE_ROWS, _SLICE_VALUES // math.prod(map(len, columns)))):
        leading = [_cells(store.read(key, indices) if key in store.group else indices) for key in keys]
        values = store.read(variable, indices, *columns).reshape(len(indices), -1)
        for *cells, row in zip(*leading, values, strict=True):
            yield cells + _cells(row)


def _slabs(rows: Bools, size: int) -> Iterator[Ints]:
    for start in range(0, len(rows), size):
        if len(indices := start + np.flatnonzero(rows[start : start + size])):
            yield indices


def _cells(values: NDArray[Any]) -> list[Any]:
    if values.dtype.kind in "if":
        return values.tolist()
    return list(map(int if values.dtype == bool else spreadsheet_text, values.tolist()))


def _label(value: object) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def _units(store: StoreReader, name: str) -> str:
    return "" if (units := store.group[name].attrs["units"]) == "1" else f" ({units})"
