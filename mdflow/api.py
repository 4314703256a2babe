"""The Python interface. Heavy libraries are imported on first use."""

import logging
import os
import warnings
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from mdflow.model.options import Options
from mdflow.model.paths import located

if TYPE_CHECKING:
    import xarray


class _LibraryReporter:
    def note(self, message: str) -> None:
        logging.getLogger("mdflow").info(message)

    def show(self, title: str, lines: list[str]) -> None:
        print(title, *lines, sep="\n  ")

    def warn(self, message: str) -> None:
        warnings.warn(message, stacklevel=4)

    def progress(self, done: int, total: int) -> None:
        logging.getLogger("mdflow").debug("%d of %d frames", done, total)


def run(
    workflow: str | os.PathLike[str] | Mapping[str, Any],
    *,
    output: str | os.PathLike[str] | None = None,
    device: str = "auto",
    precision: str = "mixed",
    workers: int | None = None,
    chunk_frames: int | None = None,
    overwrite: bool = False,
    set: str | Sequence[str] = (),
    dry_run: bool = False,
) -> "xarray.Dataset":
    """Evaluate a workflow, or finish one that was stopped, and open its store.

    Runs on the current Dask client if there is one, and else on a local cluster. Bad input raises `InputError`.

    Args:
        workflow: A TOML file, or a mapping with the same keys, whose paths are relative to the working directory.
        output: The Zarr store, in place of the workflow's `output`.
        device: "cpu", "gpu", or "auto" for every visible GPU and else the CPU.
        precision: "mixed" for float32 arithmetic with 64-bit sums, or "double".
        workers: The size of the local cluster.
        chunk_frames: Frames in a task. It does not change the results.
        overwrite: Replace an existing mdflow store.
        set: Lines of TOML to lay over the workflow, such as "frames.step = 10".
        dry_run: Check everything, print the selections and the store's size, and write nothing. The result has the
            store's shapes and labels, and no frame done.
    """
    from mdflow.execution.run import rehearse_workflow, run_workflow
    from mdflow.store.create import in_memory
    from mdflow.store.read import as_dataset

    options = Options(output, device, precision, workers, chunk_frames, overwrite, set)
    if dry_run:
        return as_dataset(in_memory(rehearse_workflow(workflow, options, _LibraryReporter())))
    return open(run_workflow(workflow, options, _LibraryReporter()))


def open(store: str | os.PathLike[str], *, partial: bool = False) -> "xarray.Dataset":
    """Open a store lazily. An unfinished one is refused unless `partial`; frames not yet done then read NaN."""
    from mdflow.store.read import open_dataset

    return open_dataset(located(store), partial=partial)
