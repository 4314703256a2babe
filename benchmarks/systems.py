"""Build a system with GROMACS: FOLDER/KIND.tpr, and a few frames of its dynamics in FOLDER/KIND.xtc."""

import argparse
import math
import shlex
import shutil
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import alkane
import lipid
from harness import CORES
from programs import output_of
from timing import BenchmarkError

STEPS_A_FRAME = 10
MAX_CELL_THREADS = 8
"""The most threads for preparing a cell, which may have 2,100 atoms. GROMACS needs a few hundred for each thread."""
WATERS_A_CUBIC_NM, MAX_WATER_CELL_NM = 33.17, 5.5
WATER_MODELS = {3: ("tip3p", "spc216.gro"), 4: ("tip4pew", "tip4p.gro")}
"""For each number of sites, the model and GROMACS's equilibrated box of such molecules."""
WATER_TOPOLOGY = """#include "amber99sb-ildn.ff/forcefield.itp"
#include "amber99sb-ildn.ff/{}.itp"
[ system ]
water
[ molecules ]
SOL {}
"""
BILAYER_WATER_NM = 3.4
"""The thickness of the water between a bilayer and its image."""
BILAYER_TOPOLOGY = """{}#include "charmm27.ff/tips3p.itp"
[ system ]
DMPC in water
[ molecules ]
{}"""
SOLUTE_TOPOLOGY = """{}[ atomtypes ]
OW 8 16.00 0 A 0.315061 0.636386
HW 1 1.008 0 A 0 0
{}#include "amber99sb-ildn.ff/tip3p.itp"
[ system ]
hexadecane in water
[ molecules ]
ALK 1
SOL {}
"""

Settings = dict[str, object]
PME: Settings = {"coulombtype": "PME", "fourierspacing": 0.12}
WATER = PME | {"rcoulomb": 1.0, "rvdw": 1.0, "DispCorr": "EnerPres", "dt": 0.002}
MELT = PME | {"rcoulomb": 1.2, "rvdw": 1.2, "vdw-modifier": "force-switch", "rvdw-switch": 1.0, "dt": 0.001}
BILAYER = MELT | {"constraints": "h-bonds", "dt": 0.002}
DECOUPLING: Settings = {
    **{"free-energy": "yes", "couple-moltype": "ALK", "couple-lambda0": "vdw-q", "couple-lambda1": "none"},
    **{"couple-intramol": "yes", "sc-alpha": 0.5, "sc-power": 1},
    "coul-lambdas": " ".join(f"{min(state / 4, 1):g}" for state in range(20)),
    "vdw-lambdas": " ".join(f"{max(state - 4, 0) / 15:.4f}" for state in range(20)),
    **{"init-lambda-state": 2, "calc-lambda-neighbors": -1, "nstcalcenergy": 1, "nstdhdl": 1},
}
"""Twenty states. In the run's own, the charges are half off, which costs mdflow the most."""
ROUGH: Settings = {"coulombtype": "reaction-field", "rcoulomb": 0.8, "rvdw": 0.8}
"""A short cutoff without a mesh, which prepares a cell as well as PME does, in a fraction of the time."""
MINIMISATION: Settings = {"integrator": "steep", "nsteps": 50}


def dynamics(kelvin: float, steps: int) -> Settings:
    bath = {"tcoupl": "v-rescale", "tc-grps": "System", "tau-t": 0.1, "ref-t": kelvin, "ld-seed": 1}
    return bath | {"nsteps": steps, "gen-vel": "yes", "gen-temp": kelvin, "gen-seed": 1}


def recording(frames: int) -> Settings:
    return dynamics(300, STEPS_A_FRAME * (frames - 1)) | {"nstxout-compressed": STEPS_A_FRAME}


def atoms_in(gro: Path) -> int:
    with gro.open() as lines:
        next(lines)
        return int(next(lines))


@dataclass(frozen=True)
class Builder:
    """A builder of systems, which runs GROMACS in a scratch folder.

    The method of each kind returns a GRO file, the text of its topology, and its MDP settings.
    """

    gmx: list[str]
    scratch: Path

    def simulate(self, start: Path, topology: str, settings: Settings, *options: str, threads: int = CORES) -> Path:
        """Run a simulation, and return the GRO file of its last frame. The run's other files are beside it."""
        stem = self.scratch / f"{start.stem}-run"
        top, mdp, tpr = (stem.with_suffix(suffix) for suffix in (".top", ".mdp", ".tpr"))
        top.write_text(topology)
        mdp.write_text("".join(f"{key} = {value}\n" for key, value in settings.items()))
        output_of(*self.gmx, "grompp", "-f", mdp, "-c", start, "-p", top, "-o", tpr, "-po", f"{stem}-all.mdp")
        # These runs are shorter than a GPU's start-up. A minimisation would dump rejected steps in the current folder.
        environment = "GMX_DISABLE_GPU_DETECTION=1", "GMX_SUPPRESS_DUMP=1"
        mdrun = ["env", *environment, *self.gmx, "mdrun", "-ntmpi", 1, "-pin", "off"]
        output_of(*mdrun, "-ntomp", threads, "-deffnm", stem, *options)
        return stem.with_suffix(".gro")

    def water(self, atoms: int, sites: int = 3) -> tuple[Path, str, Settings]:
        """Build a cube of rigid TIP3P water, from copies of a minimised cell."""
        cell, box = self.scratch / "cell.gro", self.scratch / "box.gro"
        model, solvent = WATER_MODELS[sites]
        edge = (atoms / sites / WATERS_A_CUBIC_NM) ** (1 / 3)
        side = math.ceil(edge / MAX_WATER_CELL_NM)
        output_of(*self.gmx, "solvate", "-cs", solvent, "-box", *3 * [edge / side], "-o", cell)
        topology = WATER_TOPOLOGY.format(model, atoms_in(cell) // sites)
        # Only dynamics leaves the molecules whole, as copying needs them.
        for stage in (MINIMISATION, dynamics(300, 100)):
            cell = self.simulate(cell, topology, ROUGH | stage, threads=min(CORES, MAX_CELL_THREADS))
        output_of(*self.gmx, "genconf", "-f", cell, "-nbox", side, side, side, "-o", box)
        return box, WATER_TOPOLOGY.format(model, atoms_in(box) // sites), WATER

    def four_site_water(self, atoms: int) -> tuple[Path, str, Settings]:
        """Build such a cube of TIP4P-Ew water."""
        box, topology, settings = self.water(atoms, sites=4)
        # mdflow rebuilds the virtual sites, and a rerun takes them as rounded. The usual precision would part the two
        # mesh energies by 2.5e-3.
        return box, topology, settings | {"compressed-x-precision": 10_000}

    def solute(self, atoms: int) -> tuple[Path, str, Settings]:
        """Build that water around one hexadecane, which a free-energy run decouples."""
        water, chain, box = self.water(atoms)[0], self.scratch / "chain.gro", self.scratch / "solution.gro"
        chain.write_text(alkane.single_chain())
        edges = water.read_text().splitlines()[-1].split()
        output_of(*self.gmx, "solvate", "-cp", chain, "-cs", water, "-box", *edges, "-o", box)
        waters = (atoms_in(box) - len(alkane.ELEMENTS)) // 3
        parameters, header, molecule = alkane.molecule_type().partition("[ pairtypes ]")
        topology = SOLUTE_TOPOLOGY.format(parameters, header + molecule, waters)
        # Solvation leaves waters so close to the chain's hydrogens that the first steps could tear it apart.
        box = self.simulate(box, topology, ROUGH | MINIMISATION, threads=min(CORES, MAX_CELL_THREADS))
        return box, topology, WATER | {"constraints": "h-bonds"} | DECOUPLING

    def melt(self, atoms: int) -> tuple[Path, str, Settings]:
        """Build copies of a small cell of hexadecane, which is melted and cooled at the liquid's density."""
        cell, box = self.scratch / "cell.gro", self.scratch / "box.gro"
        cell.write_text(alkane.crystal())
        topology = alkane.topology(alkane.CRYSTAL_ATOMS)
        for stage in (MINIMISATION, dynamics(1500, 5000), dynamics(300, 1000)):
            cell = self.simulate(cell, topology, ROUGH | stage, threads=min(CORES, MAX_CELL_THREADS))
        copies = atoms / alkane.CRYSTAL_ATOMS
        side = max(round(copies ** (1 / 3)), 1)
        output_of(*self.gmx, "genconf", "-f", cell, "-nbox", side, side, max(round(copies / side**2), 1), "-o", box)
        return box, alkane.topology(atoms_in(box)), MELT

    def dmpc(self) -> tuple[list[str], str]:
        """Return the GRO lines of a small bilayer, and the part of a topology that defines its lipid as `Other`."""
        rough, ordered, top = (self.scratch / name for name in ("rough.gro", "lipid.gro", "lipid.top"))
        prefix = output_of(*self.gmx, "--version").partition("Data prefix:")[2].splitlines()[0].strip()
        atoms = lipid.lipid(lipid.bonds_in(Path(prefix, "share/gromacs/top/charmm27.ff/lipids.rtp").read_text()))
        rough.write_text("\n".join(["DMPC", str(len(atoms)), *lipid.gro_lines(1, atoms, atoms.values()), "3 3 3\n"]))
        files = "-f", rough, "-o", ordered, "-p", top, "-i", self.scratch / "restraints.itp"
        output_of(*self.gmx, "pdb2gmx", "-ff", "charmm27", "-water", "none", *files)
        names = [line[10:15].strip() for line in ordered.read_text().splitlines()[2:-1]]
        return lipid.leaflets({name: atoms[name] for name in names}), top.read_text().partition("[ system ]")[0]

    def bilayer(self, atoms: int) -> tuple[Path, str, Settings]:
        """Build copies, side by side, of a small molten bilayer of DMPC in CHARMM's water."""
        cell, box, width = self.scratch / "cell.gro", self.scratch / "box.gro", lipid.SIDE * lipid.SPACING
        output_of(*self.gmx, "solvate", "-cs", "spc216.gro", "-box", width, width, BILAYER_WATER_NM, "-o", cell)
        (lipids, molecule_type), water = self.dmpc(), cell.read_text().splitlines()[2:-1]
        edges = f"{width:.3f} {width:.3f} {BILAYER_WATER_NM + 2 * lipid.LEAFLET + 0.2:.3f}\n"
        cell.write_text("\n".join(["bilayer", str(len(lipids) + len(water)), *lipids, *water, edges]))
        molecules = f"Other {2 * lipid.SIDE**2}\nSOL {len(water) // 3}\n"
        topology = BILAYER_TOPOLOGY.format(molecule_type, molecules)
        for stage in (MINIMISATION | {"nsteps": 300}, dynamics(500, 3000), dynamics(300, 1000)):
            cell = self.simulate(cell, topology, ROUGH | stage, threads=min(CORES, MAX_CELL_THREADS))
        copies = atoms / atoms_in(cell)
        side = max(round(math.sqrt(copies)), 2)  # One cell is narrower than two cutoffs.
        other_side = max(round(copies / side), 2)
        output_of(*self.gmx, "genconf", "-f", cell, "-nbox", side, other_side, 1, "-o", box)
        return box, BILAYER_TOPOLOGY.format(molecule_type, side * other_side * molecules), BILAYER


KINDS = {
    "water": Builder.water,
    "four-site-water": Builder.four_site_water,
    "solute": Builder.solute,
    "melt": Builder.melt,
    "bilayer": Builder.bilayer,
}


def build(gmx: list[str], kind: str, atoms: int, frames: int, folder: Path) -> int:
    """Write KIND.tpr and KIND.xtc into `folder`, and return the number of atoms, which is near `atoms`.

    For a free-energy run, KIND-plain.tpr is the same system without free energy.
    """
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="mdflow-benchmark-") as scratch:
        builder = Builder(gmx, Path(scratch))
        start, topology, settings = KINDS[kind](builder, atoms)
        run = builder.simulate(start, topology, settings | recording(frames), "-noconfout")
        for suffix in (".tpr", ".xtc"):
            shutil.move(run.with_suffix(suffix), folder / f"{kind}{suffix}")
        if "free-energy" in settings:
            plain = {key: value for key, value in settings.items() if key not in DECOUPLING}
            builder.simulate(start, topology, plain | recording(1), "-noconfout")
            shutil.move(run.with_suffix(".tpr"), folder / f"{kind}-plain.tpr")
        return atoms_in(start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("kind", choices=KINDS, help=" ".join(f"{name}: {method.__doc__}" for name, method in KINDS.items()))
    add("folder", type=Path)
    add("--atoms", type=int, default=100_000, help="roughly; default: 100000")
    add("--frames", type=int, default=3, help="default: 3")
    add("--gmx", type=shlex.split, default="gmx", metavar="CMD", help="default: gmx")
    arguments = parser.parse_args()
    if min(arguments.atoms, arguments.frames) < 1:
        parser.error("--atoms and --frames must be positive")
    atoms = build(arguments.gmx, arguments.kind, arguments.atoms, arguments.frames, arguments.folder)
    print(f"{arguments.folder / arguments.kind}.tpr and .xtc: {atoms:,} atoms, {arguments.frames} frames")


if __name__ == "__main__":
    try:
        main()
    except (BenchmarkError, OSError) as error:
        sys.exit(f"error: {error}")
