"""The exceptions that a user is shown as one line."""

import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class InputError(ValueError):
    """Bad input. The message names the file and the cause."""

    def __str__(self) -> str:
        """One line of plain text, whatever it quotes from a damaged file."""
        return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda found: ascii(found[0])[1:-1], super().__str__())


class RunError(RuntimeError):
    """A run has failed through no fault of its input, and can be resumed."""


@contextmanager
def os_errors_as_input(path: Path, purpose: str) -> Iterator[None]:
    """Report what the operating system refuses as bad input."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: cannot be {purpose}: {error.strerror or error}") from None


@contextmanager
def os_errors_as_run_failure(path: Path) -> Iterator[None]:
    """Report what the operating system refuses in the middle of a run, such as more data for a full disk."""
    try:
        yield
    except OSError as error:
        raise RunError(f"{path}: cannot be written: {error.strerror or error}") from None


@contextmanager
def reading_file(path: Path) -> Iterator[None]:
    """Report a file that is missing, a folder, a pipe or unreadable as bad input."""
    with os_errors_as_input(path, "read"):
        if (kind := stat.S_IFMT(path.stat().st_mode)) != stat.S_IFREG:
            found = {stat.S_IFDIR: "a folder", stat.S_IFIFO: "a pipe"}.get(kind, "a device")
            raise InputError(f"{path}: cannot be read: it is {found}, and mdflow needs a file")
        yield


@contextmanager
def error_context(culprit: object) -> Iterator[None]:
    """Name the file for code that knows only the cause."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{culprit}: {error}") from None
