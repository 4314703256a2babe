"""The integrator, and what else moves the atoms."""

from mdflow.io.topology.tpr.inputrec import Inputrec
from mdflow.io.topology.tpr.stream import indices
from mdflow.io.topology.tpr.topology import Topology, members
from mdflow.model.system import Dynamics


def dynamics(topology: Topology, inputrec: Inputrec) -> Dynamics:
    freezedim = inputrec.groups.freezedim
    group = indices(members(topology.freeze_groups, topology.atoms), len(freezedim), "an atom's freeze group")
    return Dynamics("leap-frog", inputrec.integrator, inputrec.dt, inputrec.groups.ref_t, freezedim[group])
