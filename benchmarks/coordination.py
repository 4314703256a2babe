"""Time a coordination number in `mdflow run` beside `plumed driver`, and check that they agree.

Arguments after `--` go to mdflow. Long trajectories are written under $TMPDIR.
"""

import argparse
import shlex
from dataclasses import dataclass
from pathlib import Path

import harness
import numpy as np
import xarray as xr
from energies import Energies
from programs import Peer, Workflow, output_of, quoted

from mdflow.io.selection import Selector
from mdflow.io.topology import read_topology
from mdflow.io.topology.options import TopologyOptions

FRAMES = {"gpu": (5_000, 50_000), "cpu": (100 * harness.CORES, 1_000 * harness.CORES)}
PEER_FRAMES = dict.fromkeys(FRAMES, (2, 12))


@dataclass(frozen=True)
class Plumed(Peer):
    """`plumed driver` with one COORDINATION. `groups` holds its GROUPA and GROUPB, and `options` its other keywords."""

    groups: list[str]
    tolerance = 1e-5

    def command(self, trajectory: Path) -> list[str]:
        script, table = trajectory.with_suffix(".dat"), trajectory.with_suffix(".colvar")
        table.unlink(missing_ok=True)
        definition = " ".join([*self.groups, *self.options])
        script.write_text(f"c: COORDINATION {definition}\nPRINT ARG=c FILE={{{table}}} FMT=%.12g\n")
        driver = [*self.executable, "driver", "--plumed", str(script), "--ixtc", str(trajectory)]
        return ["env", f"PLUMED_NUM_THREADS={harness.CORES}", *driver]

    def energies(self, trajectory: Path, frames: range) -> Energies:
        return {"coordination": np.loadtxt(trajectory.with_suffix(".colvar"), ndmin=2)[:, 1]}

    def version(self) -> str:
        return output_of(*self.executable, "info", "--long-version").strip()


class Coordination(Workflow):
    """`mdflow run` with one coordination number."""

    def energies(self, trajectory: Path, frames: range) -> Energies:
        with xr.open_zarr(trajectory.with_suffix(".zarr"), chunks=None, consolidated=False) as store:
            return {"coordination": store.coordination.values[:, 0]}


def programs(arguments: argparse.Namespace) -> harness.Programs:
    if arguments.neighbour_list and not arguments.d_max:
        raise ValueError("--neighbour-list needs --d-max")
    select = Selector(read_topology(arguments.topology, TopologyOptions(force_field=False)), arguments.topology, None)
    selections = {"GROUPA": arguments.group1, "GROUPB": arguments.group2}
    groups = [f"{key}={','.join(map(str, select(text) + 1))}" for key, text in selections.items()]
    switch = f"R_0={arguments.r0}" + (f" D_MAX={arguments.d_max}" if arguments.d_max else "")
    # A list that is kept for more than one frame would miss pairs.
    listing = ["NLIST", f"NL_CUTOFF={arguments.d_max}", "NL_STRIDE=1"] if arguments.neighbour_list else []
    peer = Plumed("PLUMED", arguments.plumed, arguments.topology, [f"SWITCH={{RATIONAL {switch}}}", *listing], groups)

    keys = {"group1": quoted(arguments.group1), "group2": quoted(arguments.group2), "r0": arguments.r0}
    keys |= {"d_max": arguments.d_max} if arguments.d_max else {}
    lines = [f"{key} = {value}" for key, value in keys.items()]
    jobs = {"mdflow": lines, **{f"+ {line}": [*lines, line] for line in arguments.also}}
    options = [*arguments.mdflow_options, "--set"]
    return peer, [
        Coordination(name, arguments.mdflow, arguments.topology, [*options, f"coordination.c = {{ {', '.join(job)} }}"])
        for name, job in jobs.items()
    ]


if __name__ == "__main__":
    parser = harness.common_arguments(__doc__, FRAMES, PEER_FRAMES)
    add = parser.add_argument
    add("group1", help="the selection of the first group's atoms")
    add("group2", help="the selection of the second group's atoms")
    add("--r0", type=float, default=0.35, help="in nm; default: 0.35")
    add("--d-max", type=float, help="in nm; default: all pairs")
    add("--plumed", type=shlex.split, default="plumed", metavar="CMD", help="default: plumed")
    add("--neighbour-list", action="store_true", help="give PLUMED a neighbour list, built anew in every frame")
    add("--also", action="append", default=[], metavar="KEY=VALUE", help="time mdflow with this key too; repeatable")
    harness.main(parser, programs)
