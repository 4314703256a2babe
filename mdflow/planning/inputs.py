"""The files that a workflow names."""

from dataclasses import dataclass
from itertools import groupby
from typing import Any

from mdflow.config.workflow import Workflow
from mdflow.io.fingerprint import fingerprint
from mdflow.io.topology import read_topology, reader_for
from mdflow.io.topology.options import TopologyOptions
from mdflow.io.trajectory.index import FrameSelection, index_frames
from mdflow.io.trajectory.read import ReadFn
from mdflow.model.arrays import Reals
from mdflow.model.frames import InputFile
from mdflow.model.system import System
from mdflow.physics.geometry.box import check_boxes


@dataclass(frozen=True)
class Inputs:
    """The input files of a workflow."""

    topology: InputFile
    trajectory: tuple[InputFile, ...]
    """The trajectory's files in order, one replica after another."""
    structure: InputFile | None
    parameter_files: tuple[InputFile, ...]
    index: InputFile | None
    """The GROMACS index file, whose groups selections may name."""

    @classmethod
    def from_workflow(cls, workflow: Workflow) -> "Inputs":
        """Return the files that a workflow names."""
        tables, source = workflow.tables, workflow.source
        replicas = tables.get("replicas") or {"": tables["trajectory"]}
        return cls(
            topology=source(tables["topology"]),
            trajectory=tuple(source(name, replica) for replica, names in replicas.items() for name in names),
            structure=source(tables["structure"]) if "structure" in tables else None,
            parameter_files=tuple(map(source, tables.get("parameter_files", ()))),
            index=source(tables["index"]) if "index" in tables else None,
        )

    def as_settings(self) -> dict[str, Any]:
        """Return the files' names under the workflow's keys and as it spells them, for the store's settings."""
        present = {key: value for key, value in vars(self).items() if value}
        names: dict[str, Any] = {
            key: value.name if isinstance(value, InputFile) else [source.name for source in value]
            for key, value in present.items()
        }
        if self.trajectory[0].replica:
            del names["trajectory"]
            replicas = groupby(self.trajectory, lambda source: source.replica)
            names["replicas"] = {replica: [source.name for source in parts] for replica, parts in replicas}
        return names

    def read_system(self, tables: dict[str, Any], *, force_field: bool) -> System:
        """Read the topology with the options in the workflow's tables, and with its force field only if asked."""
        options = TopologyOptions(
            force_field=force_field,
            structure=self.structure.path if self.structure else None,
            parameter_files=[source.path for source in self.parameter_files] or None,
            parameters=tables.get("parameters"),
            constraints=tables.get("input", {}).get("constraints"),
            exclusions=tables.get("nonbonded", {}).get("exclusions"),
            coulomb14_scale=tables.get("nonbonded", {}).get("coulomb14_scale"),
            method=tables.get("nonbonded", {}).get("method"),
        )
        return read_topology(self.topology.path, options)

    def first_box(self, atoms: int, read: ReadFn, cutoff: float | None = None) -> Reals:
        """Return the box, (cell, xyz) in nm, of the trajectory's first frame, even if the job does not evaluate it.

        If a cutoff is given, a box that cannot be used with it raises `InputError`.
        """
        first = index_frames(self.trajectory[:1], atoms, FrameSelection(stop=1), lambda *_: None)
        box = read(first).box
        if cutoff is not None:
            check_boxes(first, box, cutoff)
        return box[0]

    def fingerprints(self) -> tuple[list[dict[str, Any]], dict[str, Any]]:
        """Return a list of every file's name and fingerprint, and the fingerprints that belong to the job's identity.

        The index file is not part of the identity, which holds the atoms that were selected from it instead.
        """
        with_frames = {*self.trajectory, *([self.topology] if reader_for(self.topology.path).holds_frames else [])}
        sources = self.topology, *self.trajectory, self.structure, *self.parameter_files, self.index
        by_file = {
            source: fingerprint(source.path, sampled=source in with_frames)
            for source in dict.fromkeys(sources)
            if source
        }
        identity = {
            "topology": by_file[self.topology],
            "trajectory": [by_file[part] for part in self.trajectory],
            "replicas": [part.replica for part in self.trajectory if part.replica],
            "structure": self.structure and by_file[self.structure],
            "parameter files": [by_file[source] for source in self.parameter_files],
        }
        listed = [{"file": source.name, **by_file[source]} for source in sources if source]
        return listed, {key: value for key, value in identity.items() if value}
