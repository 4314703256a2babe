"""The Python interface. Heavy libraries are imported on first use."""

import os
import warnings
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from mdflow.config.options import RunOptions
from mdflow.model.paths import absolute_path

if TYPE_CHECKING:
    import xarray


class _LibraryReporter:
    def __init__(self) -> None:
        import logging  # A tenth of the time of `mdflow --help`.

        self._logger = logging.getLogger("mdflow")

    def note(self, message: str) -> None:
        self._logger.info(message)

    def show(self, title: str, lines: list[str]) -> None:
        print(title, *lines, sep="\n  ")

    def warn(self, message: str) -> None:
        warnings.warn(message, stacklevel=4)

    def progress(self, done: int, total: int) -> None:
        self._logger.debug("%d of %d frames", done, total)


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
    tiles: Sequence[int] | str | None = None,
    molecule_chunks: int | None = None,
    scheduler: str | None = None,
    scheduler_file: str | os.PathLike[str] | None = None,
    dashboard_address: str | None = None,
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
        tiles: Split each frame's pairs along the cell vectors, such as (2, 2, 1). Chosen if they would not fit.
        molecule_chunks: Split the bonded terms and constraints into so many tasks of whole molecules.
        scheduler: The address of a running Dask cluster.
        scheduler_file: The file in which one has left its address.
        dashboard_address: "HOST:PORT" for the local cluster's dashboard, which is else on a free port of loopback.
    """
    from mdflow.execution.run import dry_run_workflow, run_workflow
    from mdflow.store.create import in_memory
    from mdflow.store.read import as_dataset

    options = RunOptions(
        output=output,
        device=device,
        precision=precision,
        workers=workers,
        chunk_frames=chunk_frames,
        overwrite=overwrite,
        set=set,
        tiles=tiles,
        molecule_chunks=molecule_chunks,
        scheduler=scheduler,
        scheduler_file=scheduler_file,
        dashboard_address=dashboard_address,
    )
    if dry_run:
        return as_dataset(in_memory(dry_run_workflow(workflow, options, _LibraryReporter())))
    return open(run_workflow(workflow, options, _LibraryReporter()))


def open(store: str | os.PathLike[str], *, partial: bool = False) -> "xarray.Dataset":
    """Open a store lazily. An unfinished one is refused unless `partial`; frames not yet done then read NaN."""
    from mdflow.store.read import open_dataset

    return open_dataset(absolute_path(store), partial=partial)


def lazy(
    workflow: str | os.PathLike[str] | Mapping[str, Any],
    *,
    device: str = "auto",
    precision: str = "mixed",
    chunk_frames: int | None = None,
    set: str | Sequence[str] = (),
) -> "xarray.Dataset":
    """The Dataset that `run` would give, on Dask arrays. It writes nothing, and evaluates only what is computed.

    Variables that are computed together share their work. The keywords are those of `run`; a frame is evaluated with
    the others of its chunk, which by default is one frame in a job of less than 1,024.
    """
    from mdflow.execution.lazy import lazy_dataset

    options = RunOptions(device=device, precision=precision, chunk_frames=chunk_frames, set=set)
    return lazy_dataset(workflow, options, _LibraryReporter())


def open_trajectory(
    topology: str | os.PathLike[str],
    trajectory: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
    *,
    precision: str = "mixed",
    chunk_frames: int | None = None,
    set: str | Sequence[str] = (),
) -> "xarray.Dataset":
    """A trajectory's `positions`, `box` and `time` on Dask arrays, in nm and ps. A list of parts is joined.

    The keywords are those of `lazy`, such as set="positions.pbc = 'whole'" or set="store.atoms = 'protein'".
    """
    from mdflow.execution.lazy import lazy_dataset

    workflow: dict[str, Any] = {"topology": topology, "trajectory": trajectory, "positions": {}}
    options = RunOptions(device="cpu", precision=precision, chunk_frames=chunk_frames, set=set)
    dataset = lazy_dataset(workflow, options, _LibraryReporter()).drop_vars("done")
    return dataset.assign_coords(time=dataset.time.variable.chunk(dataset.chunksizes["frame"][0]))


def block_average(variable: "xarray.DataArray") -> tuple["xarray.DataArray", "xarray.DataArray"]:
    """A variable's mean over `frame`, and the standard error of that mean, allowing for correlation between frames.

    Both keep the other dimensions and the units. The length of the blocks is chosen for each entry, and no block spans
    two replicas. NaN is left out, with a warning. Where there are too few independent frames, the error's coordinate
    `converged` is false, with a warning: the true error may then be far larger. One frame has an error of NaN.
    """
    from mdflow.results import statistics

    return statistics.block_average(variable)
