"""Open a store, and say what it holds."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import zarr

from mdflow.model.arrays import Bools, Reals
from mdflow.model.errors import InputError
from mdflow.store.schema import DONE, FORMAT_VERSION

if TYPE_CHECKING:
    import xarray

_SLAB = 1 << 16


def is_store(path: Path) -> bool:
    try:
        return zarr.open_group(path, mode="r", zarr_format=3).attrs.get("creator") == "mdflow"
    except (OSError, ValueError, TypeError):
        return False


def open_group(path: Path) -> zarr.Group:
    if not is_store(path):
        raise InputError(f"{path}: {'is not an mdflow store' if path.exists() else 'does not exist'}")
    group = zarr.open_group(path, mode="r")
    if (version := group.attrs["format_version"]) != FORMAT_VERSION:
        raise InputError(
            f"{path}: has format version {version}, and this mdflow reads {FORMAT_VERSION}; upgrade mdflow"
        )
    return group


def completion(path: Path) -> tuple[Bools, int]:
    """Which frames are done, and how many frames make a chunk."""
    done: Any = open_group(path)[DONE.name]
    return done[:], done.chunks[0]


def open_dataset(path: Path, *, partial: bool) -> "xarray.Dataset":
    import xarray  # Slow to import, and the command line does without it.

    done, _ = completion(path)
    dataset = xarray.open_zarr(path)
    if done.all():
        return dataset
    if not partial:
        raise InputError(
            f"{path}: is unfinished, with {done.sum()} of {len(done)} frames done; "
            "run the job again to finish it, or open it with partial=True"
        )
    # A task that was stopped may have written some of its files, and a live run goes on writing.
    mask = dataset[DONE.name].copy(data=done)
    masked = {name: array.where(mask) for name, array in dataset.data_vars.items()}
    return dataset.assign(masked | {DONE.name: mask})


def describe(path: Path) -> dict[str, Any]:
    group, (done, chunk_frames) = open_group(path), completion(path)
    attributes: dict[str, Any] = group.attrs.asdict()
    arrays: dict[str, Any] = dict(group.arrays())
    coordinates = attributes["coordinates"].split()
    return {
        "format_version": attributes["format_version"],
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
            }
            for name, array in sorted(arrays.items())
            if name not in (*coordinates, *array.metadata.dimension_names)
        },
        **{key: attributes[key] for key in ("settings", "inputs", "devices", "warnings")},
    }


def means(path: Path) -> dict[str, tuple[Reals, str]]:
    """The mean over the frames, and the units, of each real variable without atoms, read a slab at a time."""
    group, found = open_group(path), {}
    for name, variable in describe(path)["variables"].items():
        if "atom" not in variable["dims"] and name != DONE.name:
            array: Any = group[name]
            slabs = (array[start : start + _SLAB].sum(axis=0) for start in range(0, array.shape[0], _SLAB))
            found[name] = np.asarray(sum(slabs) / array.shape[0]), variable["units"]
    return found
