"""Write demo-rerun.npz: GROMACS's energies for the frames of workflows/demo."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from engine import TERMS, Gromacs, energy_by_term

DATA = Path(__file__).resolve().parents[1]
DEMO = DATA.parents[2] / "workflows" / "demo"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gmx", help="the command of a double-precision GROMACS")
    with tempfile.TemporaryDirectory() as scratch:
        gmx = Gromacs(parser.parse_args().gmx, Path(scratch))
        columns = gmx.mdrun("-s", DEMO / "topol.tpr", "-rerun", DEMO / "traj.xtc")
    np.savez(DATA / "demo-rerun.npz", term=list(TERMS), time=columns["Time"], energy=energy_by_term(columns))


if __name__ == "__main__":
    main()
