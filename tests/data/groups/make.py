"""Write the default groups of `structure()` to default.ndx: `python make.py path/to/gmx`."""

import subprocess
import sys
import tempfile
from pathlib import Path

RESIDUES = ("NALA", "HSD", "NME", "LIG", "NA", "SOL", "CL-", "WAT", "TIP3", "CA", "Gly")
ATOMS = "N H HN H1 CA 1HA hb CB OG C O OT OT1 OC2 OXT MN1 MCB2"


def structure():
    """Return a GRO file in which each residue has every atom name."""
    labels = [(number, residue, name) for number, residue in enumerate(RESIDUES, 1) for name in ATOMS.split()]
    rows = [f"{number:5}{residue:<5}{name:>5}{0:5}" + f"{0:8.3f}" * 3 for number, residue, name in labels]
    return "\n".join(["Names", str(len(rows)), *rows, "3 3 3", ""])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        (Path(scratch) / "names.gro").write_text(structure())
        command = [
            sys.argv[1],
            "-nobackup",
            "make_ndx",
            "-f",
            "names.gro",
            "-o",
            Path(__file__).resolve().with_name("default.ndx"),
        ]
        subprocess.run(command, cwd=scratch, input="q\n", text=True, check=True)
