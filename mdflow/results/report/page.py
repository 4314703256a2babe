"""One self-contained HTML page about a store."""

import json
import math
import warnings
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import matplotlib.style
import xarray as xr

from mdflow.model.errors import InputError, error_context
from mdflow.model.version import VERSION
from mdflow.results.frame_slices import decoding, replicas
from mdflow.results.output import check_output, replacing
from mdflow.results.report.sections import Row, sections
from mdflow.store.read import open_dataset

_STYLE = {
    "svg.fonttype": "none",  # The browser draws the text, and has fonts for every script.
    "svg.hashsalt": "mdflow",  # The same store gives the same page.
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


def write_report(store: Path, output: Path) -> None:
    if output.suffix.lower() not in (".html", ".htm"):  # That keeps a slip from replacing a trajectory.
        raise InputError(f"{output}: a report's name must end in .html")
    check_output(output, store)
    with decoding(f"{store}:"):
        ds = open_dataset(store, partial=True).drop_vars("source_file")
    with error_context(store):
        page = _page(store.name, ds)
    with replacing(output) as file:
        file.write(page)


def _page(name: str, ds: xr.Dataset) -> str:
    with decoding("'done'"):
        ds.done.load()
    done = int(ds.done.sum())
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        found = list(sections(ds)) if done else []
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    template = environment.from_string(files(__package__).joinpath("report.html").read_text("utf-8"))
    return template.render(
        name=name,
        version=VERSION,
        done=done,
        frames=ds.sizes["frame"],
        times=(float(ds.time.min()), float(ds.time.max())) if ds.time.notnull().any() else None,
        time_unit=ds.time.units,
        replicas=len(replicas(ds.done)),
        unitless=any(item["file"].lower().endswith(".gsd") for item in ds.inputs),
        sections=found,
        rounded=_rounded,
        variables=[
            (key, f"{each.long_name} [{each.units}]; " + ", ".join(f"{dim} {n:,}" for dim, n in each.sizes.items()))
            for key, each in sorted(ds.items())
        ],
        settings=list(_flat(ds.settings)),
        inputs=[(item["file"], f"{item['bytes']:,} bytes") for item in ds.inputs],
        devices=ds.devices,
        warnings=ds.warnings,
    )


def _rounded(row: Row) -> tuple[str, str]:
    """The error to two digits, and the mean to the same place."""
    if not math.isfinite(row.mean):
        return "no value", ""
    if not math.isfinite(row.error):
        return f"{row.mean:,.7g}", "unknown"
    if not 1e-7 < row.error < 1e9:
        return f"{row.mean:,.7g}", f"± {row.error:.2g}"
    places = max(0, 1 - math.floor(math.log10(row.error)))
    return f"{row.mean:z,.{places}f}", f"± {row.error:,.{places}f}"


def _flat(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in table.items():
        if isinstance(value, dict) and value:
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
