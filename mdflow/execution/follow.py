"""The loop of `--follow`, which extends a store whenever a running simulation has written more frames."""

import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from mdflow.config.workflow import Workflow
from mdflow.model.errors import InputError, NoFramesYetError
from mdflow.model.reporter import Reporter
from mdflow.planning.inputs import Inputs

if TYPE_CHECKING:
    from mdflow.execution.run import Run

_Versions: TypeAlias = dict[Path, tuple[int, int]]
"""The size and time of modification of each trajectory file that has been started."""

_POLL_SECONDS = 1.0
_PLANNING_SHARE = 0.2
"""The largest share of the time that goes to planning, which reads the topology and scans the trajectory anew."""
_HEADER_BYTES = 4096
"""The size below which a trajectory file may still lack a part of its header."""


def follow(workflow: Workflow, run: "Run", reporter: Reporter) -> None:
    """Keep a run's store up to date with its trajectory until `KeyboardInterrupt`.

    That is the normal end, and is passed on only if the store is not complete at that moment.
    """
    seen: _Versions | None = None
    last_error = ""
    reporter.note("Following the trajectory; stop with Ctrl-C")
    try:
        while True:
            pause = _POLL_SECONDS
            if (versions := _file_versions(workflow)) != seen:
                seen, started = versions, time.monotonic()
                try:
                    job = run.plan(_with_started_files(workflow, versions))
                    pause = max(pause, (time.monotonic() - started) / _PLANNING_SHARE)
                    run.advance(job)
                    last_error = ""
                except InputError as error:
                    is_new, last_error = str(error) != last_error, str(error)
                    if isinstance(error, NoFramesYetError) or any(size < _HEADER_BYTES for size, _ in seen.values()):
                        if is_new:
                            reporter.note(f"Waiting for frames: {error}")
                    # A file that was written to meanwhile may only have seemed damaged, so it gets a second try.
                    elif not (is_new and _file_versions(workflow) != seen):
                        raise
            time.sleep(pause)
            run.check_cluster()
    except KeyboardInterrupt:
        if not run.is_up_to_date:
            raise


def _file_versions(workflow: Workflow) -> _Versions:
    versions = {}
    for file in Inputs.from_workflow(workflow).trajectory:
        with suppress(OSError):
            if (status := file.path.stat()).st_size:
                versions[file.path] = status.st_size, status.st_mtime_ns
    return versions


def _with_started_files(workflow: Workflow, versions: _Versions) -> Workflow:
    """Return the workflow without the parts and replicas whose files are still missing or empty."""

    def started(names: list[str]) -> list[str]:
        return [name for name in names if workflow.source(name).path in versions]

    tables = workflow.tables
    if not versions:
        raise NoFramesYetError(f"{Inputs.from_workflow(workflow).trajectory[0].path}: is missing or empty")
    if "replicas" not in tables:
        return replace(workflow, tables=tables | {"trajectory": started(tables["trajectory"])})
    replicas = {replica: parts for replica, names in tables["replicas"].items() if (parts := started(names))}
    return replace(workflow, tables=tables | {"replicas": replicas})
