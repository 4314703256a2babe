"""Open a workflow's inputs, and check all that can be checked before any frame is evaluated."""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from mdflow.analyses import variables_of
from mdflow.io.fingerprint import fingerprint
from mdflow.io.topology import read_topology
from mdflow.io.trajectory.index import FrameChoice, index_frames
from mdflow.io.trajectory.read import read_frames
from mdflow.model.errors import InputError, blaming
from mdflow.model.frames import FrameIndex
from mdflow.model.paths import located
from mdflow.model.sums import Precision
from mdflow.model.system import Unsupported
from mdflow.physics.box import check_boxes
from mdflow.physics.force_field import Hamiltonian, plan_hamiltonian
from mdflow.store.schema import Contents
from mdflow.workflow import nonbonded
from mdflow.workflow.load import Workflow


@dataclass(frozen=True)
class Job:
    output: Path
    analyses: tuple[str, ...]
    hamiltonian: Hamiltonian
    contents: Contents


def resolve(workflow: Workflow, output: str | None, precision: Precision) -> Job:
    tables, warnings = workflow.tables, list[str]()
    if output is None and "output" not in tables:
        raise InputError("no store to write: give -o OUT.zarr, or the key 'output' in a workflow")
    store = located(output) if output else located(tables["output"], workflow.folder)
    topology, parts = workflow.source(tables["topology"]), tuple(map(workflow.source, tables["trajectory"]))

    system = read_topology(topology.path)
    ignored = _ignored(topology.path, system.unsupported, tables.get("input", {}).get("ignore", []), warnings.append)
    overrides = tables.get("nonbonded", {})
    with blaming(f"{topology.path} with [nonbonded] of {workflow.origin}" if overrides else topology.path):
        in_effect = nonbonded.overridden(system.force_field.nonbonded, overrides)
        hamiltonian = plan_hamiltonian(replace(system.force_field, nonbonded=in_effect), precision)

    frames = index_frames(parts, hamiltonian.atoms, FrameChoice(**tables.get("frames", {})), warnings.append)
    # A fault that all frames share is found here, before --overwrite has replaced anything.
    check_boxes(frames, read_frames(frames[:1], hamiltonian.atoms).box, hamiltonian.cutoff)

    settings = {
        "topology": topology.name,
        "trajectory": [part.name for part in parts],
        "precision": precision,
        "frames": tables.get("frames", {}),
        "input": {"ignore": ignored},
        "nonbonded": nonbonded.as_recorded(in_effect),
        **{name: tables[name] for name in workflow.analyses},
    }
    prints = [fingerprint(topology.path, sampled=False), *(fingerprint(part.path, sampled=True) for part in parts)]
    contents = Contents(
        frames=frames,
        atoms=system.atoms,
        variables=tuple(variables_of(workflow.analyses)),
        precision=precision,
        settings=settings,
        inputs=[{"file": source.name, **found} for source, found in zip((topology, *parts), prints, strict=True)],
        identity=_identity(settings, prints, frames, workflow.analyses),
        warnings=tuple(warnings),
    )
    return Job(store, workflow.analyses, hamiltonian, contents)


def _identity(
    settings: dict[str, Any], prints: list[Any], frames: FrameIndex, analyses: Sequence[str]
) -> dict[str, Any]:
    """What the results depend on, however the workflow spells it."""
    chosen = np.array([frames.locations["file"], frames.locations["frame"]], "<i8")
    return {
        "topology": prints[0],
        "trajectory": prints[1:],
        "frames": hashlib.sha256(chosen.data).hexdigest(),
        "analyses": {name: settings[name] for name in analyses},
        # Alpha follows from the rest, and could differ in its last bit on another machine.
        "nonbonded settings": {key: value for key, value in settings["nonbonded"].items() if key != "ewald_alpha"},
        "precision": settings["precision"],
    }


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
