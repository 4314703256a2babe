"""What a job can do with a trajectory that holds only some of the atoms."""

from pathlib import Path

import numpy as np

from mdflow.analyses import ANALYSES
from mdflow.analyses.base import Need, combined
from mdflow.config.workflow import Workflow
from mdflow.model.arrays import Ints
from mdflow.model.errors import InputError
from mdflow.model.system import System
from mdflow.model.warnings import Warn
from mdflow.physics.partition.subset import restricted


def stripped_system(workflow: Workflow, path: Path, whole: System, present: Ints, warn: Warn) -> System:
    """Analyses that need only certain atoms refuse for themselves."""
    tables, system = workflow.tables, restricted(whole, present)
    asked = (name for name in workflow.analyses if name in tables)
    if totals := [f"[{name}]" for name in asked if Need.ENERGY in combined([ANALYSES[name].requires])]:
        raise InputError(
            f"{workflow.origin}: every atom is needed for {', '.join(totals)}, and by 'input.trajectory_atoms' the "
            f"trajectory holds {len(present):,} of the {len(whole.atoms):,} in {path}"
        )
    splits_waters = np.isin(whole.constraints.waters, present).sum() > system.constraints.waters.size
    if splits_waters and tables["input"].get("rigid_water"):
        raise InputError(
            f"{workflow.origin}: 'input.rigid_water' needs whole waters, and 'input.trajectory_atoms' splits some"
        )
    loose = np.isin(_sites(whole), present).sum() - len(_sites(system))
    if loose and Need.FORCE_FIELD in workflow.requires:
        warn(
            "stripped-sites",
            f"{path.name}: the trajectory lacks parents of {loose:,} virtual sites, so those are taken as it has them",
        )
    return system


def _sites(system: System) -> Ints:
    return np.unique(np.concatenate([np.empty(0, int), *(sites.atoms[:, 0] for sites in system.sites)]))
