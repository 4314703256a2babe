"""The table of analyses, from which the workflow learns its tables and the store its variables."""

from mdflow.analyses.base import Analysis
from mdflow.analyses.coordination import Coordination
from mdflow.analyses.force_field import Energy, Forces, PerAtom, Virial
from mdflow.analyses.interactions import Interactions
from mdflow.analyses.positions import Positions
from mdflow.analyses.pressure import Pressure
from mdflow.analyses.pressure_profile import PressureProfile

ANALYSES: dict[str, type[Analysis]] = {
    "energy": Energy,
    "virial": Virial,
    "forces": Forces,
    "per_atom": PerAtom,
    "pressure": Pressure,
    "pressure_profile": PressureProfile,
    "interactions": Interactions,
    "coordination": Coordination,
    "positions": Positions,
}
"""They run in this order, so each may use what those before it have made."""
