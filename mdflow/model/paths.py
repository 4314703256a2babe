"""File paths as users write them."""

import os
from pathlib import Path

from mdflow.model.errors import InputError


def absolute_path(name: str | os.PathLike[str], folder: Path = Path()) -> Path:
    """Return the absolute path of `name`, with `~` expanded and a relative name taken from `folder`.

    Paths are made absolute because a worker may have another working directory. A URL raises `InputError`.
    """
    if "://" in os.fspath(name):
        raise InputError(f"{name}: is a URL, and mdflow needs a path")
    return (folder / os.path.expanduser(name)).absolute()  # noqa: PTH111 (Path.expanduser raises for unknown users)
