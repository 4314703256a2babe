"""The choice between a local and a remote store, from the name that the user gives."""

import os
from pathlib import Path
from typing import TypeAlias

from mdflow.model.paths import absolute_path
from mdflow.store.local import LocalFolder
from mdflow.store.location import StoreLocation

StoreName: TypeAlias = str | os.PathLike[str] | StoreLocation
"""A store's path or URL, or its location."""


def locate(store: StoreName, folder: Path = Path()) -> StoreLocation:
    """Return the location of a store. A relative path is taken from `folder`."""
    if isinstance(store, StoreLocation):
        return store
    if "://" not in (name := os.fspath(store).removeprefix("file://")):
        return LocalFolder(absolute_path(name, folder))
    from mdflow.store.remote import RemoteFolder  # A local store does without fsspec.

    return RemoteFolder(name.rstrip("/"))
