"""A store's folder on a local or network disk."""

import errno
import os
import shutil
import uuid
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from mdflow.store.location import StoreLocation, map_in_threads

_ABSENT = FileNotFoundError, NotADirectoryError


@dataclass(frozen=True)
class LocalFolder(StoreLocation):
    """A `StoreLocation` in the file system."""

    path: Path

    def __str__(self) -> str:
        return str(self.path)

    def child(self, name: str) -> Self:
        return type(self)(self.path / name)

    def exists(self) -> bool:
        return self.path.exists()

    def read(self, key: str) -> bytes | None:
        try:
            return (self.path / key).read_bytes()
        except (*_ABSENT, IsADirectoryError):
            return None

    def write(self, key: str, *content: bytes | memoryview, check: Callable[[], None] = lambda: None) -> None:
        """Write under a temporary name, call `check`, and rename the file.

        A run that takes the store over removes the temporary files. So a writer that was suspended meanwhile changes
        nothing, even if it had passed the check.
        """
        path = self.path / key
        temporary = path.with_name(f"{path.name}.{uuid.uuid4().hex}.partial")
        try:
            changed_folders = _make_folder(path.parent)
            with temporary.open("wb") as file:
                file.writelines(content)
                file.flush()
                os.fsync(file.fileno())
            check()
            temporary.replace(path)
        except BaseException as error:
            temporary.unlink(missing_ok=True)
            if isinstance(error, FileNotFoundError):
                check()
            raise
        for folder in changed_folders:
            _sync_folder(folder)

    def touch(self, key: str) -> None:
        os.utime(self.path / key)

    def entries(self) -> dict[str, float]:
        times = {}
        with suppress(*_ABSENT), os.scandir(self.path) as entries:
            for entry in entries:
                with suppress(FileNotFoundError):
                    times[entry.name] = entry.stat(follow_symlinks=False).st_mtime
        return times

    def file_sizes(self, folder: str) -> dict[str, int]:
        sizes: dict[str, int] = {}
        with suppress(*_ABSENT), os.scandir(self.path / folder) as entries:
            for entry in entries:
                key = f"{folder}/{entry.name}"
                with suppress(FileNotFoundError):
                    sizes |= self.file_sizes(key) if entry.is_dir() else {key: entry.stat().st_size}
        return sizes

    def remove(self, keys: Iterable[str]) -> None:
        """Remove files and folders, and also the subfolders of the store that this leaves empty."""
        for path in (self.path / key for key in keys):
            with suppress(*_ABSENT):
                if path.is_dir() and not path.is_symlink():
                    shutil.rmtree(path)
                else:
                    path.unlink()
            if path.parent != self.path:
                with suppress(OSError):
                    path.parent.rmdir()

    def move(self, targets: Mapping[str, str]) -> None:
        changed_folders = set()
        for source, target in ((self.path / old, self.path / new) for old, new in targets.items()):
            if source.exists():
                changed_folders |= {*_make_folder(target.parent)}
                source.rename(target)
        map_in_threads(_sync_folder, changed_folders)

    def prepare_writing(self, folders: Iterable[str] = ()) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        inner = (leftover for folder in folders for leftover in (self.path / folder).rglob("*.partial"))
        for leftover in [*self.path.glob("zarr.*.partial"), *inner]:
            leftover.unlink(missing_ok=True)

    def free_bytes(self) -> int:
        folder = next(candidate for candidate in (self.path, *self.path.parents) if os.path.lexists(candidate))
        if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
            raise OSError(f"{folder} is {'read-only' if folder.is_dir() else 'no folder'}")
        return shutil.disk_usage(folder).free


def _make_folder(folder: Path) -> list[Path]:
    """Create a folder and its parents. Return it with the folders that have gained an entry."""
    if folder.is_dir():
        return [folder]
    changed = _make_folder(folder.parent)
    folder.mkdir(exist_ok=True)
    return [folder, *changed]


def _sync_folder(folder: Path) -> None:
    """Make a folder's list of entries durable."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # Some network file systems sync only files.
            raise
    finally:
        os.close(descriptor)
