"""The one exception that means "the input is at fault"."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class InputError(ValueError):
    """Bad input. The message names the file and the cause."""


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Report a file that is missing, a folder or unreadable as bad input."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None


@contextmanager
def blaming(culprit: object) -> Iterator[None]:
    """Name the file for code that knows only the cause."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{culprit}: {error}") from None
