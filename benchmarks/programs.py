"""The programs that are timed: how each is started, and how its results are read back."""

import json
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import xarray as xr
from energies import EVERY_COLUMN, Energies, by_term, read_xvg, unknown_terms
from timing import BenchmarkError


def output_of(*command: object, stdin: str = "") -> str:
    """Run a command and return its standard output. Raise `BenchmarkError` if it fails."""
    words = list(map(str, command))
    result = subprocess.run(words, input=stdin, capture_output=True, text=True)
    if result.returncode:
        raise BenchmarkError(f"{' '.join(words)} failed:\n{result.stderr}")
    return result.stdout


def quoted(text: object) -> str:
    """Return the text as a TOML string."""
    return json.dumps(str(text), ensure_ascii=False)


@dataclass(frozen=True)
class Program:
    """A program set up for one topology: one row of the report. It writes its results beside the trajectory."""

    name: str
    executable: list[str]
    topology: Path
    options: list[str]
    partial: ClassVar[bool] = False
    """Whether its terms are meant to differ from the peer's, so that only those in common are checked."""
    needs_warm_up: ClassVar[bool] = True
    """Whether it needs an untimed first run. It does not if an earlier row fills the same caches."""

    def command(self, trajectory: Path) -> list[str]:
        """Return the command line that evaluates this trajectory. mdflow's can also list it several times."""
        raise NotImplementedError

    def evaluated(self, frames: int) -> int:
        """Return how many frames the command evaluates, given a trajectory of this many."""
        return frames

    def checked_frames(self, frames: int, period: int) -> range:
        """Return the frames to check in a trajectory that repeats with `period`. The n-th is a copy of frame n."""
        return range(frames)

    def energies(self, trajectory: Path, frames: range) -> Energies:
        """Return the results for these frames from the last run on this trajectory."""
        raise NotImplementedError


class Mdflow(Program):
    """`mdflow run` on a topology and a trajectory, without a workflow file."""

    def command(self, trajectory: Path, copies: int = 1) -> list[str]:
        files = [str(self.topology), *copies * [str(trajectory)], "-o", str(trajectory.with_suffix(".zarr"))]
        return [*self.executable, "run", *files, *self.options]

    def energies(self, trajectory: Path, frames: range) -> Energies:
        with xr.open_zarr(trajectory.with_suffix(".zarr"), chunks=None, consolidated=False) as store:
            terms = dict(zip(store.term.values.tolist(), store.energy.values.T, strict=True))
            return terms | {"potential": store.potential.values}


class Workflow(Program):
    """`mdflow run` on a workflow file that names only the files. The options set everything else."""

    def command(self, trajectory: Path, copies: int = 1) -> list[str]:
        workflow = trajectory.with_suffix(".toml")
        files = {
            "topology": quoted(self.topology.resolve()),
            "trajectory": f"[{', '.join(copies * [quoted(trajectory)])}]",
            "output": quoted(trajectory.with_suffix(".zarr")),
        }
        workflow.write_text("".join(f"{key} = {value}\n" for key, value in files.items()), encoding="utf-8")
        return [*self.executable, "run", str(workflow), *self.options]


class Peer(Program):
    """A program other than mdflow, against which mdflow is timed and checked."""

    tolerance: ClassVar[float]
    """The relative difference that is allowed between its results and those that they are compared with."""

    def version(self) -> str:
        raise NotImplementedError


class Gromacs(Peer):
    """`gmx mdrun -rerun`."""

    # It adds pairs up in float32. For 97,523 atoms its Coulomb (SR) is off by up to 400 kJ/mol, or 3e-4.
    tolerance = 1e-3

    @staticmethod
    def prefix(trajectory: Path) -> str:
        """Return the prefix of the output files. mdrun refuses one that would give its own XTC the input's name."""
        return f"{trajectory.with_suffix('')}-rerun"

    def command(self, trajectory: Path) -> list[str]:
        files = ["-s", str(self.topology), "-rerun", str(trajectory), "-deffnm", self.prefix(trajectory)]
        return [*self.executable, "-nobackup", "mdrun", *files, *self.options]

    def energies(self, trajectory: Path, frames: range) -> Energies:
        columns = self.columns(trajectory)
        return by_term(columns) | unknown_terms(columns) | {"potential": columns["Potential"]}

    def columns(self, trajectory: Path) -> Energies:
        """Return all the columns of the last run's energy file, under GROMACS's names."""
        table = trajectory.with_suffix(".xvg")
        files = ["-f", f"{self.prefix(trajectory)}.edr", "-o", table]
        output_of(*self.executable, "-nobackup", "energy", *files, "-xvg", "xmgrace", "-dp", stdin=EVERY_COLUMN)
        return read_xvg(table)

    def version(self) -> str:
        match = re.search(r"GROMACS version:\s*(\S+)", output_of(*self.executable, "--version"))
        return match[1] if match else "unknown"
