"""Lay out a new store, or take up an old one."""

import math
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.errors import ZarrUserWarning

from mdflow.model.errors import InputError
from mdflow.model.sums import REAL
from mdflow.model.variable import Variable
from mdflow.store.read import is_store, open_group
from mdflow.store.schema import BOX, DONE, FORMAT_VERSION, Contents

_FILE_BYTES = 32 << 20
_COORDINATE_CHUNK = 1 << 16


def resumable(path: Path, contents: Contents, *, overwrite: bool) -> bool:
    """Whether the path holds this job's store. Refuses a path that the job may not write to."""
    if not path.exists() or (path.is_dir() and not any(path.iterdir())):
        return False
    if not is_store(path):
        raise InputError(f"{path}: exists and is not an mdflow store, so it is left alone; choose another output")
    if overwrite:
        return False
    stored: Any = open_group(path).attrs.asdict()["identity"]
    if differing := [key for key in {**contents.identity, **stored} if stored.get(key) != contents.identity.get(key)]:
        raise InputError(
            f"{path}: holds another job, which differs in its {' and '.join(differing)}; "
            "choose another output, or replace it with --overwrite"
        )
    return True


def sweep(path: Path) -> None:
    """Remove the half-written files of a run that was killed."""
    for leftover in path.rglob("*.partial"):
        leftover.unlink()


def create(path: Path, contents: Contents, chunk_frames: int) -> None:
    """Build the store beside its place and move it in, so that the path never holds half of one."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".mdflow-", dir=path.parent) as scratch:
            _lay_out(Path(scratch, "new"), contents, chunk_frames)
            if path.exists():
                path.rename(Path(scratch, "old"))
            Path(scratch, "new").rename(path)
    except OSError as error:
        raise InputError(f"{path}: cannot be created: {error.strerror}") from None


def record(path: Path, attribute: str, entry: str) -> list[str]:
    """Make sure that a list among the root attributes holds an entry, and return the list."""
    group = zarr.open_group(path, mode="r+", use_consolidated=True)
    entries: Any = group.attrs[attribute]
    if entry not in entries:
        group.attrs[attribute] = entries = [*entries, entry]
    return entries


def _lay_out(path: Path, contents: Contents, chunk_frames: int) -> None:
    coordinates = contents.coordinates()
    attributes = {
        "creator": "mdflow",
        "format_version": FORMAT_VERSION,
        "settings": contents.settings,
        "inputs": contents.inputs,
        "identity": contents.identity,
        "warnings": list(contents.warnings),
        "devices": [],
        "coordinates": " ".join(variable.name for variable in coordinates if variable.name not in variable.dims),
    }
    group = zarr.create_group(path, zarr_format=3, attributes=attributes)

    def declare(variable: Variable, **layout: Any) -> Any:
        described: dict[str, Any] = {"units": variable.units, "long_name": variable.long_name}
        return group.create_array(variable.name, dimension_names=variable.dims, attributes=described, **layout)

    for variable, values in coordinates.items():
        dtype, chunk = str if values.dtype.kind in "OUT" else values.dtype, min(len(values), _COORDINATE_CHUNK)
        array = declare(variable, shape=values.shape, chunks=(chunk,), dtype=dtype)
        for start in range(0, len(values), chunk):
            array[start : start + chunk] = values[start : start + chunk]

    sizes = {variable.dims[0]: len(values) for variable, values in coordinates.items()}
    for variable in (BOX, *contents.variables):
        real = np.dtype(REAL[contents.precision] if "atom" in variable.dims else np.float64)
        shape = tuple(sizes[dim] for dim in variable.dims)
        chunks = _file_shape((chunk_frames, *shape[1:]), real.itemsize)
        # Compression shrinks real forces by a tenth, and halves the speed of writing.
        declare(variable, shape=shape, chunks=chunks, dtype=real, fill_value=np.nan, compressors=None)
    declare(DONE, shape=(sizes["frame"],), chunks=(chunk_frames,), dtype=bool, fill_value=False, compressors=None)

    with warnings.catch_warnings(action="ignore", category=ZarrUserWarning):
        zarr.consolidate_metadata(path)


def _file_shape(chunk: tuple[int, ...], itemsize: int) -> tuple[int, ...]:
    """Cut a task's share of an array into files. Their frames divide the task's, so no two tasks share a file."""
    frames, frame_bytes = chunk[0], itemsize * math.prod(chunk[1:])
    if frame_bytes > _FILE_BYTES:
        return 1, math.ceil(chunk[1] / math.ceil(frame_bytes / _FILE_BYTES)), *chunk[2:]
    return next(n for n in range(min(frames, _FILE_BYTES // frame_bytes), 0, -1) if frames % n == 0), *chunk[1:]
