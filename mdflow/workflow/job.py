"""Open a workflow's inputs, and check all that can be checked before any frame is evaluated."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from mdflow.analyses import ANALYSES
from mdflow.analyses.analysis import Setup
from mdflow.analyses.pipeline import Plan
from mdflow.io.fingerprint import digest, fingerprint
from mdflow.io.selection import Selector
from mdflow.io.topology import read_topology
from mdflow.io.trajectory.index import FrameChoice, index_frames
from mdflow.model.errors import InputError, blaming
from mdflow.model.paths import located
from mdflow.model.sums import Precision
from mdflow.model.system import System, Unsupported
from mdflow.physics.force_field import Hamiltonian, plan_hamiltonian
from mdflow.physics.rigid_water import plan_rigid_water
from mdflow.store.schema import Contents
from mdflow.workflow import nonbonded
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
    topology, parts = workflow.source(tables["topology"]), tuple(map(workflow.source, tables["trajectory"]))
    index = workflow.source(tables["index"]) if "index" in tables else None
    settings = {
        "topology": topology.name,
        "trajectory": [part.name for part in parts],
        **({"index": index.name} if index else {}),
        "precision": precision,
        "frames": tables.get("frames", {}),
        "input": {"ignore": [], "rigid_water": tables.get("input", {}).get("rigid_water", False)},
        "store": tables.get("store", {}),
    }

    system, hamiltonian = read_topology(topology.path), None
    if any(ANALYSES[name].uses_force_field for name in workflow.analyses):
        hamiltonian = _hamiltonian(workflow, system, precision, settings, warnings.append)
    selector = Selector(system, topology.path, index.path if index else None)
    frames = index_frames(parts, len(system.atoms), FrameChoice(**tables.get("frames", {})), warnings.append)
    setup = Setup(workflow.origin, topology, system, frames, workflow.analyses, selector, warnings.append)
    analyses = {name: ANALYSES[name](tables.get(name, {}), setup) for name in workflow.analyses}
    settings |= {name: analysis.settings for name, analysis in analyses.items()}

    rigid = settings["input"]["rigid_water"] and len(system.constraints.waters) > 0
    if settings["input"]["rigid_water"] and not rigid:
        warnings.append(f"{topology.path.name}: has no [ settles ], so 'input.rigid_water' changes nothing")
    chosen = setup.select("store.atoms", settings["store"]["atoms"]) if settings["store"] else None
    plan = Plan(
        atoms=len(system.atoms),
        precision=precision,
        rigid_water=plan_rigid_water(system) if rigid else None,
        hamiltonian=hamiltonian,
        analyses=tuple(analyses.values()),
        stored_atoms=None if chosen is None or len(chosen) == len(system.atoms) else chosen,
    )
    # A fault that all frames share is found here, before --overwrite has replaced anything.
    plan.read(frames[:1])

    prints = [fingerprint(topology.path, sampled=False), *(fingerprint(part.path, sampled=True) for part in parts)]
    inputs = [{"file": source.name, **found} for source, found in zip((topology, *parts), prints, strict=True)]
    contents = Contents(
        frames=frames,
        atoms=system.atoms,
        stored_atoms=np.arange(plan.atoms) if chosen is None else chosen,
        variables=plan.variables,
        labels={variable: values for analysis in plan.analyses for variable, values in analysis.labels().items()},
        precision=precision,
        settings=settings,
        inputs=inputs + ([{"file": index.name, **fingerprint(index.path, sampled=False)}] if index else []),
        identity={
            "topology": prints[0],
            "trajectory": prints[1:],
            "frames": digest([frames.locations["file"], frames.locations["frame"]]),
            "analyses": {name: analysis.identity() for name, analysis in analyses.items()},
            **_identity(settings, plan),
        },
        warnings=tuple(warnings),
    )
    return Job(store, plan, contents)


def _hamiltonian(
    workflow: Workflow, system: System, precision: Precision, settings: dict[str, Any], warn: Callable[[str], None]
) -> Hamiltonian:
    """Also notes in `settings` what is in effect."""
    path, overrides = workflow.source(workflow.tables["topology"]).path, workflow.tables.get("nonbonded", {})
    allowed = workflow.tables.get("input", {}).get("ignore", [])
    settings["input"]["ignore"] = _ignored(path, system.unsupported, allowed, warn)
    with blaming(f"{path} with [nonbonded] of {workflow.origin}" if overrides else path):
        in_effect = nonbonded.overridden(system.force_field.nonbonded, overrides)
        settings["nonbonded"] = nonbonded.as_recorded(in_effect)
        return plan_hamiltonian(replace(system.force_field, nonbonded=in_effect), precision)


def _identity(settings: dict[str, Any], plan: Plan) -> dict[str, Any]:
    """What else the results depend on. An option that is off is absent, so that a store from before it resumes."""
    identity: dict[str, Any] = {"precision": plan.precision}
    if plan.hamiltonian:
        # Alpha follows from the rest, and could differ in its last bit on another machine.
        in_effect = {key: value for key, value in settings["nonbonded"].items() if key != "ewald_alpha"}
        identity["nonbonded settings"] = in_effect
    if plan.rigid_water:
        identity["rigid water"] = True
    if plan.stored_atoms is not None and any("atom" in variable.dims for variable in plan.variables):
        identity["stored atoms"] = digest(plan.stored_atoms)
    return identity


def _ignored(path: Path, found: Sequence[Unsupported], allowed: list[str], warn: Callable[[str], None]) -> list[str]:
    """Refuse the physics that mdflow lacks, but for the biases that the user has chosen to leave out."""
    keys = sorted({item.ignore for item in found if item.ignore})
    if refused := [item for item in found if item.ignore not in allowed]:
        message = f"{path}: uses {'; '.join(item.feature for item in refused)}, which mdflow does not evaluate"
        if all(item.ignore for item in refused):
            message += f". To leave it out, add [input] ignore to the workflow: --set 'input.ignore={json.dumps(keys)}'"
        raise InputError(message)
    for item in found:
        warn(f"{path.name}: the results leave out {item.feature}, as [input] ignore asks")
    return keys
