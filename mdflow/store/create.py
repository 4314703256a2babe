"""The creation of a new store, and the checks and clean-up before an existing one is resumed."""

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

_METADATA = "zarr.json"
"""The file in which Zarr describes a group or an array."""
_DRAFT = ".mdflow-draft"
"""The folder inside a store in which its new arrays are prepared."""
_FILE_BYTES = 32 << 20
"""The target for the largest Zarr chunk of a variable, before compression. Each Zarr chunk is one file."""
_COORDINATE_CHUNK = 1 << 16
"""The largest number of values in one Zarr chunk of a coordinate."""


def is_resumable(path: Path, schema: StoreSchema, *, overwrite: bool) -> bool:
    """Return whether `path` holds a store of this same job, which the run should continue.

    False means that a new store is to be created. Raise `InputError` if the path holds something other than an mdflow
    store, or holds another job and `overwrite` is false.
    """
    with os_errors_as_input(path, "written"):
        if not path.exists() or (
            path.is_dir() and all(entry.name.startswith(lease.PREFIX) for entry in path.iterdir())
        ):
            return False
        if (path / _DRAFT).exists() and not (path / _METADATA).exists():
            return False
    try:
        attributes = open_group(path).attrs
    except InputError as error:
        raise InputError(f"{error}. It is left alone; choose another output") from None
    if overwrite:
        return False
    stored = attributes["identity"]
    if differing := [key for key in {**schema.identity, **stored} if stored.get(key) != schema.identity.get(key)]:
        stored_digests = {entry["digest"] for entry in attributes["inputs"]}
        changed = [
            f" ({entry['file']} is new or has changed)"
            for entry in schema.inputs
            if entry["digest"] not in stored_digests
        ]
        raise InputError(
            f"{path}: holds another job, which differs in its {' and '.join(differing)}{''.join(changed[:1])}; "
            "choose another output, or replace it with --overwrite"
        )
    return True


def prepare_resume(path: Path) -> None:
    """Check that the store can be written, and remove the temporary files that a killed run left in it."""
    with os_errors_as_input(path, "written"):
        (path / _DRAFT).mkdir(exist_ok=True)
        shutil.rmtree(path / _DRAFT)
        inner = (leftover for array in array_folders(path) for leftover in array.rglob("*.partial"))
        for leftover in [*path.glob("zarr.*.partial"), *inner]:
            leftover.unlink(missing_ok=True)


def create_store(path: Path, schema: StoreSchema, chunk_frames: int) -> None:
    """Create a store with no frame done, in which one task writes each `chunk_frames` frames.

    Only the folder's Zarr arrays and metadata are replaced, since it may be a mount point or hold the user's notes. The
    root's metadata is moved into place last. If the run is killed before then, the draft folder tells a later run that
    it may start again here.
    """
    draft = path / _DRAFT
    with os_errors_as_input(path, "written"):
        _create_arrays(draft, schema, chunk_frames)
        (path / _METADATA).unlink(missing_ok=True)
        for array in array_folders(path):
            array.rename(draft / f".old-{array.name}")
        for entry in [*array_folders(draft), draft / _METADATA]:
            entry.rename(path / entry.name)
        shutil.rmtree(draft)


def array_folders(folder: Path) -> list[Path]:
    """Return the folders of the Zarr arrays that lie directly in `folder`."""
    nodes = folder.glob(f"[!.]*/{_METADATA}")
    return [node.parent for node in nodes if json.loads(node.read_bytes())["node_type"] == "array"]


def _create_arrays(path: Path | zarr.storage.MemoryStore, schema: StoreSchema, chunk_frames: int) -> None:
    """Write the root attributes and the coordinates, and declare an empty array for each variable."""
    coordinates = schema.coordinates
    attributes = {
        "creator": "mdflow",
        "format_version": FORMAT_VERSION,
        "settings": schema.settings,
        "inputs": schema.inputs,
        "identity": schema.identity,
        "shapes": {variable.name: layout.shape for variable, layout in schema.layouts.items()},
        **warning_attributes(schema.warnings),
        "devices": [],
        "coordinates": " ".join(variable.name for variable in coordinates if variable.name not in variable.dims),
    }
    group = zarr.create_group(path, zarr_format=3, attributes=attributes, overwrite=True)

    def declare(variable: Variable, **options: Any) -> Any:
        array_attributes: dict[str, Any] = {"units": variable.units, "long_name": variable.long_name}
        array_attributes |= {"comment": variable.comment} if variable.comment else {}
        return group.create_array(variable.name, dimension_names=variable.dims, attributes=array_attributes, **options)

    for variable, values in coordinates.items():
        dtype = str if values.dtype.kind in "OUT" else values.dtype
        chunk = min(len(values), _COORDINATE_CHUNK)
        # Text is slow to encode, and most frames share their file and replica. Zarr stores no chunk of fill values.
        text_fill = {"fill_value": values[0]} if dtype is str and variable.dims == ("frame",) else {}
        array = declare(variable, shape=values.shape, chunks=(chunk,), dtype=dtype, **text_fill)
        for start in range(0, len(values), chunk):
            if not text_fill or (values[start : start + chunk] != values[0]).any():
                array[start : start + chunk] = values[start : start + chunk]

    for variable, layout in schema.layouts.items():
        fill = False if variable.flag else np.nan
        chunks = _file_shape(layout, chunk_frames)
        # Compression shrinks real forces by only a tenth, and halves the speed of writing.
        codec = None if variable.compressed_bytes is None else ZstdCodec(level=1)
        declare(variable, shape=layout.shape, chunks=chunks, dtype=layout.dtype, fill_value=fill, compressors=codec)

    with warnings.catch_warnings(action="ignore", category=ZarrUserWarning):
        zarr.consolidate_metadata(path)


def create_in_memory(schema: StoreSchema) -> zarr.storage.MemoryStore:
    """Return a store in memory that has the job's attributes and coordinates, and no frame done."""
    _create_arrays(store := zarr.storage.MemoryStore(), schema, min(len(schema.frames), _COORDINATE_CHUNK))
    return store


def _file_shape(layout: Layout, chunk_frames: int) -> tuple[int, ...]:
    """Return the shape of an array's Zarr chunks, each of which is one file.

    The number of frames in a file divides a task's `chunk_frames`, so that no two tasks write to one file. A frame that
    is too large for a file is cut along the array's second dimension.
    """
    shape, frame_bytes = layout.shape, layout.frame_bytes
    single_task = chunk_frames == layout.shape[0]
    if frame_bytes > _FILE_BYTES:
        return 1, math.ceil(shape[1] / math.ceil(frame_bytes / _FILE_BYTES)), *shape[2:]
    max_frames = min(chunk_frames, _FILE_BYTES // frame_bytes)
    return next(n for n in range(max_frames, 0, -1) if single_task or chunk_frames % n == 0), *shape[1:]
