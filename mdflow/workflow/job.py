"""Open a workflow's inputs, and check all that can be checked before any frame is evaluated."""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from mdflow.analyses import variables_of
from mdflow.io.fingerprint import fingerprint
from mdflow.io.topology import read_topology
from mdflow.io.trajectory.index import FrameChoice, index_frames
from mdflow.io.trajectory.read import read_frames
from mdflow.model.errors import InputError, blaming
from mdflow.model.frames import FrameIndex, Frames
from mdflow.model.sums import Precision
from mdflow.model.system import Unsupported
from mdflow.physics.box import unusable_box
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
    topology, parts = workflow.source(tables["topology"]), tuple(map(workflow.source, tables["trajectory"]))
    store = _output_path(workflow, output, [source.path for source in (topology, *parts)])

    system = read_topology(topology.path)
    ignored = _ignored(topology.path, system.unsupported, tables.get("input", {}).get("ignore", []), warnings.append)
    with blaming(
        f"{topology.path} with [nonbonded] of {workflow.origin}" if tables.get("nonbonded") else topology.path
    ):
        settings = nonbonded.overridden(system.force_field.nonbonded, tables.get("nonbonded", {}))
        hamiltonian = plan_hamiltonian(replace(system.force_field, nonbonded=settings), precision)

    choice = FrameChoice(**tables.get("frames", {}))
    frames = index_frames(parts, hamiltonian.atoms, choice, warnings.append)
    # A fault that all frames share is found here, before --overwrite has replaced anything.
    check_boxes(frames, read_frames(frames[:1], hamiltonian.atoms), hamiltonian)

    prints = [fingerprint(topology.path, sampled=False), *(fingerprint(part.path, sampled=True) for part in parts)]
    recorded = nonbonded.as_recorded(settings)
    contents = Contents(
        frames=frames,
        atoms=system.atoms,
        variables=tuple(variables_of(workflow.analyses)),
        precision=precision,
        settings={
            "topology": topology.name,
            "trajectory": [part.name for part in parts],
            "precision": precision,
            "frames": {key: value for key, value in asdict(choice).items() if value is not None},
            "input": {"ignore": ignored},
            "nonbonded": recorded,
            **{name: tables[name] for name in workflow.analyses},
        },
        inputs=[{"file": source.name, **found} for source, found in zip((topology, *parts), prints, strict=True)],
        identity={
            "topology": prints[0],
            "trajectory": prints[1:],
            "frames": hashlib.sha256(
                np.array([frames.locations[key] for key in ("file", "frame")], "<i8").data
            ).hexdigest(),
            "analyses": {name: tables[name] for name in workflow.analyses},
            # As given: values that are derived could differ in the last bit on another machine.
            "nonbonded settings": json.loads(json.dumps(tables.get("nonbonded", {}))),
            "precision": precision,
        },
        warnings=tuple(warnings),
    )
    return Job(store, workflow.analyses, hamiltonian, contents)


def check_boxes(index: FrameIndex, frames: Frames, hamiltonian: Hamiltonian) -> None:
    if fault := unusable_box(frames.box, hamiltonian.cutoff):
        raise InputError(f"{index.describe(fault[0])} {fault[1]}")


def _output_path(workflow: Workflow, output: str | None, inputs: list[Path]) -> Path:
    if output is None and "output" not in workflow.tables:
        raise InputError(f"{workflow.origin}: names no store to write; give -o OUT.zarr, or the key 'output'")
    source = replace(workflow, folder=Path()).source(output) if output else workflow.source(workflow.tables["output"])
    path = source.path.resolve()
    for given in inputs:
        if given.resolve().is_relative_to(path):
            raise InputError(f"{path}: cannot be the output, since it is or holds the input {given}")
    return path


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
