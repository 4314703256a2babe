"""The registry of analyses. An analysis is what one table of the workflow file turns on.

To add one, write a module with a subclass of `base.Analysis`, and give it a line in `ANALYSES`. The class declares its
keys, what it requires, its variables and its section of the report, and everything else follows from those.
"""

from collections.abc import Iterable
from graphlib import TopologicalSorter

from mdflow.analyses.base import Analysis
from mdflow.analyses.coordination import Coordination
from mdflow.analyses.energy import Energy
from mdflow.analyses.forces import Forces
from mdflow.analyses.interactions import Interactions
from mdflow.analyses.per_atom import PerAtom
from mdflow.analyses.positions import Positions
from mdflow.analyses.pressure import Pressure
from mdflow.analyses.pressure_profile import PressureProfile
from mdflow.analyses.virial import Virial

ANALYSES: dict[str, type[Analysis]] = {
    "energy": Energy,
    "pressure": Pressure,
    "pressure_profile": PressureProfile,
    "interactions": Interactions,
    "coordination": Coordination,
    "virial": Virial,
    "per_atom": PerAtom,
    "forces": Forces,
    "positions": Positions,
}
"""Each analysis by the name of its table. The report has its sections in this order."""


def in_running_order(tables: Iterable[str]) -> tuple[str, ...]:
    """Return the analyses among these tables and those whose outputs they require, each after all that it requires."""
    provider = {output: name for name, analysis in ANALYSES.items() for output in analysis.provides}
    asked = set(tables)
    waiting, predecessors = [name for name in ANALYSES if name in asked], dict[str, list[str]]()
    for name in waiting:
        predecessors[name] = sorted({provider[each] for each in ANALYSES[name].requires if isinstance(each, str)})
        waiting += [other for other in predecessors[name] if other not in waiting]
    return tuple(TopologicalSorter(predecessors).static_order())
