"""Time three kinds of `[interactions]` beside GROMACS's `energygrps`, which runs on the CPU only.

Arguments after `--` go to mdflow. Long trajectories are written under $TMPDIR.
"""

import argparse
import itertools
import math
from dataclasses import dataclass
from pathlib import Path

import harness
import numpy as np
import xarray as xr
from energies import GROUP_NAMES, Energies
from programs import Gromacs, Workflow, quoted

MIN_STRIDE = 100
"""The smallest stride between checked frames. Reading a whole residue matrix would take as long as making it."""


@dataclass(frozen=True)
class GromacsGroups(Gromacs):
    """A GROMACS rerun with these `energygrps`, of which the first is the solute."""

    groups: list[str]

    def energies(self, trajectory: Path, frames: range) -> Energies:
        columns, (solute, *others) = self.columns(trajectory), self.groups
        pairs = itertools.combinations_with_replacement(self.groups, 2)
        energies = {
            f"{kind} {a}-{b}": columns[f"{name}:{a}-{b}"] for a, b in pairs for kind, name in GROUP_NAMES.items()
        }
        return energies | {
            f"{kind} {solute}-rest": sum(energies[f"{kind} {solute}-{b}"] for b in others) for kind in GROUP_NAMES
        }


@dataclass(frozen=True)
class Interactions(Workflow):
    """`mdflow run` with `[interactions]` between named groups."""

    solute: str
    residue: int
    partial = True

    def checked_frames(self, frames: int, period: int) -> range:
        """Return every n-th frame, with n chosen so that successive ones are copies of successive source frames."""
        return range(0, frames, 1 + period * math.ceil(MIN_STRIDE / period))

    def energies(self, trajectory: Path, frames: range) -> Energies:
        with xr.open_zarr(trajectory.with_suffix(".zarr"), chunks=None, consolidated=False) as store:
            matrix = store.interaction.isel(frame=slice(frames.start, frames.stop, frames.step)).load()
        return {
            f"{kind} {name}": values
            for kind in GROUP_NAMES
            for name, values in self.terms(matrix.sel(kind=kind)).items()
        }

    def terms(self, matrix: xr.DataArray) -> Energies:
        pairs = itertools.product(matrix.group_a.values, repeat=2)
        return {f"{a}-{b}": matrix.sel(group_a=a, group_b=b).values for a, b in pairs}


class Matrix(Interactions):
    """`mdflow run` with the matrix of interactions between the solute's residues."""

    def terms(self, matrix: xr.DataArray) -> Energies:
        residues = matrix.drop_sel(group_a="rest")
        return {
            f"{self.solute}-{self.solute}": np.triu(residues.drop_sel(group_b="rest").values).sum(axis=(1, 2)),
            f"{self.solute}-rest": residues.sel(group_b="rest").values.sum(axis=1),
        } | {f"row-{b}": matrix.sel(group_b=b).values[:, self.residue] for b in matrix.group_b.values}


class Row(Interactions):
    """`mdflow run` with the interactions of one residue with the solute's residues."""

    def terms(self, matrix: xr.DataArray) -> Energies:
        """Return the row's entries, except for Coulomb: no other run here has Ewald energies to check them against."""
        columns = [] if matrix.kind == "coulomb" else matrix.group_b.values
        return {f"row-{b}": matrix.sel(group_b=b).values[:, 0] for b in columns}


def programs(arguments: argparse.Namespace) -> harness.Programs:
    solute, named = arguments.groups[0], ", ".join(f"{quoted(name)} = {quoted(name)}" for name in arguments.groups)
    jobs = {
        "groups, real-space": (Interactions, f"electrostatics = 'real-space', groups = {{ {named} }}"),
        "residues, real-space": (Matrix, f"electrostatics = 'real-space', residues = {quoted(solute)}"),
        "one residue, ewald": (
            Row,
            f"electrostatics = 'ewald', residues = 'resnum {arguments.residue}', against.residues = {quoted(solute)}",
        ),
    }
    options = [*arguments.mdflow_options, "--set", f"index = {quoted(arguments.index.resolve())}", "--set"]
    peer_options = ["-nb", "cpu", "-nt", str(harness.CORES), *arguments.mdrun_options]
    return GromacsGroups("GROMACS", arguments.gmx, arguments.peer_tpr, peer_options, arguments.groups), [
        job(
            name,
            arguments.mdflow,
            arguments.topology,
            [*options, f"interactions = {{ {keys} }}"],
            solute,
            arguments.residue - 1,
        )
        for name, (job, keys) in jobs.items()
    ]


if __name__ == "__main__":
    parser = harness.gromacs_arguments(__doc__)
    add = parser.add_argument
    add("peer_tpr", type=Path, help="the same system with energygrps")
    add("index", type=Path, help="the index file that holds those groups")
    add(
        "groups",
        nargs="+",
        help="peer_tpr's energygrps, in order. They must cover the system, and the first must hold its first residues",
    )
    add("--residue", type=int, default=1, metavar="N", help="the row: the first group's N-th residue; default: 1")
    harness.main(parser, programs)
