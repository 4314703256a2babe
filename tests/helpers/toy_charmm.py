"""A PSF for the invented force field in data/charmm: two rings, CMAP, three kinds of lone pair, water and ions."""

from functools import cache
from itertools import combinations
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from tests.helpers.support import DATA

FILES = [DATA / "charmm" / "toy.prm", DATA / "charmm" / "solvent.str"]
MASSES = {"C": 12.011, "N": 14.007, "O": 15.999, "H": 1.008, "X": 35.45, "L": 0.0, "S": 22.99, "A": 35.45}

WATER = [("OH2", "OW", -0.8), ("H1", "HW", 0.4), ("H2", "HW", 0.4)]
RESIDUES = {
    ("PEP", "7", "TOY"): [
        *[("C0", "CQ", 0.5), ("N1", "NQ", -0.3), ("CA", "CR", 0.1), ("C", "CQ", 0.55), ("N2", "NQ", -0.45)],
        *[("O", "OQ", -0.3), ("HN", "HQ", 0.3), ("O0", "OQ", -0.5), ("CB", "CR", 0.02), ("CG", "CR", -0.04)],
    ],
    ("PEP", "7A", "TOY"): [
        *[("CD", "CR", 0.12), ("CT", "CR", 0.1), ("CU", "CR", -0.03), ("CV", "CR", 0.06), ("CL", "XQ", -0.2)],
        *[("LP1", "LPQ", 0.05), ("LP2", "LPQ", -0.2), ("HA", "HQ", 0.09)],
    ],
    ("SOLV", "1", "TIP3"): WATER,
    ("SOLV", "2", "TIP3"): WATER,
    ("SOLV", "3", "TIP4"): [("OH2", "OW", 0.0), ("H1", "HW", 0.5), ("H2", "HW", 0.5), ("OM", "LPQ", -1.0)],
    ("IONS", "1", "SOD"): [("SOD", "SQ", 1.0)],
    ("IONS", "2", "CLA"): [("CLA", "AQ", -1.0)],
}
ATOMS = [(*residue, *atom) for residue, atoms in RESIDUES.items() for atom in atoms]
BONDS = [(0, 1), (1, 2), (2, 3), (3, 4), (3, 5), (4, 6), (0, 7), (2, 8), (8, 9), (9, 10), (10, 1), (4, 11), (11, 12)]
BONDS += [(12, 13), (13, 11), (0, 14), (2, 17), *((o, o + h) for o in (18, 21, 24) for h in (1, 2))]
LONE_PAIRS = [((15, 14, 0), (1.6, 0, 0)), ((16, 5, 3, 2), (0.35, 110, 60)), ((27, 24, 25, 26), (-0.15, 0, 0))]


def psf_text(types=None):
    """Return the text of the PSF. `types` maps atom types to other names to write for them."""
    near = [sorted(a + b - atom for a, b in BONDS if atom in (a, b)) for atom in range(len(ATOMS))]
    angles = [(a, b, c) for b, others in enumerate(near) for a, c in combinations(others, 2)]
    dihedrals = [(a, b, c, d) for b, c in BONDS for a in near[b] for d in near[c] if len({a, b, c, d}) == 4]

    def listed(rows):
        numbers = [f"{atom + 1:10}" for row in rows for atom in row]
        return "".join("".join(numbers[k : k + 8]) + "\n" for k in range(0, len(numbers), 8))

    def section(name, rows):
        return f"{len(rows):10} !{name}\n{listed(rows) or chr(10)}\n"

    text = f"PSF EXT CMAP XPLOR\n\n{1:10} !NTITLE\n* toy\n\n{len(ATOMS):10} !NATOM\n"
    for number, (*labels, kind, charge) in enumerate(ATOMS, 1):
        columns = "".join(f" {label:8}" for label in (*labels, (types or {}).get(kind, kind)))
        text += f"{number:10}{columns}{charge:12.6f}{MASSES[kind[0]]:14.4f}{0:12}\n"
    text += "\n" + section("NBOND: bonds", [*BONDS, (19, 20), (22, 23)]) + section("NTHETA: angles", angles)
    text += section("NPHI: dihedrals", dihedrals) + section("NIMPHI: impropers", [(3, 2, 4, 5), (4, 3, 11, 6)])
    text += f"{0:10} !NNB\n\n{listed([[-1]] * len(ATOMS))}\n{len(LONE_PAIRS):10}{11:10} !NUMLP NUMLPH\n"
    for (atoms, geometry), first in zip(LONE_PAIRS, (1, 4, 8), strict=True):
        text += f"{len(atoms) - 1:10}{first:10}   F{''.join(f'{value:14.5f}' for value in geometry)}\n"
    return text + listed([atoms for atoms, _ in LONE_PAIRS]) + "\n" + section("NCRTERM", [(0, 1, 2, 3, 1, 2, 3, 4)])


def write_psf(folder, text=None):
    """Write the PSF, or `text` in its place, to toy.psf in `folder`, and return the path."""
    (folder / "toy.psf").write_text(text or psf_text())
    return folder / "toy.psf"


def openmm_system(psf, files=FILES, box=None, **options):
    """Return the System that OpenMM builds from the PSF and the parameter files, with flexible water."""
    from openmm import app

    structure = app.CharmmPsfFile(str(psf), periodicBoxVectors=box)
    return structure.createSystem(app.CharmmParameterSet(*map(str, files)), rigidWater=False, **options)


@cache
def positions():
    """Return two frames near an energy minimum, with the molecules close together, in nm."""
    import openmm

    rng = np.random.default_rng(3)
    with TemporaryDirectory() as folder:
        system = openmm_system(write_psf(Path(folder)))
    context = openmm.Context(system, openmm.VerletIntegrator(1), openmm.Platform.getPlatformByName("Reference"))
    context.setPositions(rng.uniform(0, 0.8, (len(ATOMS), 3)))
    context.computeVirtualSites()
    openmm.LocalEnergyMinimizer.minimize(context, maxIterations=400)
    relaxed = context.getState(getPositions=True).getPositions(asNumpy=True)._value
    return relaxed + rng.normal(0, 0.004, (2, len(ATOMS), 3))
