"""Read a workflow from a file or a mapping, and apply `--set`."""

import os
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from mdflow.analyses import ANALYSES, in_running_order
from mdflow.analyses.base import Requirements, combined
from mdflow.config.schema import checked, workflow_keys
from mdflow.io.topology import READERS
from mdflow.io.trajectory.formats import FORMATS
from mdflow.model.errors import InputError, error_context, reading_file
from mdflow.model.frames import InputFile
from mdflow.model.paths import absolute_path
from mdflow.model.validators import PATH

WorkflowSource: TypeAlias = str | os.PathLike[str] | Mapping[str, Any]

_LARGEST_FILE = 16 << 20
_FILE_KEYS = "structure", "parameter_files", "index", "output"


@dataclass(frozen=True)
class Workflow:
    """Known keys with values of the right kind. No input file has been opened yet."""

    origin: str
    """What to call it in a message."""
    folder: Path
    tables: dict[str, Any]

    def source(self, name: str, replica: str = "") -> InputFile:
        # A name that is not UTF-8 still opens, but only text can be stored.
        shown = os.fsencode(name).decode(errors="replace")
        return InputFile(shown, absolute_path(name, self.folder), replica)

    def output(self, flag: str | None) -> Path | None:
        """The store, where the flag or the workflow names one."""
        if flag:
            return absolute_path(flag)
        return absolute_path(self.tables["output"], self.folder) if "output" in self.tables else None

    @property
    def analyses(self) -> tuple[str, ...]:
        """The analyses that the tables turn on, and those that they require, in the order in which they run."""
        return in_running_order(self.tables)

    @property
    def requires(self) -> Requirements:
        """What those analyses require, as far as that is known before their inputs are opened."""
        return combined(ANALYSES[name].requires for name in self.analyses)


def load_workflow(given: WorkflowSource, assignments: Iterable[str] = ()) -> Workflow:
    if isinstance(given, Mapping):
        origin, folder, tables = "workflow", Path(), dict(given)
    else:
        origin = checked(given, PATH, "workflow")
        folder, tables = absolute_path(origin).parent, _read(absolute_path(origin))
    with error_context(origin):
        tables = checked(tables, workflow_keys())
    for assignment in assignments:
        with error_context(f"--set {assignment}"):
            tables = _merged(tables, checked(_parse_assignment(assignment), workflow_keys()))

    workflow = Workflow(origin, folder, tables)
    with error_context(origin):
        _check_files(tables)
    if not workflow.analyses:
        raise InputError(f"{origin}: asks for nothing; add one of {', '.join(f'[{name}]' for name in ANALYSES)}")
    return workflow


def _check_files(tables: dict[str, Any]) -> None:
    for key in ("topology", "replicas" if "replicas" in tables else "trajectory"):
        if key not in tables:
            raise InputError(f"the key '{key}' is missing")
    if "replicas" not in tables:
        return
    if misplaced := [key for key in _FILE_KEYS if key in tables["replicas"]]:
        raise InputError(
            f"'{misplaced[0]}' cannot name a replica; it belongs at the top level, above the first [table]"
        )
    if "trajectory" in tables:
        raise InputError("has both 'trajectory' and [replicas], which takes its place; keep one of them")
    if not tables["replicas"] or not all(name.strip() and name.isprintable() for name in tables["replicas"]):
        raise InputError('[replicas] needs a name and files for each run, such as run1 = "run1/traj.xtc"')


def _merged(old: Any, new: Any) -> Any:
    return old | {key: _merged(old.get(key, {}), value) for key, value in new.items()} if isinstance(new, dict) else new


def _read(path: Path) -> dict[str, Any]:
    if path.suffix.lower() in (*READERS, *FORMATS):
        raise InputError(f"{path}: is not a workflow file; give a workflow, or a topology and then a trajectory")
    with reading_file(path), path.open("rb") as file:
        content = file.read(_LARGEST_FILE + 1)
    if len(content) > _LARGEST_FILE:
        raise InputError(f"{path}: is not a workflow file: it is larger than {_LARGEST_FILE >> 20} MiB")
    try:
        return tomllib.loads(content.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: is not UTF-8 text (at byte {error.start}); save the workflow as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: is not valid TOML: {error}") from None


def _parse_assignment(assignment: str) -> dict[str, Any]:
    """A line of TOML. A value that is not TOML is text, since a shell strips the quotes of `method="pme"`."""
    key, equals, value = assignment.partition("=")
    lines = (
        [assignment] if value.lstrip().startswith(("[", "{", '"', "'")) else [assignment, f"{key}='{value.strip()}'"]
    )
    for line in lines if equals else []:
        try:
            return tomllib.loads(line)
        except (ValueError, RecursionError):
            continue
    raise InputError("is not KEY=VALUE in TOML; text in a list needs quotes, which the shell must not strip")
