"""Run GROMACS and put its numbers into mdflow's terms."""

import os
import shlex
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.energies import EVERY_COLUMN, by_term, read_xvg

ENVIRONMENT = {
    # The analytical Ewald kernel is far closer to erfc than the tabulated one.
    "GMX_NBNXN_EWALD_ANALYTICAL": "1",
    # Domain decomposition sorts virtual sites into cells before it builds them, and so misses their pairs.
    "GMX_DD_SINGLE_RANK": "0",
    "GMX_MAXBACKUP": "-1",
    "OMP_NUM_THREADS": "1",
}


@dataclass(frozen=True)
class Gromacs:
    """A gmx command, and the folder that it works in."""

    command: str
    folder: Path

    def run(self, *arguments: object, stdin: str = "") -> None:
        command = [*shlex.split(self.command), *map(str, arguments)]
        result = subprocess.run(
            command, cwd=self.folder, env=os.environ | ENVIRONMENT, input=stdin, capture_output=True, text=True
        )
        if result.returncode:
            raise RuntimeError(f"{shlex.join(command)} failed:\n{result.stderr}")

    def mdrun(self, *arguments: object) -> dict[str, np.ndarray]:
        """Run on one thread with the TPR's own cut-off and grid, and return the energy file's columns."""
        self.run("mdrun", "-nt", 1, "-notunepme", *arguments)
        self.run("energy", "-dp", stdin=EVERY_COLUMN)
        return read_xvg(self.folder / "energy.xvg")


def energy_by_term(columns: dict[str, np.ndarray]) -> np.ndarray:
    """(frame, term), in the order of GROMACS_NAMES."""
    energy = np.stack(list(by_term(columns).values()), axis=1)
    np.testing.assert_allclose(energy.sum(axis=1), columns["Potential"], rtol=1e-6, err_msg="a term has no label")
    return energy


def tensor(columns: dict[str, np.ndarray], name: str) -> np.ndarray:
    """(frame, 3, 3)"""
    return np.array([[columns[f"{name}-{i}{j}"] for j in "XYZ"] for i in "XYZ"]).transpose(2, 0, 1)


def virial(columns: dict[str, np.ndarray]) -> np.ndarray:
    """(frame, 3, 3), as sum(r_i f_j)."""
    return -2 * tensor(columns, "Vir")
