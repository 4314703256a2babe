"""The rows of `suite.py`: which program runs on which system, for how many frames, and what it is checked against."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from alternatives import ConcurrentGromacs, OpenMM, on_cores, usable_cores
from harness import CORES
from programs import Gromacs, Mdflow, Program, Workflow
from rerun import DEVICE_OPTIONS, THREAD_OPTIONS
from states import AllStates, GromacsStates

MDFLOW = [sys.executable, "-m", "mdflow"]
PRESSURE, HARASIMA = "pressure={}", "pressure_profile={}"
IRVING_KIRKWOOD = "pressure_profile.contour='irving-kirkwood'"
MATRIX = "interactions={electrostatics='real-space', residues='protein'}"
GROUPS = "interactions={electrostatics='real-space', groups={protein='Protein', water='Water'}}"
ONE_RESIDUE = "interactions={electrostatics='ewald', residues='resnum 5', against.residues='protein'}"
COORDINATION = "coordination.c={{group1='protein', group2='name OW', r0=0.35{}}}"
RDF = "rdf.g={group1='name OW', r_max=1.2, bins=200}"
LONG = 42_000
"""The frames in the protein's longest file."""


@dataclass(frozen=True)
class Row:
    """A program with the lengths of its runs, which are sized for 100,000 atoms on an H200."""

    program: Program
    frames: tuple[int, ...]
    """The frames of the short and the long run. A row with only one length has no slope."""
    part: int = 2_000
    """The most frames in a file. A longer run lists that file several times."""
    suffix: str = ".xtc"
    peer: str = ""
    """The name of the row of GROMACS that it is compared with."""
    checked_on_cpu: bool = False
    """Whether it has results that GROMACS does not give, which are checked against those of mdflow on the CPU."""
    cold: bool = False

    @property
    def name(self) -> str:
        return self.program.name


class Rows(NamedTuple):
    """The rows in groups, from the most important to the least."""

    main: list[Row]
    analyses: list[Row]
    others: list[Row]


def rows_for(folder: Path, device: str, protein_atoms: int) -> Rows:
    """Return the rows for the systems in a folder. The protein's last residue is the ligand of its binding energy."""
    protein, cores = folder / "protein.tpr", usable_cores(1)

    def options(*lines: str) -> list[str]:
        return ["--device", device, *(word for line in lines for word in ("--set", line))]

    def peer(program: Program, *frames: int, **keys: Any) -> Row:
        return Row(program, frames, frames[-1], **keys)

    def gromacs(system: str, *frames: int, kind: type[Gromacs] = Gromacs) -> Row:
        words = DEVICE_OPTIONS[device] + THREAD_OPTIONS[device]
        return peer(kind(f"GROMACS, {system}", ["gmx"], folder / f"{system}.tpr", words), *frames)

    def energies(name: str, frames: tuple[int, ...], *lines: str, system: str = "protein", **keys: Any) -> Row:
        program = Mdflow(name, MDFLOW, folder / f"{system}.tpr", options(*lines))
        return Row(program, frames, peer=f"GROMACS, {system}", **keys)

    def analysis(name: str, frames: tuple[int, ...], *lines: str, **keys: Any) -> Row:
        return Row(Workflow(name, MDFLOW, protein, options(*lines)), frames, checked_on_cpu=True, **keys)

    main = [
        gromacs("protein", 100, 500),
        energies("Energies and virial", (2_000, LONG), part=LONG),
        energies("Pressure", (2_000, 16_000), PRESSURE, checked_on_cpu=True),
        energies("Harasima profile", (1_000, 8_000), HARASIMA, checked_on_cpu=True),
        energies("NetCDF", (2_000, 20_000), suffix=".nc"),
        energies("DCD", (2_000, 20_000), suffix=".dcd"),
        gromacs("melt", 40, 220),
        energies("Melt", (2_000, 14_000), system="melt"),
        gromacs("bilayer", 40, 220),
        energies("Bilayer", (2_000, 14_000), system="bilayer"),
        gromacs("four-site-water", 40, 340),
        energies("Four-site water", (2_000, 32_000), system="four-site-water"),
        analysis("Coordination with d_max", (12_000, 2 * LONG), COORDINATION.format(", d_max=1.0"), part=LONG),
    ]
    all_states = AllStates("Lambda states", MDFLOW, folder / "solute.tpr", options("energy={}", "states={}"))
    binding = f"binding={{receptor='protein', ligand='byres index {protein_atoms - 1}'}}"
    split, main_peer = [*options(), "--tiles", "2,2,1", "--molecule-chunks", "4"], main[0].name
    analyses = [
        energies("Cold file", (2_000, 12_000), part=12_000, cold=True),
        energies("Irving-Kirkwood profile", (1_000, 6_000), IRVING_KIRKWOOD, checked_on_cpu=True),
        gromacs("solute", 40, 300, kind=GromacsStates),
        Row(all_states, (2_000, 20_000), peer="GROMACS, solute"),
        analysis("Mean matrix", (2_000, 24_000), MATRIX, "store.average=['interaction']"),
        analysis("RDF", (2_000, 32_000), RDF),
        analysis("Binding energy", (2_000, 24_000), binding),
        energies("Forces", (1_000, 4_000), "forces={}"),
        analysis("Groups", (2_000, 24_000), GROUPS),
        Row(Mdflow("Split frames", MDFLOW, protein, split), (LONG,), LONG, peer=main_peer),
    ]

    two_cores, two_threads = on_cores(cores[:2]), ["-nb", "cpu", "-nt", str(len(cores[:2]))]
    core_sets = [each.tolist() for each in np.array_split(cores, min(8, CORES))]
    processes = ConcurrentGromacs("Several GROMACS processes", ["gmx"], protein, DEVICE_OPTIONS[device], core_sets)
    others = [
        Row(Mdflow("Two host cores", two_cores + MDFLOW, protein, options()), (2_000, 24_000), peer=main_peer),
        analysis("Matrix of each frame", (2_000, 8_000), MATRIX),
        gromacs("small-water", 1_000, 6_000),
        energies("Small water", (40_000, 480_000), system="small-water", part=40_000),
        gromacs("large-water", 20),
        energies("Large water", (200, 2_400), system="large-water", part=200),
        analysis("One residue", (2_000, 20_000), ONE_RESIDUE),
        analysis("Coordination of all pairs", (2_000, 10_000), COORDINATION.format("")),
        peer(OpenMM("OpenMM", [sys.executable], protein, ["--device", device]), 40, 280, peer=main_peer),
        peer(processes, 20, 100, peer=main_peer),
        peer(Gromacs("GROMACS, two CPU cores", [*two_cores, "gmx"], protein, two_threads), 20, 60),
        Row(
            Mdflow("Two CPU cores", two_cores + MDFLOW, protein, ["--device", "cpu"]),
            (20, 120),
            peer="GROMACS, two CPU cores",
        ),
    ]
    return Rows(main, analyses, others)
