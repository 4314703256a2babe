"""A file that is made from a store. It appears whole or not at all, and replaces nothing that the store needs."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import TextIO

from mdflow.model.errors import InputError, os_errors_as_input, os_errors_as_run_failure
from mdflow.store.read import open_group


def check_output(output: Path, store: Path) -> None:
    """Before the work, which may be long."""
    inputs = {(Path(found["file"]).name, found["bytes"]) for found in open_group(store).attrs["inputs"]}
    with os_errors_as_input(output, "written"):
        if output.exists() and not output.is_file():
            raise InputError(f"{output}: cannot be written: it is there already, and is not a file")
        if output.parent.resolve().is_relative_to(store.resolve()):
            raise InputError(f"{output}: lies inside the store; choose another output")
        if output.exists() and (output.name, output.stat().st_size) in inputs:
            raise InputError(f"{output}: is an input of the store; choose another output")
        TemporaryFile(dir=output.parent).close()


@contextmanager
def replacing(output: Path) -> Iterator[TextIO]:
    with os_errors_as_run_failure(output), TemporaryDirectory(prefix=".mdflow-", dir=output.parent) as folder:
        draft = Path(folder, "draft")
        with draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
            yield file
        draft.replace(output)
