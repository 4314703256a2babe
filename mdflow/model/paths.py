"""Paths as users write them."""

import os
from pathlib import Path

from mdflow.model.errors import InputError


def absolute_path(name: str | os.PathLike[str], folder: Path = Path()) -> Path:
    """Absolute, since a worker may have another working directory."""
    if "://" in os.fspath(name):
        raise InputError(f"{name}: is a URL, and mdflow needs a path")
    return (folder / os.path.expanduser(name)).absolute()  # noqa: PTH111 (Path's raises for an unknown user)
