"""The place of a store, which is a folder on a disk or a prefix in a bucket, and what mdflow does with its files."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Self, TypeVar

T = TypeVar("T")
R = TypeVar("R")

_IO_THREADS = 16


class StoreLocation(ABC):
    """A folder of files, each named by a key such as "energy/c/0/0".

    Every method raises `OSError` if the disk or server fails. As text, a location shows no credentials.
    """

    path: Path | None
    """The folder's absolute path, or None if it is remote."""

    @property
    def name(self) -> str:
        """The last part of the path or URL."""
        return str(self).rpartition("/")[2]

    @abstractmethod
    def child(self, name: str) -> Self:
        """Return the location of a folder inside this one."""

    @abstractmethod
    def exists(self) -> bool:
        """Return whether there is anything at this location. In a bucket, an empty folder does not exist."""

    @abstractmethod
    def read(self, key: str) -> bytes | None:
        """Return a file's content, or None if there is no such file."""

    @abstractmethod
    def write(self, key: str, *content: bytes | memoryview, check: Callable[[], None] = lambda: None) -> None:
        """Create or replace a file in one step, and return when it would survive a power cut.

        The file is made of the buffers in `content`. `check` is called at the last moment, and may raise to leave
        the file as it was.
        """

    @abstractmethod
    def touch(self, key: str) -> None:
        """Set an existing file's time to the present."""

    @abstractmethod
    def entries(self) -> dict[str, float]:
        """Return the names in the folder itself. Each file has its time of modification, by the server's clock."""

    @abstractmethod
    def file_sizes(self, folder: str) -> dict[str, int] | None:
        """Return the key and size of every file below `folder`, or None if the server cannot list its files."""

    @abstractmethod
    def remove(self, keys: Iterable[str]) -> None:
        """Remove files and whole folders, one after another. Those that do not exist are skipped."""

    @abstractmethod
    def move(self, targets: Mapping[str, str]) -> None:
        """Move files and whole folders to new keys. An interrupted move can be repeated, and loses no file."""

    @abstractmethod
    def prepare_writing(self, folders: Iterable[str] = ()) -> None:
        """Create the folder if necessary, and remove from it and from `folders` what interrupted writes have left."""

    @abstractmethod
    def free_bytes(self) -> int | None:
        """Return the room for new files, or None if there is no known limit. Raise if none can be written."""


def map_in_threads(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Apply a function that waits for a disk or a server to many items at once, and return the results in order."""
    with ThreadPoolExecutor(_IO_THREADS) as pool:
        return list(pool.map(function, items))
