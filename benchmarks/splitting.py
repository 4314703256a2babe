"""Time a job with its frames split into tiles and molecule chunks, as a ratio to the same job with whole frames."""

import argparse
import itertools
import shlex
import shutil
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import xarray as xr
from harness import hardware
from timing import BenchmarkError, Run, measure, speed
from trajectories import read_frames, write_repeated

import mdflow

TOLERANCE = 1e-5
"""The allowed difference from the results of whole frames, as a fraction of a variable's largest value."""
CHOSEN_TILES = "would not fit in memory"
"""The words with which a run says that it has chosen tiles by itself."""


@dataclass(frozen=True)
class Row:
    """One way to run the job: the words that go before mdflow's command, and the flags that go after it."""

    name: str
    flags: list[str]
    prefix: tuple[str, ...] = ()

    def timed(self, arguments: argparse.Namespace, part: Path, frames: int) -> Run:
        """Time a run on a file of so many frames, which is listed `--copies` times. Its store is beside that file."""
        store, log = part.with_suffix(".zarr"), part.with_suffix(".txt")
        shutil.rmtree(store, ignore_errors=True)
        settings = [word for line in arguments.set for word in ("--set", line)]
        words = "run", arguments.topology, *arguments.copies * [part], "-o", store, "--device", arguments.device
        command = [*self.prefix, sys.executable, "-m", "mdflow", *map(str, words), *settings, *self.flags]
        run = measure(command, frames * arguments.copies, log)
        if self.prefix and CHOSEN_TILES not in " ".join(log.read_text().split()):
            raise BenchmarkError("a whole frame's pairs fit within the memory limit; choose a lower one")
        return run


def rows(arguments: argparse.Namespace) -> list[Row]:
    """Return the rows of the table, of which the first has whole frames."""
    found = [Row("whole frames", []), *(Row(flags, shlex.split(flags)) for flags in arguments.split)]
    if megabytes := arguments.memory_limit:
        limit = megabytes * 1_000_000
        prefixes = {"gpu": ("env", f"CUPY_GPU_MEMORY_LIMIT={limit}"), "cpu": ("prlimit", f"--rss={limit}")}
        found.append(Row(f"within {megabytes:,} MB", [], prefixes[arguments.device]))
    return found


def difference(found: xr.Dataset, expected: xr.Dataset) -> float:
    """Return the largest relative difference between two results, or raise `BenchmarkError` if it is too large."""
    worst = 0.0
    for name, values in expected.astype(float).items():
        relative = float(np.abs(found[name].values - values.values).max() / (np.abs(values.values).max() or 1))
        if not relative <= TOLERANCE:
            raise BenchmarkError(f"{name} differs from that of whole frames by {relative:.1e}")
        worst = max(worst, relative)
    return worst


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("topology", type=Path)
    add("xtc", type=Path, help="its first 50 frames are repeated as often as needed")
    add("--frames", type=int, nargs=2, required=True, metavar=("SHORT", "LONG"), help="in the file of each run")
    add("--copies", type=int, default=1, help="of that file in a run; default: 1")
    add("--split", action="append", metavar="FLAGS", help="repeatable; default: '--tiles 2,2,1 --molecule-chunks 4'")
    add("--memory-limit", type=int, metavar="MB", help="time a run that has only this much memory too")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="one more line of the workflow; repeatable")
    add("--device", choices=("cpu", "gpu"), default="gpu", help="default: gpu")
    add("--repeats", type=int, default=3, help="runs to take the median of; default: 3")
    add("--no-warm-up", action="store_true", help="skip each row's untimed run, if its kernels are compiled already")
    arguments = parser.parse_args()
    arguments.split = arguments.split or ["--tiles 2,2,1 --molecule-chunks 4"]
    baseline = expected = None

    print(f"{hardware(arguments.device)}\n  ratio  frames/s  start-up s  peak MB  difference")
    with tempfile.TemporaryDirectory(prefix="mdflow-benchmark-") as folder:
        source = list(itertools.islice(read_frames(arguments.xtc), 50))
        short, long = parts = [(Path(folder, f"{frames}.xtc"), frames) for frames in arguments.frames]
        for path, frames in parts:
            write_repeated(path, source, frames)
        for row in rows(arguments):
            if not arguments.no_warm_up:
                row.timed(arguments, *short)
            run_speed = speed([row.timed(arguments, *part) for part in parts * arguments.repeats])
            results = mdflow.open(long[0].with_suffix(".zarr")).load()
            if expected is None:
                baseline, expected = run_speed.frames_per_second, results
            print(
                f"{run_speed.frames_per_second / baseline:7.2f}{run_speed.frames_per_second:10.1f}"
                f"{run_speed.start_up_seconds:12.1f}{run_speed.long.total_mb:9.0f}"
                f"{difference(results, expected):12.1e}  {row.name}",
                flush=True,
            )


if __name__ == "__main__":
    try:
        main()
    except (BenchmarkError, OSError, ValueError) as error:
        sys.exit(f"error: {error}")
