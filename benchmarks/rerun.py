"""Time `mdflow run` beside `gmx mdrun -rerun`, and check that their energies agree.

Arguments after `--` go to mdflow. Long trajectories are written under $TMPDIR.
"""

import argparse

import race
from programs import Gromacs, Mdflow

PEER_OPTIONS = {"gpu": ["-nb", "gpu", "-pme", "gpu"], "cpu": ["-nb", "cpu", "-nt", str(race.CORES)]}


def programs(arguments: argparse.Namespace) -> race.Field:
    jobs = {"mdflow": [], **{f"+ {line}": ["--set", line] for line in arguments.also}}
    peer = Gromacs(
        "GROMACS", arguments.gmx, arguments.topology, PEER_OPTIONS[arguments.device] + arguments.mdrun_options
    )
    return peer, [
        Mdflow(name, arguments.mdflow, arguments.topology, arguments.mdflow_options + more)
        for name, more in jobs.items()
    ]


if __name__ == "__main__":
    parser = race.gromacs_arguments(__doc__)
    parser.add_argument(
        "--also", action="append", default=[], metavar="KEY=VALUE", help="time mdflow with this --set too; repeatable"
    )
    race.main(parser, programs)
