"""A store in a bucket, or at any other URL that fsspec serves. Zarr's own remote stores use the same library."""

import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Self
from urllib.parse import unquote

import fsspec

from mdflow.model.errors import URL_SECRET, InputError, without_credentials
from mdflow.store.location import StoreLocation, map_in_threads

_TIME_FIELDS = "LastModified", "last_modified", "mtime", "created"
"""The names under which fsspec's file systems list a file's time."""


@dataclass(frozen=True)
class RemoteFolder(StoreLocation):
    """A `StoreLocation` at a URL. Each process connects with the credentials that its own environment gives."""

    url: str = field(repr=False)
    path = None

    def __str__(self) -> str:
        return without_credentials(self.url)

    def child(self, name: str) -> Self:
        return type(self)(f"{self.url}/{name}")

    def exists(self) -> bool:
        return bool(self.entries())

    def read(self, key: str) -> bytes | None:
        with self._connected() as (files, root), suppress(FileNotFoundError, IsADirectoryError):
            return files.cat_file(f"{root}/{key}")
        return None

    def write(self, key: str, *content: bytes | memoryview, check: Callable[[], None] = lambda: None) -> None:
        check()
        with self._connected() as (files, root):
            _make_parent(files, f"{root}/{key}")
            files.pipe_file(f"{root}/{key}", b"".join(content))

    def touch(self, key: str) -> None:
        if (content := self.read(key)) is not None:
            self.write(key, content)

    def entries(self) -> dict[str, float]:
        with self._connected() as (files, root), suppress(FileNotFoundError):
            listed = {entry["name"].rstrip("/").rpartition("/")[2]: entry for entry in files.ls(root, detail=True)}
            return {name: _seconds(entry) for name, entry in listed.items() if entry["name"].rstrip("/") != root}
        return {}

    def file_sizes(self, folder: str) -> dict[str, int] | None:
        with self._connected() as (files, root):
            if "http" in files.protocol:
                return None
            found = files.find(f"{root}/{folder}", detail=True)
        return {name.removeprefix(f"{root}/"): entry["size"] for name, entry in found.items()}

    def remove(self, keys: Iterable[str]) -> None:
        with self._connected() as (files, root):
            for key in keys:
                map_in_threads(files.rm_file, files.find(f"{root}/{key}"))

    def move(self, targets: Mapping[str, str]) -> None:
        """Copy each file within the server and then remove it, since a bucket cannot rename."""

        def move_file(names: tuple[str, str]) -> None:
            _make_parent(files, names[1])
            files.cp_file(*names)
            files.rm_file(names[0])

        def files_of(key: str) -> list[tuple[str, str]]:
            source, target = f"{root}/{key}", f"{root}/{targets[key]}"
            return [(name, target + name.removeprefix(source)) for name in files.find(source)]

        with self._connected() as (files, root):
            map_in_threads(move_file, [names for found in map_in_threads(files_of, targets) for names in found])

    def prepare_writing(self, folders: Iterable[str] = ()) -> None:
        """Do nothing, since a bucket has no folders and an interrupted upload leaves no file."""

    def free_bytes(self) -> None:
        with self._connected() as (files, _):
            if "http" in files.protocol:
                raise OSError("a web server can only be read")

    @contextmanager
    def _connected(self) -> Iterator[tuple[Any, str]]:
        """Yield the file system and the store's path in it. Its many kinds of error become a plain `OSError`."""
        try:
            try:
                files, root = fsspec.url_to_fs(self.url, use_listings_cache=False)
            except ImportError as error:
                advice = f"{error}; mdflow[s3] has what s3:// and https:// need"
                raise InputError(f"{self}: cannot be opened: {advice}") from None
            yield files, root.rstrip("/")
        except InputError:
            raise
        except Exception as error:
            cause = " ".join(str(error).split()) or type(error).__name__
            # A library may quote the parts of the URL separately, and may have decoded them.
            for match in URL_SECRET.finditer(self.url):
                for part in re.findall(r"[^:/@?&=]{4,}", f"{match[0]}:{unquote(match[0])}"):
                    cause = cause.replace(part, "***")
            raise OSError(cause) from None


def _make_parent(files: Any, name: str) -> None:
    """Create a file's folder on a server that has folders, as with SFTP. In S3, this would create the bucket."""
    if not files.async_impl:
        files.makedirs(name.rpartition("/")[0], exist_ok=True)


def _seconds(entry: dict[str, Any]) -> float:
    """Return the time of a listed file. Without one it counts as new, so that no lease is taken too soon."""
    when = next((entry[name] for name in _TIME_FIELDS if name in entry), None)
    return when.timestamp() if isinstance(when, datetime) else when if isinstance(when, int | float) else time.time()
