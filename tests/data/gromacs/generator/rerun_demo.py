"""Write demo-rerun.npz: GROMACS's energies for the frames of workflows/demo."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from engine import Gromacs, energy_by_term

from mdflow.results.compare.names import GROMACS_NAMES
from tests.helpers.support import DATA, DEMO


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gmx", help="the command of a double-precision GROMACS")
    with tempfile.TemporaryDirectory() as scratch:
        gmx = Gromacs(parser.parse_args().gmx, Path(scratch))
        columns = gmx.mdrun("-s", DEMO / "topol.tpr", "-rerun", DEMO / "traj.xtc")
    np.savez(
        DATA / "gromacs" / "demo-rerun.npz",
        term=list(GROMACS_NAMES),
        time=columns["Time"],
        energy=energy_by_term(columns),
    )


if __name__ == "__main__":
    main()
