"""The base class of the analyses, the needs that an analysis can declare, and the records that it receives."""

from mdflow.analyses.base.analysis import Analysis, ComputeFn, ConstraintFn, FramesFn, Probe, SolvesConstraints
from mdflow.analyses.base.batch import SKIP_CHECKS_ADVICE, Batch, Fault
from mdflow.analyses.base.needs import Need, Requirements, combine_requirements
from mdflow.analyses.base.section import SectionBuilder
from mdflow.analyses.base.setup import AnalysisSetup

__all__ = [
    "SKIP_CHECKS_ADVICE",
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
    "combine_requirements",
]
