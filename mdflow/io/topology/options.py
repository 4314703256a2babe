"""What a workflow adds to a topology that does not say everything."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class TopologyOptions:
    force_field: bool = False
    """Whether the job needs one. If so, a reader gives one or refuses."""
    structure: Path | None = None
    parameter_files: Sequence[Path] | None = None
    parameters: Mapping[str, Any] | None = None
    constraints: str | None = None
    exclusions: Sequence[str] | None = None
    coulomb14_scale: float | None = None
    method: str | None = None

    @property
    def keys(self) -> list[str]:
        """The workflow's names for those that are set, and that only some formats take."""
        values = {
            "structure": self.structure,
            "parameter_files": self.parameter_files,
            "parameters": self.parameters,
            "input.constraints": self.constraints,
            "nonbonded.exclusions": self.exclusions,
            "nonbonded.coulomb14_scale": self.coulomb14_scale,
        }
        return [key for key, value in values.items() if value is not None]
