"""Build the Amber cases with tleap, run them with sander, and keep sander's energies and forces for each frame."""

import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import parmed
from parmed.amber import NetCDFRestart
from parmed.tools import changeLJPair
from scipy.io import netcdf_file

KJ_PER_KCAL = 4.184
NM_PER_ANGSTROM = 0.1

# The energies that follow the total in sander's force dump, in its order. CMAP is only part of the total.
DUMPED_TERMS = ("lj_sr", "electrostatics", "hbond", "bond", "angle", "dihedral", "lj14", "coulomb14")


@dataclass(frozen=True)
class Pme:
    """Ewald settings, in nm."""

    cutoff: float
    alpha: float
    grid: tuple[int, int, int]
    order: int


@dataclass(frozen=True)
class Case:
    """tleap commands that leave a unit called `system`, and how sander runs it."""

    leap: str
    dynamics: str
    pme: Pme | None = None
    velocities: bool = False
    lj_pair: tuple[str, str, float, float] | None = None  # two masks, Rmin in angstroms and depth in kcal/mol


CASES = {
    "opc": Case(
        leap="""
            source leaprc.protein.ff19SB
            source leaprc.water.opc
            system = sequence {ACE ALA NME}
            solvateOct system OPCBOX 5.5 0.8
            addIons system Na+ 1 Cl- 1
        """,
        dynamics="ntc=2, ntf=2, tol=1e-8, dt=0.002, ntp=1, taup=0.5, iwrap=1",
        pme=Pme(cutoff=0.7, alpha=4.8, grid=(36, 36, 36), order=5),
        velocities=True,
        lj_pair=("@%Na+", "@%OW", 3.3, 0.12),
    ),
    "tip5p": Case(
        leap="""
            loadAmberParams parm10.dat
            source leaprc.water.tip3p
            loadAmberParams frcmod.tip5p
            system = copy TP5
            solvateBox system TIP5PBOX {6.0 6.5 7.0} 0.8
        """,
        dynamics="ntc=2, ntf=2, tol=1e-8, dt=0.002",
        pme=Pme(cutoff=0.7, alpha=4.8, grid=(30, 32, 36), order=5),
    ),
    "vacuum": Case(
        leap="""
            source leaprc.protein.ff14SB
            source leaprc.GLYCAM_06j-1
            peptide = sequence {ACE SER PHE LYS NME}
            sugar = sequence {ROH 0YB}
            translate sugar {0 0 9}
            system = combine {peptide sugar}
        """,
        dynamics="ntc=1, ntf=1, dt=0.001",
    ),
}


def build(case: Case, work: Path) -> None:
    """Write system.prmtop and start.rst7."""
    (work / "leap.in").write_text(f"{case.leap}\nsaveAmberParm system system.prmtop start.rst7\nquit\n")
    subprocess.run(["tleap", "-f", "leap.in"], cwd=work, check=True, stdout=subprocess.DEVNULL)
    path = work / "system.prmtop"
    if case.lj_pair:
        topology = parmed.load_file(str(path))
        changeLJPair(topology, *case.lj_pair).execute()
        topology.write_parm(str(path))
    path.write_text(re.sub(r"DATE = \S+ +\S+", "DATE = 01/01/00  00:00:00", path.read_text(), count=1))


def sander(work: Path, pme: Pme | None, control: str, files: str, *, vdwmeth: int = 0, dump: bool = False) -> None:
    """Run sander on system.prmtop, with `control` added to its &cntrl."""
    if pme is None:
        namelists = f"&cntrl {control}, ntb=0, igb=6, cut=999.0 /\n"
    else:
        nx, ny, nz = pme.grid
        skin = 0.0 if dump else 0.5  # the dump counts every pair in the neighbour list, beyond the cut-off too
        namelists = (
            f"&cntrl {control}, cut={pme.cutoff / NM_PER_ANGSTROM:g} /\n"
            f"&ewald ew_coeff={pme.alpha * NM_PER_ANGSTROM:g}, nfft1={nx}, nfft2={ny}, nfft3={nz}, order={pme.order},\n"
            f"  vdwmeth={vdwmeth}, netfrc=0, opt_infl=0, skinnb={skin} /\n"
        )
    if dump:
        namelists += "&debugf do_debugf=1, dumpfrc=1 /\n"
    (work / "mdin").write_text(f"mdflow\n{namelists}")
    subprocess.run(["sander", "-O", "-p", "system.prmtop", *files.split()], cwd=work, check=True)


def simulate(case: Case, work: Path) -> None:
    """Minimise, equilibrate, and write three frames to traj.nc."""
    sander(work, case.pme, "imin=1, maxcyc=100, ncyc=100, ntc=2, ntf=2", "-c start.rst7 -r minimised.rst7")
    dynamics = f"{case.dynamics}, ntt=3, gamma_ln=5.0, temp0=300.0, ig=7"
    sander(work, case.pme, f"{dynamics}, nstlim=1000, tempi=300.0", "-c minimised.rst7 -r warm.rst7")
    output = f"ntwx=100, ntwv={-1 if case.velocities else 0}"
    sander(work, case.pme, f"{dynamics}, nstlim=300, irest=1, ntx=5, {output}", "-c warm.rst7 -x traj.nc")


def read_frames(path: Path) -> list[tuple[np.ndarray, np.ndarray | None]]:
    """Each frame's coordinates and its cell, as lengths and angles."""
    with netcdf_file(path, mmap=False) as file:
        variables = file.variables
        coordinates = variables["coordinates"][:].astype(float)
        if "cell_lengths" not in variables:
            return [(frame, None) for frame in coordinates]
        cells = np.hstack([variables["cell_lengths"][:], variables["cell_angles"][:]]).astype(float)
    return list(zip(coordinates, cells, strict=True))


def evaluate(work: Path, pme: Pme | None, coordinates: np.ndarray, cell: np.ndarray | None, vdwmeth: int = 0) -> dict:
    """One frame's energies and forces, from the force dump, which has 16 digits where mdout has four decimals."""
    atoms = len(coordinates)
    restart = NetCDFRestart.open_new(str(work / "frame.ncrst"), atoms, box=cell is not None, vels=False)
    restart.coordinates = coordinates
    restart.time = 0.0
    if cell is not None:
        restart.box = cell
    restart.close()

    dump = work / "forcedump.dat"
    dump.unlink(missing_ok=True)
    sander(work, pme, "nstlim=1, ntc=1, ntf=1", "-c frame.ncrst", vdwmeth=vdwmeth, dump=True)
    text = dump.read_text()

    def numbers_after(heading: str, count: int) -> np.ndarray:
        return KJ_PER_KCAL * np.array(text.partition(heading)[2].split()[:count], dtype=float)

    total, *energies = numbers_after("START of Energies", 1 + len(DUMPED_TERMS))
    result = dict(zip(DUMPED_TERMS, energies, strict=True))
    del result["hbond"]
    result["cmap"] = round(total - sum(energies), 9) + 0.0
    result["forces"] = numbers_after("Total Force", 3 * atoms).reshape(atoms, 3) / NM_PER_ANGSTROM
    return result


def workflow(pme: Pme | None) -> str:
    """The mdflow workflow with sander's settings."""
    if pme is None:
        nonbonded = ['method = "none"']
    else:
        nonbonded = [
            'method = "pme"',
            f"cutoff = {pme.cutoff}",
            'lj_modifier = "none"',
            'coulomb_modifier = "none"',
            "dispersion_correction = false",
            f"ewald_alpha = {pme.alpha}",
            f"pme_grid = {list(pme.grid)}",
            f"pme_order = {pme.order}",
        ]
    inputs = ['topology = "system.prmtop"', 'trajectory = "traj.nc"']
    return "\n".join([*inputs, "", "[nonbonded]", *nonbonded, "", "[energy]", "[forces]", ""])


def make(case: Case, work: Path, folder: Path) -> None:
    build(case, work)
    simulate(case, work)
    results = []
    for frame in read_frames(work / "traj.nc"):
        result = evaluate(work, case.pme, *frame)
        if case.pme:
            corrected = evaluate(work, case.pme, *frame, vdwmeth=1)
            result["sander_dispersion_correction"] = corrected["lj_sr"] - result["lj_sr"]
        results.append(result)

    folder.mkdir(exist_ok=True)
    shutil.copy(work / "system.prmtop", folder)
    shutil.copy(work / "traj.nc", folder)
    (folder / "workflow.toml").write_text(workflow(case.pme))
    np.savez_compressed(folder / "expected.npz", **{key: [result[key] for result in results] for key in results[0]})


if __name__ == "__main__":
    for name, case in CASES.items():
        with tempfile.TemporaryDirectory() as work:
            make(case, Path(work), Path(__file__).parent / name)
