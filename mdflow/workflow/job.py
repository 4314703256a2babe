"""Open a workflow's inputs, and check all that can be checked before any frame is evaluated."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from mdflow.analyses import ANALYSES
from mdflow.analyses.analysis import Setup
from mdflow.analyses.plan import Plan
from mdflow.io.fingerprint import digest
from mdflow.io.selection import Selector
from mdflow.io.topology.constraints import require_constraints
from mdflow.io.trajectory.index import FrameChoice, index_frames
from mdflow.model.arrays import Reals
from mdflow.model.errors import blaming
from mdflow.model.sums import Precision
from mdflow.model.system import System
from mdflow.physics.force_field import plan_hamiltonian, plan_sites
from mdflow.physics.rigid_water import RigidWater, plan_rigid_water
from mdflow.physics.strain import links_of
from mdflow.store.schema import Contents
from mdflow.workflow.force_field import resolve_force_field
from mdflow.workflow.inputs import Inputs
from mdflow.workflow.load import Workflow
from mdflow.workflow.plausibility import coarse_mesh, coarse_rounding, strained_frames
from mdflow.workflow.selections import Selections
from mdflow.workflow.stripped import stripped_system


@dataclass(frozen=True)
class Job:
    plan: Plan
    contents: Contents
    selections: tuple[str, ...]
    """A line for each."""
    first_box: Reals


def needs_of(job: Job) -> dict[Path, int]:
    """The files that workers read, each with its size."""
    parts = zip(job.contents.frames.files, job.contents.identity["trajectory"], strict=True)
    return {source.path: found["bytes"] for source, found in parts}


def resolve(workflow: Workflow, precision: Precision) -> Job:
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
    atoms, hamiltonian = len(select.present), None
    if energies:
        whole = replace(whole, force_field=resolve_force_field(workflow, inputs, whole, atoms, settings, warn))
    system = stripped_system(workflow, topology.path, whole, select.present, warn) if select.stripped else whole
    if energies and (field := system.force_field):
        sums = any(ANALYSES[name].uses_sums for name in workflow.analyses)
        with blaming(topology.path):
            hamiltonian = plan_hamiltonian(field, precision) if sums else plan_sites(field)
    rigid_water = _rigid_water(system, topology.path, warn) if settings["input"]["rigid_water"] else None

    frames = index_frames(inputs.trajectory, atoms, FrameChoice(**tables.get("frames", {})), warn)
    chosen = select("store.atoms", settings["store"]["atoms"]) if settings["store"] else np.arange(atoms)
    setup = Setup(
        workflow.origin,
        topology,
        system,
        whole,
        select.present,
        chosen,
        precision,
        frames,
        workflow.analyses,
        select,
        warn,
    )
    analyses = {name: ANALYSES[name](tables.get(name, {}), setup) for name in workflow.analyses}
    settings |= {name: analysis.settings for name, analysis in analyses.items()}

    stored = None if len(chosen) == atoms else chosen
    plan = Plan(atoms, precision, rigid_water, hamiltonian, tuple(analyses.values()), stored, system.atoms.molecules)
    # A fault that all frames share is found here, before --overwrite has replaced anything.
    (first_box,) = plan.read(frames[:1]).box
    links = links_of(system)
    warnings += strained_frames(system, links, frames)
    if hamiltonian and system.force_field:
        warnings += coarse_rounding(links, frames)
        warnings += coarse_mesh(system.force_field.nonbonded, frames, first_box)

    listed, prints = inputs.fingerprints()
    contents = Contents(
        frames=frames,
        atoms=whole.atoms,
        stored_atoms=select.present[chosen],
        variables=plan.variables,
        labels={variable: values for analysis in plan.analyses for variable, values in analysis.labels().items()},
        precision=precision,
        settings=settings,
        inputs=listed,
        identity={
            **prints,
            "frames": digest([frames.locations["file"], frames.locations["frame"]]),
            "analyses": {name: analysis.identity() for name, analysis in analyses.items()},
            **_identity(settings, plan),
            **({"trajectory atoms": digest(select.present)} if select.stripped else {}),
        },
        warnings=tuple(dict.fromkeys(warnings)),
    )
    return Job(plan, contents, tuple(select.listed), first_box)


def _rigid_water(system: System, path: Path, warn: Callable[[str], None]) -> RigidWater | None:
    require_constraints(system, path, "'input.rigid_water'")
    if len(system.constraints.waters):
        return plan_rigid_water(system)
    warn(f"{path.name}: has no [ settles ] or other rigid waters in use, so 'input.rigid_water' changes nothing")
    return None


def _identity(settings: dict[str, Any], plan: Plan) -> dict[str, Any]:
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
    if plan.rigid_water:
        identity["rigid water"] = True
    if plan.stored_atoms is not None and any("atom" in variable.dims for variable in plan.variables):
        identity["stored atoms"] = digest(plan.stored_atoms)
    return identity
