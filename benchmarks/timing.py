"""Time whole commands, and watch the memory of all the processes that they start."""

import contextlib
import shlex
import statistics
import subprocess
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import psutil

SAMPLING_SECONDS = 0.2


class BenchmarkError(Exception):
    """The error for a run that failed, or whose result is not valid."""


@dataclass(frozen=True)
class Run:
    """The time of one command, and the sampled peak resident memory of all its processes and of the largest."""

    frames: int
    seconds: float
    total_mb: float
    largest_process_mb: float


@dataclass(frozen=True)
class Speed:
    """The rate and the start-up time, from the straight line through a short and a long run."""

    frames_per_second: float
    start_up_seconds: float
    short: Run
    long: Run

    def seconds(self, frames: int) -> float:
        return self.start_up_seconds + frames / self.frames_per_second


def resident_mb(root: int) -> list[float]:
    """Return the resident memory of a process and of each of its descendants, in MB."""
    sizes = []
    with contextlib.suppress(psutil.NoSuchProcess):  # the command has just ended
        parent = psutil.Process(root)
        for process in (parent, *parent.children(recursive=True)):
            with contextlib.suppress(psutil.NoSuchProcess):
                sizes.append(process.memory_info().rss / 1e6)
    return sizes


def peak_memory(root: int, finished: threading.Event) -> tuple[float, float]:
    """Sample until `finished` is set, and return the peak MB of all the processes together and of the largest."""
    total = largest = 0.0
    while not finished.wait(SAMPLING_SECONDS):
        sizes = resident_mb(root)
        total, largest = max(total, sum(sizes)), max([largest, *sizes])
    return total, largest


def measure(command: Sequence[str], frames: int, log: Path) -> Run:
    """Run a command to its end with its output in `log`, and return its time and peak memory."""
    finished = threading.Event()
    with log.open("wb") as output, ThreadPoolExecutor(1) as watcher:
        start = time.perf_counter()
        with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output) as process:
            memory = watcher.submit(peak_memory, process.pid, finished)
            try:
                status = process.wait()
            finally:
                finished.set()
        seconds = time.perf_counter() - start
    if status:
        ending = log.read_text(errors="replace")[-4000:]
        raise BenchmarkError(f"{shlex.join(command)} ended with status {status}:\n{ending}")
    return Run(frames, seconds, *memory.result())


def median(runs: Sequence[Run]) -> Run:
    return Run(
        runs[0].frames,
        statistics.median(run.seconds for run in runs),
        statistics.median(run.total_mb for run in runs),
        statistics.median(run.largest_process_mb for run in runs),
    )


def speed(runs: Sequence[Run]) -> Speed:
    """Return the speed from the medians of repeated runs of two lengths."""
    lengths = sorted({run.frames for run in runs})
    short, long = (median([run for run in runs if run.frames == frames]) for frames in lengths)
    if long.seconds <= short.seconds:
        raise BenchmarkError(f"{long.frames} frames took no longer than {short.frames}: use more frames")
    rate = (long.frames - short.frames) / (long.seconds - short.seconds)
    return Speed(rate, short.seconds - short.frames / rate, short, long)
