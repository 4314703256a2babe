"""The reading of parts of a store's arrays into NumPy, without the slow imports of Dask and xarray."""

from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from mdflow.model.errors import InputError, os_errors_as_input
from mdflow.store.read import open_group
from mdflow.store.schema import DONE


class StoreReader:
    """An open store, with `done` saying which of its frames have been evaluated.

    A store with no frame done is refused, and so is any unfinished store unless `partial` is true. Frames that are not
    done may hold anything, so the caller must leave them out.
    """

    def __init__(self, path: Path, *, partial: bool) -> None:
        self.path = path
        self.group = open_group(path)
        self.done = self.read(DONE.name)
        if not self.done.any() or not (partial or self.done.all()):
            raise InputError(
                f"{path}: is unfinished, with {self.done.sum():,} of {len(self.done):,} frames done; run the job again "
                f"to finish it{', or take those frames with --partial' if self.done.any() else ''}"
            )

    def read(self, name: str, *indices: Any) -> NDArray[Any]:
        """Return part of an array, or all of it without `indices`. Each index selects along its own dimension."""
        with os_errors_as_input(self.path, "read"):
            try:
                return self.group[name].oindex[indices]
            except (ValueError, RuntimeError):
                raise InputError(f"{self.path}: is damaged: '{name}' cannot be read") from None
