"""Write topol.tpr, traj.trr and expected.npz of each short run in dynamics/."""

import argparse
import shutil
import tempfile
import zlib
from pathlib import Path

import formats
import numpy as np
from cases import NONLINEAR, REACTION_FIELD, SKEWED, SOLVENT, Case, Molecule, pme
from coordinates import distances, pack
from engine import Gromacs, tensor, virial
from generate import CUTOFF_MARGIN, HERE

from tests.helpers.support import frames_of

WATER = Molecule("WATER", 3, bond=0.1, angle=60.0)
WATER4 = Molecule("WATER4", 3, sites=1, bond=0.1, angle=60.0)
ALCOHOL = Molecule("ALCOHOL", 9, bond=0.1)
DUMBBELL = Molecule("DUMBBELL", 12, bond=0.22, angle=140.0)
HINGE = Molecule("HINGE", 5, bond=0.27, angle=100.0)

BAR = 16.6053906660  # in one kJ/mol/nm^3, with the atomic mass unit that GROMACS takes
EXACT_PAIRS = {"nstlist": 1, "verlet-buffer-tolerance": -1, "rlist": 0.9, "rcoulomb": 0.9, "rvdw": 0.9, "ld-seed": 1}
RELAXATION = {"integrator": "steep", "nsteps": 1000, "define": "-DFLEXIBLE"}
INTERVAL = 40
RUN = {
    "dt": 0.002,
    # The first step of a run is unlike the others. Starting at 1 keeps it out of the trajectory.
    "init-step": 1,
    "nsteps": 3 * INTERVAL - 1,
    "gen-vel": "yes",
    "comm-mode": "none",
    "lincs-order": 64,
    "lincs-iter": 8,
    **dict.fromkeys(("nstxout", "nstvout", "nstenergy", "nstcalcenergy"), INTERVAL),
}
PME = pme((25, 24, 21), 4) | {"dispcorr": "EnerPres"}
H_BONDS = {"constraints": "h-bonds"}
ALL_BONDS = {"constraints": "all-bonds"}
COUPLING = H_BONDS | {
    **{"tc-grps": "System", "ref-t": 300, "tau-t": 0.5, "nsttcouple": 10, "comm-mode": "linear", "nstcomm": INTERVAL},
    **{"pcoupltype": "semiisotropic", "ref-p": "1 1", "compressibility": "1e-3 1e-3", "tau-p": 2, "nstpcouple": 5},
}
SOLUTION = ((ALCOHOL, 4), (WATER, 16))
WITH_FLEXIBLE = (*SOLUTION, (SOLVENT, 3))
# Counted from 1: ALCOHOL has the atoms up to 36, WATER those up to 84, and SOLVENT the rest.
GROUPS = {
    "Whole": (4, 16, 19, 43, 44, 45, 85),
    "Partial": (37, 38, 39, 40, 47, 88, 89),
    "Single": (49, 92),
    "Bonded": (7, 8, 9, 26, 28),
}
FREEZING = H_BONDS | {"freezegrps": "Whole Partial Single", "freezedim": "Y Y Y N N Y Y Y N"}


def run(name: str, molecules: tuple[tuple[Molecule, int], ...], settings: dict[str, object]) -> Case:
    return Case(name, molecules, settings, SKEWED, force_field="constrained.itp")


RUNS = (
    run("unconstrained", ((ALCOHOL, 3), (SOLVENT, 10)), REACTION_FIELD),
    run("h-bonds", SOLUTION, PME | H_BONDS),
    run("all-bonds", ((DUMBBELL, 5),), REACTION_FIELD | ALL_BONDS),
    run("triangles", ((HINGE, 8), (SOLVENT, 5)), REACTION_FIELD | {"dt": 0.004}),
    run("sites", ((NONLINEAR, 5), (WATER4, 10)), PME | ALL_BONDS),
    run("velocity-verlet", ((HINGE, 3), *SOLUTION), REACTION_FIELD | H_BONDS | {"integrator": "md-vv"}),
    run("frozen", WITH_FLEXIBLE, REACTION_FIELD | FREEZING),
    run("frozen-bonds", ((ALCOHOL, 6),), REACTION_FIELD | H_BONDS | {"freezegrps": "Bonded", "freezedim": "N N Y"}),
    run("rescaling", SOLUTION[::-1], PME | COUPLING | {"tcoupl": "v-rescale", "pcoupl": "c-rescale"}),
    run("extended", SOLUTION, REACTION_FIELD | COUPLING | {"tcoupl": "nose-hoover", "pcoupl": "parrinello-rahman"}),
)


def grompp(gmx: Gromacs, settings: dict[str, object], coordinates: str) -> None:
    formats.write_mdp(gmx.folder / "grompp.mdp", EXACT_PAIRS | settings)
    # It warns that atoms have other names in the coordinate file, and of settings that sample badly.
    gmx.run("grompp", "-c", coordinates, "-n", "index.ndx", "-maxwarn", 4)


def relax(gmx: Gromacs, case: Case, rng: np.random.Generator) -> int:
    """Write the inputs of grompp, and confout.gro with molecules in their proper shapes. Returns the atom count."""
    positions = pack(case, rng)
    formats.write_force_fields(gmx.folder)
    formats.write_topology(gmx.folder / "topol.top", case, "")
    formats.write_gro(gmx.folder / "start.gro", case, positions, np.array(case.box))
    groups = {name: GROUPS[name] for name in str(case.settings.get("freezegrps", "")).split()}
    formats.write_index(gmx.folder / "index.ndx", {"System": range(1, len(positions) + 1), **groups})
    grompp(gmx, REACTION_FIELD | RELAXATION, "start.gro")
    gmx.run("mdrun", "-nt", 1)
    return len(positions)


def generate(gmx: Gromacs, case: Case, folder: Path) -> None:
    rng = np.random.default_rng(zlib.crc32(case.name.encode()))
    atoms = relax(gmx, case, rng)
    while True:
        grompp(gmx, RUN | case.settings | {"gen-seed": rng.integers(2**31)}, "confout.gro")
        columns = gmx.mdrun("-noconfout")
        frames = frames_of(gmx.folder / "traj.trr", atoms=atoms)
        pairs = np.array([distances(x, x, box) for x, box in zip(frames.positions, frames.box, strict=True)])
        if np.abs(pairs - EXACT_PAIRS["rlist"]).min() > CUTOFF_MARGIN:
            break

    step = np.rint(columns["Time"] / (RUN | case.settings)["dt"]).astype(int)
    volume = np.linalg.det(frames.box)[:, None, None]
    pressure, total_virial = tensor(columns, "Pres"), virial(columns)
    # The energy file holds only the trace of the kinetic tensor.
    kinetic_tensor = (pressure * volume / BAR - total_virial) / 2
    np.testing.assert_allclose(np.trace(kinetic_tensor, axis1=1, axis2=2), columns["Kinetic En."], rtol=1e-10)

    folder.mkdir(parents=True, exist_ok=True)
    for name in ("topol.tpr", "traj.trr"):
        shutil.copy(gmx.folder / name, folder)
    np.savez(
        folder / "expected.npz",
        step=step,
        pressure=pressure,
        total_virial=total_virial,
        kinetic_tensor=kinetic_tensor,
        surface_tension=columns["#Surf*SurfTen"],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gmx", help="the command of a double-precision GROMACS")
    command = parser.parse_args().gmx
    for case in RUNS:
        print(case.name)
        with tempfile.TemporaryDirectory() as scratch:
            generate(Gromacs(command, Path(scratch)), case, HERE.parent / "dynamics" / case.name)


if __name__ == "__main__":
    main()
