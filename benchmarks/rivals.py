"""Other ways to the same energies. Each is timed and checked beside the peer, as mdflow is."""

import os
import shlex
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from energies import Energies
from programs import Gromacs, Peer, output_of


def on_cores(cores: list[int]) -> list[str]:
    """The words that hold a command to these cores."""
    return ["taskset", "--cpu-list", ",".join(map(str, cores))]


def usable_cores(at_least: int) -> list[int]:
    cores = sorted(os.sched_getaffinity(0))
    if not 0 < at_least <= len(cores):
        raise ValueError(f"cores and processes must number from 1 to {len(cores)}, not {at_least}")
    return cores


@dataclass(frozen=True)
class Crowd(Gromacs):
    """Processes that each rerun the whole trajectory, on an equal share of the cores. The first one is checked."""

    shares: list[list[int]]
    needs_warm_up = False
    # Fewer threads make longer float32 sums than the peer's.
    tolerance = 3e-3

    def evaluated(self, frames: int) -> int:
        return len(self.shares) * frames

    def command(self, trajectory: Path) -> list[str]:
        lines = []
        for number, cores in enumerate(self.shares):
            words = super().command(trajectory)
            words[words.index("-deffnm") + 1] += f"-{number}" if number else ""
            threads = ["-ntmpi", "1", "-ntomp", str(len(cores)), "-pin", "off"]
            lines.append(f'{shlex.join([*on_cores(cores), *words, *threads])} & started="$started $!"')
        return [
            "sh",
            "-c",
            "\n".join([*lines, "for each in $started; do wait $each || failed=1; done; exit ${failed:-0}"]),
        ]


class OpenMM(Peer):
    """Its executable is an interpreter that has OpenMM and mdflow."""

    partial = True
    # Beside GROMACS's float32 sums: OpenMM does not shift Lennard-Jones, and GROMACS's dispersion correction gives the
    # shift back only as a uniform fluid would feel it.
    tolerance = 1e-3

    def command(self, trajectory: Path) -> list[str]:
        files = Path(__file__).with_name("openmm_loop.py"), self.topology, trajectory, trajectory.with_suffix(".txt")
        return [*self.executable, *map(str, files), *self.options]

    def energies(self, trajectory: Path, frames: range) -> Energies:
        return {"potential": np.loadtxt(trajectory.with_suffix(".txt"), ndmin=1)}

    def version(self) -> str:
        return output_of(*self.executable, "-c", "import openmm; print(openmm.__version__)").strip()
