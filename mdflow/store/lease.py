"""The lease that keeps a second run from writing to a store. It needs no file locks, which network disks may lack.

A run puts a lease file into the store, and then looks for those of other runs. So of two runs that start together, at
least one sees the other. A run touches its file as a heartbeat, and stops writing if the file is removed.
"""

import json
import os
import random
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from mdflow.model.errors import InputError, RunError, os_errors_as_input

PREFIX = ".mdflow-lease-"
"""The start of every lease file's name."""
_HEARTBEAT_SECONDS = 5
_EXPIRY_SECONDS = 60
"""The time without a heartbeat after which a lease counts as abandoned."""
_MAX_ATTEMPTS = 5


class Lease(NamedTuple):
    """One run's exclusive right to write to a store, which lasts while its lease file exists."""

    file: Path

    @property
    def store(self) -> Path:
        """The folder of the leased store."""
        return self.file.parent

    @property
    def token(self) -> str:
        """The random part of the file's name, which identifies the run."""
        return self.file.name.removeprefix(PREFIX)

    def check(self) -> None:
        """Raise `RunError` if the lease file has been removed.

        The file is opened because that, unlike `stat`, makes NFS ask its server.
        """
        try:
            self.file.open("rb").close()
        except FileNotFoundError:
            raise RunError(f"{self.store}: this run has lost its lease; has another run taken the store?") from None


@contextmanager
def leased(store: Path) -> Iterator[Lease]:
    """Hold the lease on a store for the length of a `with` block, creating the store's folder if necessary.

    Raise `InputError` if another run holds it.
    """
    lease = Lease(store / f"{PREFIX}{uuid.uuid4().hex[:8]}")
    ended = threading.Event()

    def heartbeat() -> None:
        while not ended.wait(_HEARTBEAT_SECONDS):
            with suppress(OSError):
                os.utime(lease.file)

    try:
        with os_errors_as_input(store, "written"):
            store.mkdir(parents=True, exist_ok=True)
            _acquire(lease)
        threading.Thread(target=heartbeat, daemon=True).start()
        yield lease
    finally:
        ended.set()
        with suppress(OSError):
            lease.file.unlink()


def check_not_leased(store: Path) -> None:
    """Raise `InputError` if another run holds the lease on the store. Nothing is written."""
    with os_errors_as_input(store, "written"):
        if holders := _live_holders(list(store.glob(f"{PREFIX}*")), time.time()):
            raise _in_use_error(store, holders[0])


def _acquire(lease: Lease) -> None:
    """Write the lease file and remove abandoned ones. Retry after a random delay while another run has one."""
    this_process = {"host": socket.gethostname(), "process": os.getpid(), "started": psutil.Process().create_time()}
    for _ in range(_MAX_ATTEMPTS):
        lease.file.write_text(json.dumps(this_process))
        others = [file for file in lease.store.glob(f"{PREFIX}*") if file != lease.file]
        # Take the time from the file system, since the clocks of two hosts may differ.
        if not (holders := _live_holders(others, lease.file.stat().st_mtime)):
            for file in others:
                file.unlink(missing_ok=True)
            return
        lease.file.unlink(missing_ok=True)
        time.sleep(random.SystemRandom().uniform(0, 0.2))
    raise _in_use_error(lease.store, holders[0])


def _live_holders(files: list[Path], now: float) -> list[str]:
    """Describe, for an error message, each run that owns one of these lease files and may still be alive."""
    holders = []
    for file in files:
        try:
            text, age = file.read_bytes(), now - file.stat().st_mtime
        except FileNotFoundError:
            continue
        if age > _EXPIRY_SECONDS:
            continue
        try:
            if (holder := json.loads(text))["host"] != socket.gethostname() or _is_alive(holder):
                holders.append(f"process {holder['process']} on {holder['host']}")
        except ValueError:
            holders.append("which is just starting, or has crashed while it did")
    return holders


def _is_alive(holder: dict[str, float]) -> bool:
    """Return whether a lease's process on this host still runs. The start time exposes a reused process id."""
    try:
        process = psutil.Process(holder["process"])
        return process.status() != psutil.STATUS_ZOMBIE and abs(process.create_time() - holder["started"]) < 2
    except psutil.Error as error:
        return not isinstance(error, psutil.NoSuchProcess)


def _in_use_error(store: Path, holder: str) -> InputError:
    return InputError(
        f"{store}: is in use by another run, {holder}; wait for it, or stop it. "
        "If it has died, its lease ends after a minute's silence"
    )
