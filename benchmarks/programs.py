"""The two programs: how each is started, and how its energies are read back."""

import re
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, TypeAlias

import numpy as np
import xarray as xr
from timing import BenchmarkError

Energies: TypeAlias = dict[str, np.ndarray]
"""For each of mdflow's terms and for the potential, a value per frame in kJ/mol."""

GROMACS_NAMES = {
    "bond": ("Bond", "G96Bond", "Morse", "Harmonic Pot."),
    "angle": ("Angle", "G96Angle", "U-B", "Restr. Angles"),
    "dihedral": ("Proper Dih.", "Ryckaert-Bell.", "Fourier Dih."),
    "improper": ("Improper Dih.", "Per. Imp. Dih."),
    "cmap": ("CMAP Dih.",),
    "restraint": ("Position Rest.",),
    "lj14": ("LJ-14",),
    "coulomb14": ("Coulomb-14",),
    "lj_sr": ("LJ (SR)",),
    "dispersion_correction": ("Disper. corr.",),
    "coulomb_sr": ("Coulomb (SR)",),
    "coulomb_recip": ("Coul. recip.",),
    "potential": ("Potential",),
}


def output_of(*command: object, stdin: str = "") -> str:
    words = list(map(str, command))
    result = subprocess.run(words, input=stdin, capture_output=True, text=True)
    if result.returncode:
        raise BenchmarkError(f"{' '.join(words)} failed:\n{result.stderr}")
    return result.stdout


@dataclass(frozen=True)
class Program:
    """A program set up for one topology. It writes its results beside the trajectory."""

    name: ClassVar[str]
    executable: list[str]
    topology: Path
    options: list[str]

    def command(self, trajectory: Path) -> list[str]:
        raise NotImplementedError

    def energies(self, trajectory: Path) -> Energies:
        """What the last run on this trajectory gave."""
        raise NotImplementedError


class Mdflow(Program):
    name = "mdflow"

    def command(self, trajectory: Path) -> list[str]:
        files = [str(self.topology), str(trajectory), "-o", str(trajectory.with_suffix(".zarr"))]
        return [*self.executable, "run", *files, "--overwrite", *self.options]

    def energies(self, trajectory: Path) -> Energies:
        with xr.open_zarr(trajectory.with_suffix(".zarr"), chunks=None, consolidated=False) as store:
            terms = dict(zip(store.term.values.tolist(), store.energy.values.T, strict=True))
            return terms | {"potential": store.potential.values}


class Gromacs(Program):
    name = "GROMACS"

    @staticmethod
    def prefix(trajectory: Path) -> str:
        """Of the output files. mdrun refuses one that would give its own XTC the name of the input."""
        return f"{trajectory.with_suffix('')}-rerun"

    def command(self, trajectory: Path) -> list[str]:
        files = ["-s", str(self.topology), "-rerun", str(trajectory), "-deffnm", self.prefix(trajectory)]
        return [*self.executable, "-nobackup", "mdrun", *files, *self.options]

    def energies(self, trajectory: Path) -> Energies:
        table = trajectory.with_suffix(".xvg")
        files = ["-f", f"{self.prefix(trajectory)}.edr", "-o", table]
        every_term = "".join(f"{number}\n" for number in range(1, 100))
        output_of(*self.executable, "-nobackup", "energy", *files, "-xvg", "xmgrace", "-dp", stdin=every_term)
        legends = re.findall(r'^@ s\d+ legend "(.*)"', table.read_text(), flags=re.MULTILINE)
        time, *values = np.loadtxt(table, comments=("#", "@"), ndmin=2).T
        columns, zero = dict(zip(legends, values, strict=True)), np.zeros_like(time)
        return {term: sum((columns.get(name, zero) for name in names), zero) for term, names in GROMACS_NAMES.items()}

    def version(self) -> str:
        match = re.search(r"GROMACS version:\s*(\S+)", output_of(*self.executable, "--version"))
        return match[1] if match else "unknown"
