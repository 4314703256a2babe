"""Time `mdflow run` beside `gmx mdrun -rerun`, and check that their energies agree.

Arguments after `--` go to mdflow. Long trajectories are written under $TMPDIR.
"""

import argparse
import sys

import harness
import numpy as np
from alternatives import ConcurrentGromacs, OpenMM, on_cores, usable_cores
from programs import Gromacs, Mdflow, Program

DEVICE_OPTIONS = {"gpu": ["-nb", "gpu", "-pme", "gpu"], "cpu": ["-nb", "cpu"]}
THREAD_OPTIONS = {"gpu": [], "cpu": ["-nt", str(harness.CORES)]}


class MdflowOnFewerCores(Mdflow):
    """The plain mdflow job, restricted to some of the cores."""

    needs_warm_up = False


def programs(arguments: argparse.Namespace) -> harness.Programs:
    tpr, mdflow, options = arguments.topology, arguments.mdflow, arguments.mdflow_options
    mdrun_options = DEVICE_OPTIONS[arguments.device] + arguments.mdrun_options
    rows: list[Program] = [Mdflow("mdflow", mdflow, tpr, options)]
    for count in arguments.cores:
        rows.append(
            MdflowOnFewerCores(f"mdflow, cores={count}", on_cores(usable_cores(count)[:count]) + mdflow, tpr, options)
        )
    rows += [Mdflow(f"+ {line}", mdflow, tpr, [*options, "--set", line]) for line in arguments.also]
    for count in arguments.processes:
        core_sets = [cores.tolist() for cores in np.array_split(usable_cores(count), count)]
        rows.append(ConcurrentGromacs(f"GROMACS, processes={count}", arguments.gmx, tpr, mdrun_options, core_sets))
    if arguments.openmm:
        rows.append(OpenMM("OpenMM", [sys.executable], tpr, ["--device", arguments.device]))
    return Gromacs("GROMACS", arguments.gmx, tpr, mdrun_options + THREAD_OPTIONS[arguments.device]), rows


if __name__ == "__main__":
    parser = harness.gromacs_arguments(__doc__)
    add = parser.add_argument
    add("--also", action="append", default=[], metavar="KEY=VALUE", help="time mdflow with this --set too; repeatable")
    add("--cores", type=int, nargs="+", default=[], metavar="N", help="time mdflow on N of the cores too")
    add("--processes", type=int, nargs="+", default=[], metavar="N", help="time N reruns at once too")
    add("--openmm", action="store_true", help="time a loop over the frames with OpenMM too")
    harness.main(parser, programs)
