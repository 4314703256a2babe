"""Measure all the figures of the performance page that need a GPU, in one go.

FOLDER holds a TPR and an XTC for each system: protein, melt, bilayer, four-site-water, solute, small-water and
large-water. The most important rows come first, each result is saved at once, and a failure ends only its own row.
"""

import argparse
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import agreement
import disk
import stores
from energies import Energies
from harness import hardware
from programs import Gromacs, Peer, output_of
from suite_inputs import Inputs, difference_at_end
from suite_results import HEADER, Figures, Results
from suite_rows import Row, Rows, rows_for
from timing import BenchmarkError, Run, measure, speed

import mdflow

WARM_UP_FRAMES, WRITERS = 240, 3
MAX_TIMED_SECONDS = 90
"""The time after which a timed command is taken to hang."""

Step = tuple[str, Callable[[], object]]
"""A piece of work, with the name of its row or script."""


def compiled_kernels() -> int:
    """Return the number of kernels in the caches of CuPy and Numba."""
    cupy = Path(os.environ.get("CUPY_CACHE_DIR", "~/.cupy/kernel_cache")).expanduser()
    numba = Path(os.environ.get("NUMBA_CACHE_DIR", Path(mdflow.__file__).parent))
    return len([*cupy.glob("*.cubin"), *numba.rglob("*.nbc")])


@contextmanager
def watching_gpu_memory(figures: Figures) -> Iterator[None]:
    """Record the most memory that `nvidia-smi` shows in use meanwhile."""
    command = "nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits", "--loop-ms=250"
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as watcher:
        try:
            yield
        finally:
            watcher.terminate()
        mebibytes = [int(word) for word in watcher.communicate()[0].split() if word.isdigit()]
    figures.gpu_mb = max(mebibytes, default=0) * 2**20 / 1e6


@dataclass(frozen=True)
class Suite:
    """A runner of rows and scripts, which stops any command at the deadline."""

    inputs: Inputs
    results: Results
    deadline: float
    """A time on the clock of `time.monotonic`."""
    peer_energies: dict[str, Energies] = field(default_factory=dict)
    first_digests: dict[str, dict[str, str]] = field(default_factory=dict)

    def limited(self, command: list[str], seconds: float = math.inf) -> list[str]:
        """Return the command, changed to end after so many seconds or at the deadline."""
        seconds = max(min(seconds, self.deadline - time.monotonic()), 0.1)
        return ["timeout", "--kill-after=2", f"{seconds:.1f}", *command]

    @contextmanager
    def command(self, row: Row, frames: int) -> Iterator[tuple[list[str], Path, int]]:
        """Yield a run's command, its trajectory and its frames. It writes into a folder that is then removed."""
        in_file, copies = self.inputs.parts(row, frames)
        with tempfile.TemporaryDirectory(dir=self.inputs.folder) as scratch:
            trajectory = Path(scratch, f"frames{row.suffix}")
            trajectory.symlink_to(self.inputs.trajectory(row, in_file))
            words = row.program.command(trajectory, copies) if copies > 1 else row.program.command(trajectory)
            yield words, trajectory, in_file * copies

    def warm_up(self, row: Row) -> None:
        """Compile the row's kernels and compute what it will be checked against, unless that has been done before."""
        if (mark := self.inputs.folder / "warmed-up" / row.name).exists():
            return
        with self.command(row, min(WARM_UP_FRAMES, row.frames[0])) as (words, trajectory, _):
            output_of(*self.limited(words))
            mark.mkdir(parents=True, exist_ok=True)
            if row.checked_on_cpu:
                difference_at_end(trajectory.with_suffix(".zarr"), self.inputs.cpu_results(row))

    @contextmanager
    def timed(self, row: Row, frames: int) -> Iterator[tuple[Run, Path]]:
        """Yield a timed run, and the trajectory beside which its results lie. A run that compiles is made again."""
        for is_last_try in (False, True):
            with self.command(row, frames) as (words, trajectory, total):
                os.sync()
                if row.cold:
                    disk.evict(trajectory)
                kernels, log = compiled_kernels(), trajectory.with_name("output.log")
                run = measure(self.limited(words, MAX_TIMED_SECONDS), row.program.evaluated(total), log)
                print(f"  {row.name}: {run.frames:,} frames in {run.seconds:.2f} s", flush=True)
                if is_last_try or compiled_kernels() == kernels:
                    yield run, trajectory
                    return

    def time_row(self, row: Row, *, watch_gpu: bool = False, compare_bits: bool = False) -> None:
        """Time each of the row's lengths once more, and check the results of the long run."""
        figures, runs = self.results.rows.get(row.name, Figures(row.peer)), []
        with watching_gpu_memory(figures) if watch_gpu else nullcontext():
            for frames in row.frames[:-1]:
                with self.timed(row, frames) as (run, _):
                    runs.append(run)
            with self.timed(row, row.frames[-1]) as (run, trajectory):
                figures.runs += [*runs, run]
                self.results.rows[row.name] = figures
                with self.recording_failure(row.name):
                    self.check(row, trajectory, figures)
                    if compare_bits and not isinstance(row.program, Peer):
                        digests = stores.digests(trajectory.with_suffix(".zarr"))
                        if digests != self.first_digests.setdefault(row.name, digests):
                            raise BenchmarkError("other bits than in the first run")
                if runs:
                    figures.speed = speed(figures.runs)
                    self.time_disk(row, trajectory, figures)
        print(self.results.line(row.name), flush=True)

    def check(self, row: Row, trajectory: Path, figures: Figures) -> None:
        """Check a long run's results against the peer's and the CPU's. A peer's own are kept for that."""
        store, frames = trajectory.with_suffix(".zarr"), math.prod(self.inputs.parts(row, row.frames[-1]))
        if not isinstance(row.program, Peer):
            figures.store_bytes_a_frame = stores.size(store) // frames
        elif not row.peer:
            self.peer_energies[row.name] = row.program.energies(trajectory, range(frames))
        if row.peer:
            if row.peer not in self.peer_energies:
                raise BenchmarkError(f"not checked, since there are no results of {row.peer}")
            ours, theirs = row.program.energies(trajectory, range(frames)), self.peer_energies[row.peer]
            period, tolerance = len(self.inputs.source(row)), getattr(row.program, "tolerance", Gromacs.tolerance)
            differences = agreement.check(ours, theirs, frames, period, tolerance, partial=row.program.partial)
            figures.differences["GROMACS"] = max(differences.values())
        if row.checked_on_cpu:
            figures.differences["CPU"] = difference_at_end(store, self.inputs.cpu_results(row))

    def time_disk(self, row: Row, trajectory: Path, figures: Figures) -> None:
        """Record the disk's own rate beside that of a row that reads a cold file or writes forces."""
        rate, frames = figures.speed.frames_per_second / 1e6, figures.speed.long.frames
        if row.cold:
            figures.disk = {"mdflow": rate * trajectory.stat().st_size / frames, "disk": disk.direct_read(trajectory)}
        elif stores.holds_forces(trajectory.with_suffix(".zarr")):
            _, synced = stores.plain_write(trajectory.parent, figures.store_bytes_a_frame * frames // 2)
            figures.disk = {"mdflow": rate * figures.store_bytes_a_frame, "disk": synced}

    def run_script(self, name: str, *arguments: str) -> None:
        """Run another script of this folder, and keep what it prints, even if it then fails."""
        command = self.limited([sys.executable, str(Path(__file__).with_name(name)), *arguments], MAX_TIMED_SECONDS)
        result = subprocess.run(command, capture_output=True, text=True)
        self.results.outputs[name] = result.stdout
        print(result.stdout, flush=True)
        if result.returncode:
            raise BenchmarkError(f"ended with status {result.returncode}:\n{result.stderr}")

    @contextmanager
    def recording_failure(self, name: str) -> Iterator[None]:
        """Record and print any error, so that the other rows still run."""
        try:
            yield
        except Exception as error:
            self.results.faults.append(f"{name}: {type(error).__name__}: {error}")
            print(f"error: {self.results.faults[-1]}", flush=True)

    def take(self, step: Step) -> None:
        """Take one step, unless the time is up."""
        name, work = step
        if (time_left := self.deadline - time.monotonic()) <= 0:
            self.results.faults.append(f"{name}: no time was left")
            return
        start = time.monotonic()
        with self.recording_failure(name):
            work()
        print(f"  {name} took {time.monotonic() - start:.1f} s of the {time_left:.0f} left", flush=True)


def script_steps(suite: Suite, device: str) -> list[Step]:
    commands = [["kernels.py"], ["stage_table.py", str(suite.inputs.folder)]] if device == "gpu" else []
    return [(words[0], partial(suite.run_script, *words)) for words in commands]


def preparing_steps(suite: Suite, rows: Rows, device: str) -> tuple[list[Step], list[Step]]:
    """Return the steps that write the trajectories, and those that fill the caches."""
    every_row, inputs = [*rows.main, *rows.analyses, *rows.others], suite.inputs
    lengths = [(row, inputs.parts(row, frames)[0]) for row in every_row for frames in row.frames]
    files = {inputs.trajectory_path(*each).name: partial(inputs.trajectory, *each) for each in lengths}
    warmed = [row for row in every_row if not isinstance(row.program, Gromacs)]
    warm_ups = [(row.name, partial(suite.warm_up, row)) for row in warmed]
    return list(files.items()), warm_ups + script_steps(suite, device)


def measuring_steps(suite: Suite, rows: Rows, device: str, repeats: int) -> list[Step]:
    """Return the steps in the order of their importance. Of the peers, only the first is timed more than once."""

    def steps(chosen: list[Row], **options: bool) -> list[Step]:
        return [(row.name, partial(suite.time_row, row, **options)) for row in chosen]

    repeated = rows.main[:1] + [row for row in rows.main[1:] if not isinstance(row.program, Peer)]
    return [
        *steps(rows.main, compare_bits=repeats > 1),
        *script_steps(suite, device),
        *steps(rows.analyses, watch_gpu=device == "gpu"),
        *steps([row for row in repeated for _ in range(repeats - 1)], compare_bits=True),
        *steps(rows.others, watch_gpu=device == "gpu"),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("action", choices=("prepare", "measure"), help="prepare writes the trajectories and compiles the kernels")
    add("folder", type=Path, help="the trajectories are kept here too, and take 25 GB")
    add("--output", type=Path, default=Path(), metavar="FOLDER", help="for suite.md and suite.json; default: here")
    add("--device", choices=("cpu", "gpu"), default="gpu", help="default: gpu")
    add("--seconds", type=float, default=3600, help="after which all commands are stopped; default: 3600")
    add("--repeats", type=int, default=3, help="runs of the main rows, to take the median of; default: 3")
    add("--only", nargs="+", default=[""], metavar="WORDS", help="take only rows and files with one in their name")
    add("--skip", nargs="+", default=[], metavar="WORDS", help="leave out rows and files with one in their name")
    add("--scale", type=float, default=1, help="a factor on all numbers of frames; default: 1")
    add("--jobs", type=int, default=4, help="commands at once, while preparing; default: 4")
    arguments = parser.parse_args()
    folder, device = arguments.folder.resolve(), arguments.device
    with (folder / "protein.xtc").open("rb") as file:
        rows = rows_for(folder, device, int.from_bytes(file.read(8)[4:]))
    suite = Suite(Inputs(folder, arguments.scale), Results(hardware(device)), time.monotonic() + arguments.seconds)

    def chosen(steps: list[Step]) -> list[Step]:
        steps = [step for step in steps if any(words in step[0] for words in arguments.only)]
        return [step for step in steps if not any(words in step[0] for words in arguments.skip)]

    if arguments.action == "prepare":
        files, warm_ups = map(chosen, preparing_steps(suite, rows, device))
        with ThreadPoolExecutor(WRITERS) as writers, ThreadPoolExecutor(arguments.jobs) as threads:
            writers.map(suite.take, files)
            threads.map(suite.take, warm_ups)
    else:
        arguments.output.mkdir(parents=True, exist_ok=True)
        print(suite.results.hardware, HEADER, sep="\n", flush=True)
        for step in chosen(measuring_steps(suite, rows, device, arguments.repeats)):
            suite.take(step)
            suite.results.save(arguments.output)
    if suite.results.faults:
        sys.exit("\n".join(f"error: {fault.splitlines()[0]}" for fault in suite.results.faults))


if __name__ == "__main__":
    try:
        main()
    except (BenchmarkError, OSError) as error:
        sys.exit(f"error: {error}")
