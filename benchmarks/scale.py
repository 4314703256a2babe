"""Measure what limits a job that is long, or that has many workers."""

import argparse
import contextlib
import itertools
import math
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
import xarray as xr
from harness import hardware
from timing import SAMPLING_SECONDS, BenchmarkError, measure, speed
from trajectories import read_frames, write_repeated

import mdflow
from mdflow.execution.cluster.hardware import WorkerSpec
from mdflow.execution.cluster.local import local_cluster
from mdflow.execution.scanning import Scanner
from mdflow.io.trajectory.index import FrameSelection, ScanFn, index_frames, scan_in_turn
from mdflow.model.frames import InputFile

SCANNED_FILES = 16


class Sample(NamedTuple):
    """One measurement of the client's process, which also holds the scheduler."""

    seconds: float
    chunks_done: int
    cpu_seconds: float
    resident_mb: float


@dataclass(frozen=True)
class Bench:
    """A job on a long trajectory that repeats the `source` frames, with its files in `folder`."""

    topology: Path
    source: list[bytes]
    frames: int
    device: str
    folder: Path

    @property
    def trajectory(self) -> Path:
        return self.folder / "long.xtc"

    @property
    def store(self) -> Path:
        return self.folder / "out.zarr"

    def command(self, *flags: object) -> list[str]:
        """Delete the store, and return the command line that writes it anew."""
        shutil.rmtree(self.store, ignore_errors=True)
        words = "run", self.topology, self.trajectory, "-o", self.store, "--device", self.device, *flags
        return [sys.executable, "-m", "mdflow", *map(str, words)]

    def watch(self, *flags: object) -> list[Sample]:
        """Run the job, and sample it from its first finished chunk to its last."""
        words = self.command(*flags)
        start, samples = time.perf_counter(), []
        with psutil.Popen(words, stdout=subprocess.DEVNULL) as client:
            while client.poll() is None:
                time.sleep(SAMPLING_SECONDS)
                with contextlib.suppress(psutil.NoSuchProcess, FileNotFoundError):
                    done = sum(file.name.isdigit() for file in (self.store / "done/c").iterdir())
                    cpu, memory = sum(client.cpu_times()[:2]), client.memory_info().rss / 1e6
                    samples.append(Sample(time.perf_counter() - start, done, cpu, memory))
        if client.returncode:
            raise BenchmarkError(f"mdflow ended with status {client.returncode}")
        self.check()
        chunks = self.chunks
        samples = [sample for sample in samples if 0 < sample.chunks_done < chunks]
        if len({sample.chunks_done for sample in samples}) < 2:
            raise BenchmarkError("the run was too short to sample: use more frames")
        return samples

    @property
    def chunks(self) -> int:
        return len(mdflow.open(self.store).done.chunks[0])

    def check(self) -> None:
        """Check that each frame has the bits that a single process gives for the frame that it is a copy of."""
        job = {"topology": self.topology, "trajectory": self.trajectory, "energy": {}, "virial": {}}
        forces = {"forces": {}} if "forces" in (stored := mdflow.open(self.store)) else {}
        expected: xr.Dataset = mdflow.lazy(job | forces | {"frames": {"stop": len(self.source)}}, device=self.device)
        for name, values in expected[["energy", "virial"]].compute().items():
            if not np.array_equal(stored[name], values.values[np.arange(stored.sizes["frame"]) % len(self.source)]):
                raise BenchmarkError(f"{name} differs from that of a single process")

    def rate(self, *flags: object) -> float:
        """Return the frames per second, from the slope between runs on a tenth of the trajectory and on all of it."""
        runs = [
            measure(self.command("--set", f"frames.stop={frames}", *flags), frames, self.folder / "log.txt")
            for frames in (self.frames // 10, self.frames)
        ]
        self.check()
        return speed(runs).frames_per_second


def long_run(bench: Bench, workers: list[int]) -> None:
    """Measure when the first results come, and how the client's memory grows."""
    start = time.perf_counter()
    index_frames((InputFile("", bench.trajectory),), int.from_bytes(bench.source[0][4:8]), FrameSelection(), print)
    print(f"Indexing: {bench.frames / (time.perf_counter() - start):,.0f} frames/s")
    for count in workers:
        samples = bench.watch("--workers", count)
        print(f"{count} workers: first chunk after {samples[0].seconds:.1f} s, last after {samples[-1].seconds:.1f}")
        for sample in (samples[round(part * (len(samples) - 1))] for part in (0, 0.25, 0.5, 0.75, 1)):
            print(f"  {sample.chunks_done / bench.chunks:4.0%} done: the client has {sample.resident_mb:.0f} MB")


def traffic(bench: Bench, workers: list[int]) -> None:
    """Measure the bytes read and written each second by workers that share the device."""
    print("workers  job       frames/s  MB/s read  MB/s written  tasks/s")
    for count, name in [*((count, "energies") for count in workers), (workers[0], "forces")]:
        forces = ["--set", "forces={}"] if name == "forces" else []
        rate = bench.rate("--workers", count, *forces)
        stored = sum(file.stat().st_size for file in bench.store.rglob("*") if file.is_file())
        read, written = (rate * size / bench.frames / 1e6 for size in (bench.trajectory.stat().st_size, stored))
        print(f"{count:7}  {name:9}{rate:9.0f}{read:11.0f}{written:14.1f}{rate * bench.chunks / bench.frames:9.2f}")


def tasks(bench: Bench, workers: list[int]) -> None:
    """Measure the CPU time that a one-frame task costs the client and the scheduler, heartbeats included."""
    print("workers  tasks/s  CPU ms a task  MB at first and last")
    for count in workers:
        samples = bench.watch("--workers", count, "--chunk-frames", 1)
        cost = 1e3 * np.polyfit([s.chunks_done for s in samples], [s.cpu_seconds for s in samples], 1)[0]
        rate = np.polyfit([s.seconds for s in samples], [s.chunks_done for s in samples], 1)[0]
        memory = f"{samples[0].resident_mb:.0f}, {samples[-1].resident_mb:.0f}"
        print(f"{count:7}{rate:9.0f}{cost:15.2f}  {memory}")


def scans(bench: Bench, workers: list[int]) -> None:
    """Measure how fast the frames of many cached files are found, by the client alone and by worker processes."""
    files = tuple(InputFile("", bench.trajectory, replica=str(number)) for number in range(SCANNED_FILES))

    def report(name: str, scan: ScanFn) -> None:
        start = time.perf_counter()
        index = index_frames(files, int.from_bytes(bench.source[0][4:8]), FrameSelection(), print, scan=scan)
        if len(index) != SCANNED_FILES * bench.frames:
            raise BenchmarkError(f"{name} found {len(index):,} frames")
        print(f"{len(index) / (time.perf_counter() - start):10,.0f} frames/s: {name}")

    report("one file after the other", scan_in_turn)
    with Scanner(None, math.inf) as scanner:
        report("the client's threads", scanner)
    for count in workers:
        with local_cluster(count * [WorkerSpec(2, None)]) as connection:
            connection.client.wait_for_workers(count)
            with Scanner(lambda _, threads=2 * count: (connection.client, threads), math.inf) as scanner:
                report(f"{count} workers", scanner)


def main() -> None:
    measurements = {"long": long_run, "traffic": traffic, "tasks": tasks, "scans": scans}
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    descriptions = " ".join(f"{name}: {function.__doc__}" for name, function in measurements.items())
    add("what", choices=measurements, help=descriptions)
    add("topology", type=Path)
    add("xtc", type=Path, help="its first 50 frames are repeated as often as needed")
    add("--frames", type=int, required=True)
    add("--device", choices=("cpu", "gpu"), default="gpu", help="default: gpu")
    add("--workers", type=int, nargs="+", default=[2], help="default: 2, since a single worker runs in the client")
    arguments = parser.parse_args()

    print(f"{arguments.frames:,} frames of {arguments.topology.name} on {hardware(arguments.device)}")
    with tempfile.TemporaryDirectory(prefix="mdflow-benchmark-") as folder:
        source = list(itertools.islice(read_frames(arguments.xtc), 50))
        bench = Bench(arguments.topology, source, arguments.frames, arguments.device, Path(folder))
        write_repeated(bench.trajectory, source, bench.frames)
        measurements[arguments.what](bench, arguments.workers)
    if arguments.what != "scans":
        print("Every frame has the bits that a single process gives.")


if __name__ == "__main__":
    try:
        main()
    except (BenchmarkError, OSError, ValueError) as error:
        sys.exit(f"error: {error}")
