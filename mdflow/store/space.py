"""How much room a store takes, and whether its disk has that."""

import os
import shutil
from pathlib import Path

from rich.filesize import decimal

from mdflow.model.errors import InputError, os_errors_as_input
from mdflow.store.create import arrays_in
from mdflow.store.schema import StoreSchema


def store_bytes(contents: StoreSchema) -> int:
    """With an estimate for the variables that are compressed. Coordinates are small beside them."""
    each = (
        layout.frame_bytes if v.compressed_bytes is None else v.compressed_bytes
        for v, layout in contents.layouts.items()
    )
    return len(contents.frames) * sum(each)


def check_room(path: Path, needed: int, *, replacing: bool) -> None:
    """Refuse a store that cannot be written, or cannot fit."""
    with os_errors_as_input(path, "written"):
        folder = next(place for place in (path, *path.absolute().parents) if os.path.lexists(place))
        if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
            raise InputError(
                f"{path}: cannot be written: {folder} is {'read-only' if folder.is_dir() else 'no folder'}"
            )
        free = shutil.disk_usage(folder).free
        if replacing and needed > free:
            free += sum(file.stat().st_size for array in arrays_in(path) for file in array.rglob("*") if file.is_file())
    if needed > free:
        raise InputError(
            f"{path}: needs about {decimal(needed)}, and its disk has only {decimal(free)} of free space; choose "
            "another output, or store less with [frames], [store] atoms or fewer groups"
        )
