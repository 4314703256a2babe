"""Time some of mdflow's jobs beside one of a peer's, check their numbers, and report."""

import argparse
import itertools
import json
import os
import shlex
import shutil
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TypeAlias

import agreement
from energies import Energies
from programs import Peer, Program, output_of
from timing import BenchmarkError, Run, Speed, measure, speed
from trajectories import read_frames, write_repeated

CORES = len(os.sched_getaffinity(0))
# Sized for 100,000 atoms, so that the long run outlasts the short one by several seconds.
FRAMES = {"gpu": (2_000, 20_000), "cpu": (5 * CORES, 30 * CORES)}
PEER_FRAMES = {"gpu": (100, 600), "cpu": FRAMES["cpu"]}

Lengths: TypeAlias = dict[str, tuple[int, int]]
"""The frames of the short and the long run, for each device."""
Field: TypeAlias = tuple[Peer, Sequence[Program]]


@dataclass(frozen=True)
class Result:
    topology: str
    device: str
    hardware: str
    peer: str
    tolerance: float
    options: dict[str, list[str]]
    speeds: dict[str, Speed]
    ratios: dict[str, float]
    relative_differences: dict[str, float]
    store_bytes_a_frame: dict[str, int]
    runs: dict[str, list[Run]]


def common_arguments(description: str, frames: Lengths, peer_frames: Lengths) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.set_defaults(usual_frames=frames, usual_peer_frames=peer_frames)
    add = parser.add_argument
    add("topology", type=Path)
    add("xtc", type=Path, help="its frames are repeated as often as needed")
    add("--device", choices=("cpu", "gpu"), default="gpu", help="default: gpu")
    add("--mdflow", type=shlex.split, metavar="CMD", help="default: this interpreter with -m mdflow")
    add("--frames", type=int, nargs=2, metavar=("SHORT", "LONG"), help=f"of mdflow's runs; default: {frames}")
    add("--peer-frames", type=int, nargs=2, metavar=("SHORT", "LONG"), help=f"of the peer's; default: {peer_frames}")
    add("--repeats", type=int, default=3, help="runs to take the median of; default: 3")
    add("--json", type=Path, metavar="FILE", help="also write the result here, with every run")
    return parser


def gromacs_arguments(description: str) -> argparse.ArgumentParser:
    parser = common_arguments(description, FRAMES, PEER_FRAMES)
    add = parser.add_argument
    add("--gmx", type=shlex.split, default="gmx", metavar="CMD", help="default: gmx")
    add("--mdrun-options", type=shlex.split, default="", metavar="WORDS", help="more for mdrun, such as '-nstlist 1'")
    return parser


def parse_arguments(parser: argparse.ArgumentParser, words: list[str]) -> argparse.Namespace:
    split = words.index("--") if "--" in words else len(words)
    arguments = parser.parse_args(words[:split])
    arguments.mdflow_options = ["--device", arguments.device, *words[split + 1 :]]
    arguments.mdflow = arguments.mdflow or [sys.executable, "-m", "mdflow"]
    arguments.frames = arguments.frames or arguments.usual_frames[arguments.device]
    arguments.peer_frames = arguments.peer_frames or arguments.usual_peer_frames[arguments.device]
    if not all(0 < short < long for short, long in (arguments.frames, arguments.peer_frames)):
        parser.error("frame counts must be positive, and SHORT less than LONG")
    if arguments.repeats < 1:
        parser.error("--repeats must be at least 1")
    return arguments


def hardware(device: str) -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    model = next((line.partition(":")[2].strip() for line in lines if line.startswith("model name")), "unknown CPU")
    gpus = output_of("nvidia-smi", "--query-gpu=name", "--format=csv,noheader").splitlines() if device == "gpu" else []
    return ", ".join([*gpus, f"{CORES} cores of {model}"])


def trajectory(folder: Path, frames: int) -> Path:
    return folder / f"frames-{frames}.xtc"


def run(program: Program, folder: Path, frames: int, label: str) -> Run:
    # No run is to pay for removing or flushing what another has written.
    shutil.rmtree(trajectory(folder, frames).with_suffix(".zarr"), ignore_errors=True)
    os.sync()
    timed = measure(program.command(trajectory(folder, frames)), frames, folder / "output.txt")
    print(f"{label}: {program.name}, {frames} frames, {timed.seconds:.2f} s", file=sys.stderr)
    return timed


def race(arguments: argparse.Namespace, peer: Peer, ours: Sequence[Program], folder: Path) -> Result:
    plan = [(peer, arguments.peer_frames), *((mdflow, arguments.frames) for mdflow in ours)]
    machine, version = hardware(arguments.device), peer.version()

    # No more distinct frames than the peer sees, so that each of mdflow's can be checked.
    source = list(itertools.islice(read_frames(arguments.xtc), arguments.peer_frames[1]))
    if not source:
        raise ValueError(f"{arguments.xtc}: holds no frame")
    for frames in {*arguments.frames, *arguments.peer_frames}:
        write_repeated(trajectory(folder, frames), source, frames)

    for program, (short, _) in plan:
        run(program, folder, short, "warm-up")
    runs: dict[str, list[Run]] = {program.name: [] for program, _ in plan}
    differences, sizes = dict[str, float](), dict[str, int]()
    for repeat in range(1, arguments.repeats + 1):
        known: Energies = {}
        for program, lengths in plan:
            runs[program.name] += [run(program, folder, frames, f"repeat {repeat}") for frames in lengths]
            frames = program.checked_frames(lengths[1], period=len(source))
            energies = program.energies(trajectory(folder, lengths[1]), frames)
            if program is not peer:
                found = agreement.check(energies, known, len(frames), len(source), peer.tolerance)
                differences |= {f"{term} of {program.name}": value for term, value in found.items()}
                files = trajectory(folder, lengths[1]).with_suffix(".zarr").rglob("*")
                sizes[program.name] = sum(file.stat().st_size for file in files if file.is_file()) // lengths[1]
            known = energies | known

    speeds = {name: speed(timed) for name, timed in runs.items()}
    return Result(
        topology=arguments.topology.name,
        device=arguments.device,
        hardware=machine,
        peer=f"{peer.name} {version}",
        tolerance=peer.tolerance,
        options={program.name: program.options for program, _ in plan},
        speeds=speeds,
        ratios={job.name: speeds[job.name].frames_per_second / speeds[peer.name].frames_per_second for job in ours},
        relative_differences=differences,
        store_bytes_a_frame=sizes,
        runs=runs,
    )


def report(result: Result) -> None:
    print(f"{result.topology} on {result.hardware}; {result.peer}\n")
    print(f"{'':24}    ratio  frames/s  start-up s   frames  seconds  peak MB  largest process")
    for name, found in result.speeds.items():
        lead = (
            f"{name:24}{result.ratios.get(name, 1):9.2f}{found.frames_per_second:10.2f}{found.start_up_seconds:12.1f}"
        )
        for start, timed in ((lead, found.short), (" " * len(lead), found.long)):
            print(f"{start}{timed.frames:9}{timed.seconds:9.2f}{timed.total_mb:9.0f}{timed.largest_process_mb:17.0f}")
    print("\nThe stores' bytes a frame:", ", ".join(f"{n} {b:,}" for n, b in result.store_bytes_a_frame.items()))
    term, difference = max(result.relative_differences.items(), key=lambda item: item[1])
    print(f"Results agree to {difference:.1e} (worst: {term}; allowed: {result.tolerance:g}).")


def main(parser: argparse.ArgumentParser, programs: Callable[[argparse.Namespace], Field]) -> None:
    arguments = parse_arguments(parser, sys.argv[1:])
    try:
        with tempfile.TemporaryDirectory(prefix="mdflow-benchmark-") as folder:
            result = race(arguments, *programs(arguments), Path(folder))
        report(result)
        if arguments.json:
            arguments.json.write_text(json.dumps(asdict(result), indent=2) + "\n")
    except (BenchmarkError, OSError, ValueError) as error:
        sys.exit(f"error: {error}")
