"""A store's arrays, read in parts and without Dask."""

from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from mdflow.model.errors import InputError, os_errors_as_input
from mdflow.store.read import open_group
from mdflow.store.schema import DONE


class StoreReader:
    """Frames that are not `done` may hold anything, so a reader leaves them out."""

    def __init__(self, path: Path, *, partial: bool) -> None:
        self.path, self.group = path, open_group(path)
        self.done = self.read(DONE.name)
        if not self.done.any() or not (partial or self.done.all()):
            raise InputError(
                f"{path}: is unfinished, with {self.done.sum():,} of {len(self.done):,} frames done; run the job again "
                f"to finish it{', or take those frames with --partial' if self.done.any() else ''}"
            )

    def read(self, name: str, *indices: Any) -> NDArray[Any]:
        """Each index picks along its own dimension."""
        with os_errors_as_input(self.path, "read"):
            try:
                return self.group[name].oindex[indices]
            except (ValueError, RuntimeError):
                raise InputError(f"{self.path}: is damaged: '{name}' cannot be read") from None
