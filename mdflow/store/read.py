"""The reading of a store, as a Zarr group, an xarray Dataset or a summary."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import zarr

from mdflow.model.arrays import Bools, Reals
from mdflow.model.errors import InputError, os_errors_as_input
from mdflow.store.schema import DONE, FORMAT_VERSION

if TYPE_CHECKING:
    import xarray

_SLICE_FRAMES = 1 << 16


def open_group(path: Path) -> Any:
    """Open a store as a read-only Zarr group. Raise `InputError` unless it is a whole store of this format version."""
    with os_errors_as_input(path, "read"):
        path.stat()
        try:
            group: Any = zarr.open_group(path, mode="r", zarr_format=3) if path.is_dir() else None
        except (FileNotFoundError, ValueError, TypeError):
            group = None
    if group is None or group.attrs.get("creator") != "mdflow":
        raise InputError(f"{path}: is not an mdflow store")
    if (version := group.attrs["format_version"]) != FORMAT_VERSION:
        raise InputError(
            f"{path}: has format version {version}, and this mdflow reads {FORMAT_VERSION}; upgrade mdflow"
        )
    # xarray copies the root attributes to any subset that a user saves, so they alone do not prove a whole store.
    if any(name not in group or list(group[name].shape) != shape for name, shape in group.attrs["shapes"].items()):
        raise InputError(f"{path}: is not an mdflow store but a part of one, which xarray.open_zarr opens")
    return group


def read_completion(path: Path) -> tuple[Bools, int]:
    """Return whether each frame is done, and the number of frames in a chunk."""
    return _read_done(path, open_group(path))


def _read_done(path: Path, group: Any) -> tuple[Bools, int]:
    done = group[DONE.name]
    try:
        return done[:], done.chunks[0]
    except ValueError:
        raise InputError(f"{path}: is damaged: '{DONE.name}' cannot be read; replace it with --overwrite") from None


def as_dataset(store: Any) -> "xarray.Dataset":
    """Open a Zarr store as a lazy Dataset, without checking which frames are done."""
    import xarray  # Slow to import, and `mdflow run` does without it.

    dataset = xarray.open_zarr(store)
    # xarray selects and groups only by coordinates that are in memory. `source_file` stays lazy, as it may be large.
    for name, coordinate in dataset.coords.items():
        if name not in (*dataset.indexes, "source_file"):
            coordinate.variable.load(scheduler="synchronous")
    return dataset


def open_dataset(path: Path, *, partial: bool) -> "xarray.Dataset":
    """Open a store as a lazy Dataset.

    An unfinished store raises `InputError` unless `partial` is true. Frames that are not done then read NaN, or false
    in a boolean variable.
    """
    done, _ = read_completion(path)
    dataset = as_dataset(zarr.storage.LocalStore(path, read_only=True))
    if done.all():
        return dataset
    if not partial:
        raise InputError(
            f"{path}: is unfinished, with {done.sum()} of {len(done)} frames done; "
            "run the job again to finish it, or open it with partial=True"
        )
    # Hide frames that are not done: a stopped task may have written some of its files, and a live run goes on writing.
    mask = dataset[DONE.name].copy(data=done)
    masked = {name: array.where(mask, False if array.dtype == bool else math.nan) for name, array in dataset.items()}
    return dataset.assign(masked | {DONE.name: mask})


def describe_store(path: Path) -> dict[str, Any]:
    """Return the summary of a store that `mdflow info` prints: its progress, variables, settings and warnings."""
    group = open_group(path)
    done, chunk_frames = _read_done(path, group)
    arrays = {name: group[name] for name in group.attrs["shapes"]}
    return {
        "format_version": group.attrs["format_version"],
        "frames": len(done),
        "frames_done": int(done.sum()),
        "complete": bool(done.all()),
        "chunk_frames": chunk_frames,
        "variables": {
            name: {
                "dims": array.metadata.dimension_names,
                "shape": array.shape,
                "dtype": str(array.dtype),
                **array.attrs,
                **({"stored_bytes": array.nbytes_stored()} if array.compressors else {}),
            }
            for name, array in arrays.items()
        },
        **{key: group.attrs[key] for key in ("settings", "inputs", "devices", "warnings")},
    }


def frame_means(path: Path, names: Iterable[str]) -> dict[str, Reals]:
    """Return the mean over all frames of each named variable that the store has, reading it in slices of frames."""
    group = open_group(path)
    return {
        name: sum(array[start : start + _SLICE_FRAMES].sum(axis=0) for start in range(0, array.shape[0], _SLICE_FRAMES))
        / array.shape[0]
        for name, array in ((name, group[name]) for name in names if name in group)
    }
