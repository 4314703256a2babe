"""Write demo-groups.npz: GROMACS's energies between the water, residues and ions of workflows/demo."""

import argparse
import itertools
import tempfile
from pathlib import Path

import numpy as np
from engine import Gromacs

from mdflow.io.topology import read_topology
from tests.helpers.support import DATA, DEMO

FRAMES, RESIDUES = 3, 8


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gmx", help="the command of a double-precision GROMACS")
    parser.add_argument("single", help="that of a single-precision one, which rounds the parameters as the demo's TPR")
    commands = parser.parse_args()
    atoms = read_topology(DEMO / "topol.tpr").atoms
    members = {"water": atoms.residue_names == "SOL"}
    members |= {f"{atoms.residue_names[atoms.residues == n][0]}{n + 1}": atoms.residues == n for n in range(RESIDUES)}
    members["rest"] = ~np.any(list(members.values()), axis=0)
    solvent = atoms.residue_names[np.unique(atoms.residues, return_index=True)[1]][RESIDUES:]
    index = members | {"System": atoms.residues >= 0}

    with tempfile.TemporaryDirectory() as scratch:
        gmx, folder = Gromacs(commands.gmx, Path(scratch)), Path(scratch)
        # Energy groups need a new TPR, and so the topology again.
        gmx.run("editconf", "-f", DEMO / "topol.tpr", "-o", "all.gro")
        gmx.run(
            "trjconv", "-s", DEMO / "topol.tpr", "-f", "all.gro", "-o", "peptide.gro", "-pbc", "mol", stdin="Protein"
        )
        gmx.run("pdb2gmx", "-f", "peptide.gro", "-ff", "amber99sb-ildn", "-water", "tip3p", "-ignh")
        with (folder / "topol.top").open("a") as file:
            file.writelines(f"{name} {len(list(run))}\n" for name, run in itertools.groupby(solvent))
        lines = (f"[ {name} ]\n" + "".join(f"{n + 1}\n" for n in np.flatnonzero(mask)) for name, mask in index.items())
        (folder / "index.ndx").write_text("".join(lines))
        (folder / "grompp.mdp").write_text(f"{(DEMO / 'md.mdp').read_text()}energygrps = {' '.join(members)}\n")
        Gromacs(commands.single, folder).run("grompp", "-c", "all.gro", "-n")
        columns = gmx.mdrun("-rerun", DEMO / "traj.xtc")

    matrix = np.zeros((FRAMES, len(members), len(members), 2))
    for (i, a), (j, b) in itertools.combinations_with_replacement(enumerate(members), 2):
        energies = [columns[f"{name}:{a}-{b}"][:FRAMES] for name in ("LJ-SR", "Coul-SR")]
        matrix[:, i, j] = matrix[:, j, i] = np.transpose(energies)
    np.savez_compressed(DATA / "gromacs" / "demo-groups.npz", groups=list(members), interaction=matrix)


if __name__ == "__main__":
    main()
