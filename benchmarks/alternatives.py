"""Other ways to compute the same energies. Each is timed and checked against the peer, as mdflow is."""

import os
import shlex
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from energies import Energies
from programs import Gromacs, Peer, output_of


def on_cores(cores: list[int]) -> list[str]:
    """Return the command prefix that restricts a command to these cores."""
    return ["taskset", "--cpu-list", ",".join(map(str, cores))]


def usable_cores(at_least: int) -> list[int]:
    """Return the cores that this process may use. Raise `ValueError` if there are fewer than `at_least`."""
    cores = sorted(os.sched_getaffinity(0))
    if not 0 < at_least <= len(cores):
        raise ValueError(f"cores and processes must number from 1 to {len(cores)}, not {at_least}")
    return cores


@dataclass(frozen=True)
class ConcurrentGromacs(Gromacs):
    """Several GROMACS reruns of the whole trajectory at once, each on its own cores. The first one is checked."""

    core_sets: list[list[int]]
    needs_warm_up = False
    # Fewer threads make longer float32 sums than the peer's.
    tolerance = 3e-3

    def evaluated(self, frames: int) -> int:
        return len(self.core_sets) * frames

    def command(self, trajectory: Path) -> list[str]:
        lines = []
        for number, cores in enumerate(self.core_sets):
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
    """The loop in `openmm_loop.py`. Its executable is a Python interpreter that has OpenMM and mdflow."""

    partial = True
    # GROMACS sums in float32. Also, OpenMM does not shift Lennard-Jones, and GROMACS's dispersion correction undoes the
    # shift exactly only for a uniform fluid.
    tolerance = 1e-3

    def command(self, trajectory: Path) -> list[str]:
        files = Path(__file__).with_name("openmm_loop.py"), self.topology, trajectory, trajectory.with_suffix(".txt")
        return [*self.executable, *map(str, files), *self.options]

    def energies(self, trajectory: Path, frames: range) -> Energies:
        return {"potential": np.loadtxt(trajectory.with_suffix(".txt"), ndmin=1)}

    def version(self) -> str:
        return output_of(*self.executable, "-c", "import openmm; print(openmm.__version__)").strip()
