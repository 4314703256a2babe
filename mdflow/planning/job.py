"""Open a workflow's inputs, and check all that can be checked before any frame is evaluated."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from mdflow.analyses import ANALYSES
from mdflow.analyses.base import Analysis, AnalysisSetup
from mdflow.analyses.pressure import Pressure
from mdflow.analyses.pressure.rounding_bias import RoundingCorrection
from mdflow.config.workflow import Workflow
from mdflow.io import signatures
from mdflow.io.fingerprint import digest
from mdflow.io.selection import Selector
from mdflow.io.topology.constraints import constrained
from mdflow.io.trajectory.formats import format_of
from mdflow.io.trajectory.index import FrameChoice, index_frames
from mdflow.io.trajectory.read import FrameReader
from mdflow.model.arrays import Reals
from mdflow.model.errors import error_context
from mdflow.model.sums import Precision
from mdflow.model.system import System
from mdflow.physics.constraints.rigid_water import RigidWater, plan_rigid_water
from mdflow.physics.forcefield.hamiltonian import plan_hamiltonian, plan_sites
from mdflow.physics.geometry.gathering import plan_gathering
from mdflow.physics.geometry.molecules import molecules_among
from mdflow.physics.partition.subset import restricted
from mdflow.pipeline.plan import Plan
from mdflow.planning.force_field import resolve_force_field
from mdflow.planning.frame_checks import check_some_frames, coarse_rounding, plan_frame_checks, refuse_coarse_mesh
from mdflow.planning.held_bonds import constraints_in
from mdflow.planning.inputs import Inputs
from mdflow.planning.selections import Selections
from mdflow.planning.stripped import stripped_system
from mdflow.store.schema import StoreSchema

_LARGEST_PLACEHOLDER = 1.0
"""In nm. No periodic run has a box this thin, so molecules are not gathered across it."""


@dataclass(frozen=True)
class Job:
    plan: Plan
    schema: StoreSchema
    selections: tuple[str, ...]
    """A line for each."""
    first_box: Reals


def required_files(job: Job) -> dict[Path, int]:
    """The files that workers read, each with its size."""
    parts = zip(job.schema.frames.files, job.schema.identity["trajectory"], strict=True)
    return {source.path: found["bytes"] for source, found in parts}


def plan_job(workflow: Workflow, precision: Precision) -> Job:
    tables, warnings, inputs = workflow.tables, list[str](), Inputs.of(workflow)
    settings = {
        **inputs.names(),
        "precision": precision,
        "frames": tables.get("frames", {}),
        "input": {"rigid_water": False} | tables.get("input", {}) | {"ignore": []},
        "store": tables.get("store", {}),
    }

    topology, index, warn = inputs.topology, inputs.index, warnings.append
    energies = any(ANALYSES[name].uses_force_field for name in workflow.analyses)
    whole = inputs.read_system(tables, force_field=energies or settings["input"]["rigid_water"])
    selector = Selector(whole, topology.path, index.path if index else None)
    select = Selections(workflow.origin, selector, len(whole.atoms), settings["input"].get("trajectory_atoms"))
    reader = FrameReader(select.file_atoms, select.file_order, settings["input"].get("use_box", True))
    atoms, sums = len(select.present), any(ANALYSES[name].uses_sums for name in workflow.analyses)
    if energies:
        whole = replace(whole, force_field=resolve_force_field(workflow, inputs, whole, reader, settings, warn))
    system = stripped_system(workflow, topology.path, whole, select.present, warn) if select.stripped else whole
    frames = index_frames(inputs.trajectory, reader.file_atoms, FrameChoice(**tables.get("frames", {})), warn)
    first_frame = reader.read(frames[:1])
    if (sums or settings["input"]["rigid_water"]) and not whole.constraints.known:
        with error_context(topology.path):
            choice = settings["input"]["constraints"] = constraints_in(frames, reader, whole, select.present)
        whole = constrained(whole, choice, topology.path)
        system = restricted(whole, select.present) if select.stripped else whole
    hamiltonian, gathering = None, None
    if energies and (field := system.force_field):
        with error_context(topology.path):
            hamiltonian = plan_hamiltonian(field, precision) if sums else plan_sites(field)
        # A topology whose own method is none was run in a vacuum, and a box in its trajectory means nothing.
        asked_for_vacuum = tables.get("nonbonded", {}).get("method") == "none"
        if asked_for_vacuum and first_frame.box[0].diagonal().min() > _LARGEST_PLACEHOLDER:
            gathering = plan_gathering(molecules_among(whole, select.present), keep_contacts=True)
    rigid_water = _rigid_water(system, topology.path, warn) if settings["input"]["rigid_water"] else None
    chosen = select("store.atoms", settings["store"]["atoms"]) if settings["store"] else np.arange(atoms)
    setup = AnalysisSetup(
        origin=workflow.origin,
        topology=topology,
        system=system,
        whole=whole,
        present=select.present,
        stored=chosen,
        precision=precision,
        frames=frames,
        first_frame=first_frame,
        check_frames=settings["input"].get("check_frames", True),
        analyses=workflow.analyses,
        select=select,
        warn=warn,
    )
    analyses = {name: ANALYSES[name](tables.get(name, {}), setup) for name in workflow.analyses}
    settings |= {name: analysis.settings for name, analysis in analyses.items()}
    plan = Plan(
        atoms=atoms,
        precision=precision,
        rigid_water=rigid_water,
        hamiltonian=hamiltonian,
        analyses=(*analyses.values(), *_corrections(analyses, setup)),
        stored_atoms=None if len(chosen) == atoms else chosen,
        molecules=system.atoms.molecules,
        reader=reader,
        periodicity=system.periodicity,
        gathering=gathering,
    )
    # A fault that all frames share is found here, before --overwrite has replaced anything.
    plan.check_boxes(frames, first_frame.box)
    (first_box,) = first_frame.box
    if setup.check_frames:
        plan = replace(plan, checks=plan_frame_checks(setup, plan))
        check_some_frames(plan, frames)
    if hamiltonian and system.force_field:
        warnings += coarse_rounding(system, frames)
        refuse_coarse_mesh(system.force_field.nonbonded, frames, first_box)

    listed, prints = inputs.fingerprints()
    contents = StoreSchema(
        frames=frames,
        atoms=whole.atoms,
        stored_atoms=select.present[chosen],
        variables=tuple(map(setup.units.labelled, plan.variables)),
        time_unit="step" if all(format_of(part.path).name == signatures.GSD for part in frames.files) else "ps",
        labels={variable: values for analysis in plan.analyses for variable, values in analysis.labels().items()},
        precision=precision,
        settings=settings,
        inputs=listed,
        identity={
            **prints,
            "frames": digest([frames.locations["file"], frames.locations["frame"]]),
            "analyses": {name: analysis.identity() for name, analysis in analyses.items()},
            **_identity(settings, plan, whole),
            **({"trajectory atoms": digest(select.present)} if select.stripped else {}),
        },
        warnings=tuple(dict.fromkeys(warnings)),
    )
    return Job(plan, contents, tuple(select.listed), first_box)


def _corrections(analyses: dict[str, Analysis], setup: AnalysisSetup) -> list[Analysis]:
    pressure = analyses.get("pressure")
    if isinstance(pressure, Pressure) and pressure.settings.get("rounding_correction"):
        return [RoundingCorrection(setup, pressure)]
    return []


def _rigid_water(system: System, path: Path, warn: Callable[[str], None]) -> RigidWater | None:
    if len(system.constraints.waters):
        return plan_rigid_water(system)
    warn(f"{path.name}: has no [ settles ] or other rigid waters in use, so 'input.rigid_water' changes nothing")
    return None


def _identity(settings: dict[str, Any], plan: Plan, system: System) -> dict[str, Any]:
    """What else the results depend on. An option that is off is absent, so that a store from before it resumes."""
    identity: dict[str, Any] = {"precision": plan.precision}
    if plan.hamiltonian:
        # Alpha follows from the rest, and could differ in its last bit on another machine.
        in_effect = {key: value for key, value in settings["nonbonded"].items() if key != "ewald_alpha"}
        identity["nonbonded settings"] = in_effect
        if "parameters" in settings:
            identity["parameters"] = settings["parameters"]
    if "constraints" in settings["input"]:
        identity["constraints"] = settings["input"]["constraints"]
    if plan.reader.order is not None:
        identity["order of the trajectory's atoms"] = digest(plan.reader.order)
    if not plan.reader.use_box:
        identity["use of the box"] = False
    if plan.gathering:
        identity["gathering of molecules"] = True
    if system.reduced_units:
        identity["units"] = "reduced"
    if plan.rigid_water:
        identity["rigid water"] = True
    if plan.stored_atoms is not None and any("atom" in variable.dims for variable in plan.variables):
        identity["stored atoms"] = digest(plan.stored_atoms)
    return identity
