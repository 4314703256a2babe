"""Open a workflow's inputs, and check all that can be checked before any frame is evaluated."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mdflow.analyses import ANALYSES
from mdflow.analyses.analysis import Setup
from mdflow.analyses.pipeline import Plan
from mdflow.io.fingerprint import digest
from mdflow.io.selection import Selector
from mdflow.io.topology.constraints import require_constraints
from mdflow.io.trajectory.index import FrameChoice, index_frames
from mdflow.model.errors import InputError
from mdflow.model.paths import located
from mdflow.model.sums import Precision
from mdflow.model.system import System
from mdflow.physics.rigid_water import RigidWater, plan_rigid_water
from mdflow.store.schema import Contents
from mdflow.workflow.hamiltonian import resolve_hamiltonian
from mdflow.workflow.inputs import Inputs
from mdflow.workflow.load import Workflow


@dataclass(frozen=True)
class Job:
    output: Path
    plan: Plan
    contents: Contents


def resolve(workflow: Workflow, output: str | None, precision: Precision) -> Job:
    tables, warnings = workflow.tables, list[str]()
    if output is None and "output" not in tables:
        raise InputError("no store to write: give -o OUT.zarr, or the key 'output' in a workflow")
    store = located(output) if output else located(tables["output"], workflow.folder)
    inputs = Inputs.of(workflow)
    settings = {
        **inputs.names(),
        "precision": precision,
        "frames": tables.get("frames", {}),
        "input": {"rigid_water": False} | tables.get("input", {}) | {"ignore": []},
        "store": tables.get("store", {}),
    }

    topology, parts, index = inputs.topology, inputs.trajectory, inputs.index
    energies = any(ANALYSES[name].uses_force_field for name in workflow.analyses)
    system, hamiltonian = inputs.read_system(tables, force_field=energies or settings["input"]["rigid_water"]), None
    if energies:
        hamiltonian = resolve_hamiltonian(workflow, inputs, system, precision, settings, warnings.append)
    rigid_water = _rigid_water(system, topology.path, warnings.append) if settings["input"]["rigid_water"] else None
    selector = Selector(system, topology.path, index.path if index else None)
    frames = index_frames(parts, len(system.atoms), FrameChoice(**tables.get("frames", {})), warnings.append)
    periodic = hamiltonian is None or hamiltonian.periodic
    setup = Setup(workflow.origin, topology, system, periodic, frames, workflow.analyses, selector, warnings.append)
    analyses = {name: ANALYSES[name](tables.get(name, {}), setup) for name in workflow.analyses}
    settings |= {name: analysis.settings for name, analysis in analyses.items()}

    chosen = setup.select("store.atoms", settings["store"]["atoms"]) if settings["store"] else None
    plan = Plan(
        atoms=len(system.atoms),
        precision=precision,
        rigid_water=rigid_water,
        hamiltonian=hamiltonian,
        analyses=tuple(analyses.values()),
        stored_atoms=None if chosen is None or len(chosen) == len(system.atoms) else chosen,
    )
    # A fault that all frames share is found here, before --overwrite has replaced anything.
    plan.read(frames[:1])

    listed, prints = inputs.fingerprints()
    contents = Contents(
        frames=frames,
        atoms=system.atoms,
        stored_atoms=np.arange(plan.atoms) if chosen is None else chosen,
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
        },
        warnings=tuple(warnings),
    )
    return Job(store, plan, contents)


def _rigid_water(system: System, path: Path, warn: Callable[[str], None]) -> RigidWater | None:
    require_constraints(system, path, "'input.rigid_water'")
    if len(system.constraints.waters):
        return plan_rigid_water(system)
    warn(f"{path.name}: has no [ settles ] or other rigid waters, so 'input.rigid_water' changes nothing")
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
