"""What every analysis is built from: its base class, the needs that it can declare, and what it is handed."""

from mdflow.analyses.base.analysis import Analysis, ComputeFn, ConstraintFn, FramesFn, Probe, SolvesConstraints
from mdflow.analyses.base.batch import UNCHECKED, Batch, Fault
from mdflow.analyses.base.needs import Need, Requirements, combined
from mdflow.analyses.base.section import SectionBuilder
from mdflow.analyses.base.setup import AnalysisSetup

__all__ = [
    "UNCHECKED",
    "Analysis",
    "AnalysisSetup",
    "Batch",
    "ComputeFn",
    "ConstraintFn",
    "Fault",
    "FramesFn",
    "Need",
    "Probe",
    "Requirements",
    "SectionBuilder",
    "SolvesConstraints",
    "combined",
]
