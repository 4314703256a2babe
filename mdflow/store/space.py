"""The size of a store, and the check that its disk has room for it."""

import os
import shutil
from pathlib import Path

from rich.filesize import decimal

from mdflow.model.errors import InputError, os_errors_as_input
from mdflow.store.create import array_folders
from mdflow.store.schema import StoreSchema


def store_bytes(schema: StoreSchema) -> int:
    """Return the size of the finished store, using an estimate for compressed variables.

    Coordinates are left out, since they are small beside the variables.
    """
    frame_bytes = (
        layout.frame_bytes if variable.compressed_bytes is None else variable.compressed_bytes
        for variable, layout in schema.layouts.items()
    )
    return len(schema.frames) * sum(frame_bytes)


def check_disk_space(path: Path, needed: int, *, replacing: bool) -> None:
    """Raise `InputError` if `path` cannot be written, or if its disk has fewer than `needed` bytes free.

    With `replacing`, the arrays that are at `path` now count as free space.
    """
    with os_errors_as_input(path, "written"):
        folder = next(candidate for candidate in (path, *path.absolute().parents) if os.path.lexists(candidate))
        if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
            raise InputError(
                f"{path}: cannot be written: {folder} is {'read-only' if folder.is_dir() else 'no folder'}"
            )
        free = shutil.disk_usage(folder).free
        if replacing and needed > free:
            free += sum(
                file.stat().st_size for array in array_folders(path) for file in array.rglob("*") if file.is_file()
            )
    if needed > free:
        raise InputError(
            f"{path}: needs about {decimal(needed)}, and its disk has only {decimal(free)} of free space; choose "
            "another output, or store less with [frames], [store] atoms or fewer groups"
        )
