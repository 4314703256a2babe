"""Time mdflow on boxes of water of several sizes, and give the time per atom relative to that of the first box."""

import argparse
import shlex
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import agreement
import systems
from harness import hardware
from programs import Gromacs, Mdflow, output_of
from timing import BenchmarkError, Run, measure, speed
from trajectories import read_frames, write_repeated

PEER_THREADS = 64
"""GROMACS's threads, whatever the cores. Each sums in float32, and 16 leave 3 million atoms' energy 1e-3 off."""


def prepare(gmx: list[str], atoms: int, folder: Path) -> int:
    """Make water.tpr and one frame in water.xtc, have GROMACS evaluate that, and return the number of atoms."""
    atoms = systems.build(gmx, "water", atoms, 1, folder)
    output_of(*peer(gmx, folder).command(folder / "water.xtc"))
    return atoms


def peer(gmx: list[str], folder: Path) -> Gromacs:
    return Gromacs("GROMACS", gmx, folder / "water.tpr", ["-nb", "cpu", "-ntmpi", "1", "-ntomp", str(PEER_THREADS)])


def timed(program: Mdflow, part: Path, frames: int, copies: int) -> Run:
    """Time a run that lists `part` `copies` times. Each adds to the start-up, so runs must list equally many."""
    return measure(program.command(part, copies), frames * copies, part.with_suffix(".txt"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--atoms", type=int, nargs="+", default=(100_000, 1_000_000, 3_000_000), help="default: 0.1, 1 and 3 million")
    add("--device", choices=("cpu", "gpu"), default="gpu", help="default: gpu")
    add("--gmx", type=shlex.split, default="gmx", metavar="CMD", help="default: gmx")
    add(
        "--parts",
        type=int,
        nargs=2,
        default=(50_000_000, 500_000_000),
        metavar=("SHORT", "LONG"),
        help="atoms times frames in a file; default: 50 and 500 million",
    )
    add("--copies", type=int, default=14, help="of that file in a run; default: 14")
    add("--repeats", type=int, default=3, help="runs to take the median of; default: 3")
    arguments = parser.parse_args()
    baseline = None

    print(f"{hardware(arguments.device)}\n    atoms  ratio  ns an atom  frames/s  start-up s  peak MB  difference")
    with tempfile.TemporaryDirectory(prefix="mdflow-benchmark-") as root, ThreadPoolExecutor() as builders:
        folders = [Path(root, str(atoms)) for atoms in arguments.atoms]
        counts = list(builders.map(prepare, len(folders) * [arguments.gmx], arguments.atoms, folders))
        for atoms, folder in zip(counts, folders, strict=True):
            short, long = folder / "short.xtc", folder / "long.xtc"
            parts = {part: 2 + size // atoms for part, size in zip((short, long), arguments.parts, strict=True)}
            original = list(read_frames(folder / "water.xtc"))
            for part, frames in parts.items():
                write_repeated(part, original, frames)
            expected = peer(arguments.gmx, folder).energies(folder / "water.xtc", range(1))
            options = ["--device", arguments.device, "--overwrite"]
            program = Mdflow("mdflow", [sys.executable, "-m", "mdflow"], folder / "water.tpr", options)
            # Kernels do not depend on the size, so one warm-up run serves all.
            if baseline is None:
                timed(program, short, parts[short], 1)
            runs = list(parts.items()) * arguments.repeats
            run_speed = speed([timed(program, part, frames, arguments.copies) for part, frames in runs])
            energies = program.energies(long, range(run_speed.long.frames))
            worst = max(agreement.check(energies, expected, run_speed.long.frames, 1, Gromacs.tolerance).values())
            ns_per_atom = 1e9 / (run_speed.frames_per_second * atoms)
            baseline = baseline or ns_per_atom
            print(
                f"{atoms:9}{ns_per_atom / baseline:7.2f}{ns_per_atom:12.2f}{run_speed.frames_per_second:10.1f}"
                f"{run_speed.start_up_seconds:12.1f}{run_speed.long.total_mb:9.0f}{worst:12.1e}",
                flush=True,
            )
            for part in parts:
                part.unlink()


if __name__ == "__main__":
    try:
        main()
    except (BenchmarkError, OSError) as error:
        sys.exit(f"error: {error}")
