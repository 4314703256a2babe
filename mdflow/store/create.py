"""Lay out a new store, or take up an old one."""

import json
import math
import shutil
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from zarr.codecs import ZstdCodec
from zarr.errors import ZarrUserWarning

from mdflow.model.errors import InputError, os_errors_as_input
from mdflow.model.variable import Variable
from mdflow.store import lease
from mdflow.store.read import open_group
from mdflow.store.schema import FORMAT_VERSION, Layout, StoreSchema
from mdflow.store.warnings import warning_attributes

_ROOT, _DRAFT = "zarr.json", ".mdflow-draft"
_FILE_BYTES = 32 << 20
_COORDINATE_CHUNK = 1 << 16


def resumable(path: Path, contents: StoreSchema, *, overwrite: bool) -> bool:
    """Whether the path holds this job's store. Refuses a path that the job may not write to."""
    with os_errors_as_input(path, "written"):
        if not path.exists() or (
            path.is_dir() and all(entry.name.startswith(lease.PREFIX) for entry in path.iterdir())
        ):
            return False
        if (path / _DRAFT).exists() and not (path / _ROOT).exists():
            return False
    try:
        attributes = open_group(path).attrs
    except InputError as error:
        raise InputError(f"{error}. It is left alone; choose another output") from None
    if overwrite:
        return False
    stored = attributes["identity"]
    if differing := [key for key in {**contents.identity, **stored} if stored.get(key) != contents.identity.get(key)]:
        known = {found["digest"] for found in attributes["inputs"]}
        changed = [
            f" ({each['file']} is new or has changed)" for each in contents.inputs if each["digest"] not in known
        ]
        raise InputError(
            f"{path}: holds another job, which differs in its {' and '.join(differing)}{''.join(changed[:1])}; "
            "choose another output, or replace it with --overwrite"
        )
    return True


def prepare_resume(path: Path) -> None:
    """Make sure that the store can be written, and remove what a killed run left half written."""
    with os_errors_as_input(path, "written"):
        (path / _DRAFT).mkdir(exist_ok=True)
        shutil.rmtree(path / _DRAFT)
        inner = (leftover for array in arrays_in(path) for leftover in array.rglob("*.partial"))
        for leftover in [*path.glob("zarr.*.partial"), *inner]:
            leftover.unlink(missing_ok=True)


def create(path: Path, contents: StoreSchema, chunk_frames: int) -> None:
    """Replace the folder's arrays, and nothing else: the folder may be a mount point, or hold the user's notes.

    Until the root's metadata arrives, last of all, the draft marks the folder as one that a later run may take over.
    """
    draft = path / _DRAFT
    with os_errors_as_input(path, "written"):
        _lay_out(draft, contents, chunk_frames)
        (path / _ROOT).unlink(missing_ok=True)
        for array in arrays_in(path):
            array.rename(draft / f".old-{array.name}")
        for entry in [*arrays_in(draft), draft / _ROOT]:
            entry.rename(path / entry.name)
        shutil.rmtree(draft)


def arrays_in(folder: Path) -> list[Path]:
    nodes = folder.glob(f"[!.]*/{_ROOT}")
    return [node.parent for node in nodes if json.loads(node.read_bytes())["node_type"] == "array"]


def _lay_out(path: Path | zarr.storage.MemoryStore, contents: StoreSchema, chunk_frames: int) -> None:
    coordinates = contents.coordinates
    attributes = {
        "creator": "mdflow",
        "format_version": FORMAT_VERSION,
        "settings": contents.settings,
        "inputs": contents.inputs,
        "identity": contents.identity,
        "shapes": {variable.name: layout.shape for variable, layout in contents.layouts.items()},
        **warning_attributes(contents.warnings),
        "devices": [],
        "coordinates": " ".join(variable.name for variable in coordinates if variable.name not in variable.dims),
    }
    group = zarr.create_group(path, zarr_format=3, attributes=attributes, overwrite=True)

    def declare(variable: Variable, **layout: Any) -> Any:
        described: dict[str, Any] = {"units": variable.units, "long_name": variable.long_name}
        described |= {"comment": variable.comment} if variable.comment else {}
        return group.create_array(variable.name, dimension_names=variable.dims, attributes=described, **layout)

    for variable, values in coordinates.items():
        dtype, chunk = str if values.dtype.kind in "OUT" else values.dtype, min(len(values), _COORDINATE_CHUNK)
        # Text is slow to encode, and most frames share their file and replica. Zarr stores no chunk of fill values.
        shared = {"fill_value": values[0]} if dtype is str and variable.dims == ("frame",) else {}
        array = declare(variable, shape=values.shape, chunks=(chunk,), dtype=dtype, **shared)
        for start in range(0, len(values), chunk):
            if not shared or (values[start : start + chunk] != values[0]).any():
                array[start : start + chunk] = values[start : start + chunk]

    for variable, layout in contents.layouts.items():
        fill, chunks = False if variable.flag else np.nan, _file_shape(layout, chunk_frames)
        # Compression shrinks real forces by only a tenth, and halves the speed of writing.
        codec = None if variable.compressed_bytes is None else ZstdCodec(level=1)
        declare(variable, shape=layout.shape, chunks=chunks, dtype=layout.dtype, fill_value=fill, compressors=codec)

    with warnings.catch_warnings(action="ignore", category=ZarrUserWarning):
        zarr.consolidate_metadata(path)


def in_memory(contents: StoreSchema) -> zarr.storage.MemoryStore:
    """A store in which no frame is done."""
    _lay_out(store := zarr.storage.MemoryStore(), contents, min(len(contents.frames), _COORDINATE_CHUNK))
    return store


def _file_shape(layout: Layout, chunk_frames: int) -> tuple[int, ...]:
    """Cut a task's share of an array into files. Their frames divide the task's, so no two tasks share a file."""
    shape, frame_bytes, lone_task = layout.shape, layout.frame_bytes, chunk_frames == layout.shape[0]
    if frame_bytes > _FILE_BYTES:
        return 1, math.ceil(shape[1] / math.ceil(frame_bytes / _FILE_BYTES)), *shape[2:]
    most = min(chunk_frames, _FILE_BYTES // frame_bytes)
    return next(n for n in range(most, 0, -1) if lone_task or chunk_frames % n == 0), *shape[1:]
