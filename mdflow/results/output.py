"""The safe writing of a file that is made from a store, such as a report or an exported table."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import TextIO

from mdflow.model.errors import InputError, os_errors_as_input, os_errors_as_run_failure
from mdflow.store.locate import StoreName, locate
from mdflow.store.snapshot import Snapshot


def check_output(output: Path, store: StoreName) -> None:
    """Raise `InputError` if `output` cannot be written, lies inside the store, or is one of the store's inputs.

    Call this before the work, which may take long. An input is recognised by its name and size.
    """
    location = locate(store)
    inputs = {(Path(entry["file"]).name, entry["bytes"]) for entry in Snapshot(location).attributes["inputs"]}
    with os_errors_as_input(output, "written"):
        target = Path(os.path.realpath(output))
        if os.path.lexists(target) and not target.is_file():
            raise InputError(f"{output}: cannot be written: it is there already, and is not a file")
        if location.path and target.is_relative_to(location.path.resolve()):
            raise InputError(f"{output}: lies inside the store; choose another output")
        if target.exists() and {(path.name, target.stat().st_size) for path in (output, target)} & inputs:
            raise InputError(f"{output}: is an input of the store; choose another output")
        TemporaryFile(dir=target.parent).close()


@contextmanager
def atomic_write(output: Path) -> Iterator[TextIO]:
    """Open a temporary text file that replaces `output` when the `with` block ends without an error.

    An existing file keeps its permissions and group. A symbolic link stays, and its target is replaced.
    """
    target = output.resolve()
    with os_errors_as_run_failure(output), TemporaryDirectory(prefix=".mdflow-", dir=target.parent) as folder:
        temporary = Path(folder, "draft")
        with temporary.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
            yield file
        if target.exists():
            with suppress(PermissionError):  # The user is not in the file's group.
                os.chown(temporary, -1, target.stat().st_gid)
            shutil.copymode(target, temporary)
        temporary.replace(target)
