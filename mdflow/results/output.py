"""The safe writing of a file that is made from a store, such as a report or an exported table."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import TextIO

from mdflow.model.errors import InputError, os_errors_as_input, os_errors_as_run_failure
from mdflow.store.read import open_group


def check_output(output: Path, store: Path) -> None:
    """Raise `InputError` if `output` cannot be written, lies inside the store, or is one of the store's inputs.

    Call this before the work, which may take long. An input is recognised by its name and size.
    """
    inputs = {(Path(entry["file"]).name, entry["bytes"]) for entry in open_group(store).attrs["inputs"]}
    with os_errors_as_input(output, "written"):
        if output.exists() and not output.is_file():
            raise InputError(f"{output}: cannot be written: it is there already, and is not a file")
        if output.parent.resolve().is_relative_to(store.resolve()):
            raise InputError(f"{output}: lies inside the store; choose another output")
        if output.exists() and (output.name, output.stat().st_size) in inputs:
            raise InputError(f"{output}: is an input of the store; choose another output")
        TemporaryFile(dir=output.parent).close()


@contextmanager
def atomic_write(output: Path) -> Iterator[TextIO]:
    """Open a temporary text file that replaces `output` when the `with` block ends without an error."""
    with os_errors_as_run_failure(output), TemporaryDirectory(prefix=".mdflow-", dir=output.parent) as folder:
        temporary = Path(folder, "draft")
        with temporary.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
            yield file
        temporary.replace(output)
