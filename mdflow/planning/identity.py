"""The identity of a job: all that its results depend on. A store is resumed only by a job with the same identity."""

from collections.abc import Mapping
from typing import Any

from mdflow.analyses.base import Analysis, AnalysisSetup
from mdflow.io.fingerprint import digest_integers
from mdflow.pipeline.plan import Plan


def job_identity(
    plan: Plan, setup: AnalysisSetup, analyses: Mapping[str, Analysis], settings: dict[str, Any]
) -> dict[str, Any]:
    """Return the job's identity, apart from the input files' fingerprints.

    The keys are worded for the message that says how two jobs differ. An option that is off has no entry, so that a
    store from before the option existed still resumes.
    """
    locations = setup.frames.locations
    identity: dict[str, Any] = {
        "frames": digest_integers([locations["file"], locations["frame"]]),
        "analyses": {name: analysis.identity() for name, analysis in analyses.items()},
        "precision": plan.precision,
    }
    if plan.hamiltonian:
        # Alpha follows from the rest, and could differ in its last bit on another machine.
        in_effect = {key: value for key, value in settings["nonbonded"].items() if key != "ewald_alpha"}
        identity["nonbonded settings"] = in_effect
        if "parameters" in settings:
            identity["parameters"] = settings["parameters"]
    if "constraints" in settings["input"]:
        identity["constraints"] = settings["input"]["constraints"]
    if setup.system is not setup.whole:
        identity["trajectory atoms"] = digest_integers(setup.present)
    if plan.reader.order is not None:
        identity["order of the trajectory's atoms"] = digest_integers(plan.reader.order)
    if not plan.reader.use_box:
        identity["use of the box"] = False
    if plan.gathering:
        identity["gathering of molecules"] = True
    if setup.system.reduced_units:
        identity["units"] = "reduced"
    if plan.rigid_water:
        identity["rigid water"] = True
    if plan.stored_atoms is not None and any("atom" in variable.dims for variable in plan.variables):
        identity["stored atoms"] = digest_integers(plan.stored_atoms)
    return identity
