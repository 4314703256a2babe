"""The files that `suite.py` makes once and keeps: its trajectories, and the CPU's results for their frames."""

import itertools
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import xarray as xr
from plain_formats import write_dcd, write_netcdf
from programs import output_of
from suite_rows import Row
from timing import BenchmarkError
from trajectories import read_frames, write_repeated

FRAME_UNIT = 20
"""Every file's frames are a multiple of this, and so of its period. Copies of a file then continue its cycle.

It also covers the 16 frames from which mdflow estimates the bias of the pressure, so all runs make the same estimate.
"""
CPU_TOLERANCE = 1e-3
"""The allowed difference from the CPU's results, as a fraction of a variable's largest value."""


@dataclass(frozen=True)
class Inputs:
    """The folder that holds the systems. Each other file is made there when it is first asked for."""

    folder: Path
    scale: float
    """The factor on all numbers of frames."""

    def source(self, row: Row) -> list[bytes]:
        """Return the frames that the row's trajectories repeat: the first five of its system, or two, or one."""
        path = row.program.topology.with_suffix(".xtc")
        if not (frames := list(itertools.islice(read_frames(path), 5))):
            raise ValueError(f"{path}: holds no frame")
        return frames if len(frames) == 5 else frames[:2]

    def parts(self, row: Row, frames: int) -> tuple[int, int]:
        """Return the frames in the file of a run, once they are scaled, and how often the run lists that file."""
        in_file = min(frames, row.part)
        fewest = 2 if in_file > row.frames[0] else 1  # The long run stays the longer one at any scale.
        return FRAME_UNIT * max(round(self.scale * in_file / FRAME_UNIT), fewest), frames // in_file

    def trajectory_path(self, row: Row, frames: int) -> Path:
        return self.folder / "trajectories" / f"{row.program.topology.stem}-{frames}{row.suffix}"

    def trajectory(self, row: Row, frames: int) -> Path:
        """Return a file with so many frames of the row's system, in the row's format."""
        path = self.trajectory_path(row, frames)
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
                draft, source = Path(scratch, path.name), self.source(row)
                if row.suffix == ".xtc":
                    write_repeated(draft, source, frames)
                else:
                    write = {".dcd": write_dcd, ".nc": write_netcdf}[row.suffix]
                    write(draft, row.program.topology.with_suffix(".xtc"), len(source), frames)
                draft.rename(path)
        return path

    def cpu_results(self, row: Row) -> Path:
        """Return the store of the row's job on the CPU, for its first `FRAME_UNIT` frames."""
        path = self.folder / "cpu" / f"{row.name}.zarr"
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
                write_repeated(trajectory := Path(scratch, "frames.xtc"), self.source(row), FRAME_UNIT)
                output_of(*replace(row.program, options=[*row.program.options, "--device", "cpu"]).command(trajectory))
                trajectory.with_suffix(".zarr").rename(path)
        return path


def difference_at_end(store: Path, on_cpu: Path) -> float:
    """Return the largest relative difference between a store's last frames or block and the CPU's short store.

    Raise `BenchmarkError` if it exceeds `CPU_TOLERANCE`.
    """
    differences = {}
    with (
        xr.open_zarr(store, chunks=None, consolidated=False) as found,
        xr.open_zarr(on_cpu, chunks=None, consolidated=False) as expected,
    ):
        end = {name: slice(-size, None) for name, size in expected.sizes.items() if name in ("frame", "block")}
        for name, variable in expected.data_vars.items():
            # A bias is a small difference of pressures, and is checked as a part of them.
            if variable.dtype.kind == "f" and not name.endswith("_bias"):
                ours, theirs = found[name].isel(end, missing_dims="ignore").values, variable.values
                errors = np.where(np.isnan(ours) & np.isnan(theirs), 0, np.abs(ours - theirs))
                differences[name] = float(errors.max() / (np.abs(np.nan_to_num(theirs)).max() or 1))
    # Written so that NaN fails too.
    if wrong := [f"{name} by {value:.1e}" for name, value in differences.items() if not value <= CPU_TOLERANCE]:
        raise BenchmarkError(f"results differ from the CPU's by more than {CPU_TOLERANCE:g}: {', '.join(wrong)}")
    return max(differences.values())
