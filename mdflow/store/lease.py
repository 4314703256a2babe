"""Keep a second run off a store, without file locks, which network disks may lack.

A run puts a file of its own into the store, and then looks for those of others: of two runs that start together, at
least one sees the other. It touches the file as a heartbeat. A run whose file has been removed writes no more.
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
_HEARTBEAT_SECONDS, _SILENCE_SECONDS = 5, 60
_TRIES = 5


class Lease(NamedTuple):
    file: Path

    @property
    def store(self) -> Path:
        return self.file.parent

    @property
    def token(self) -> str:
        return self.file.name.removeprefix(PREFIX)

    def check(self) -> None:
        """Opening a file, unlike `stat`, makes NFS ask its server."""
        try:
            self.file.open("rb").close()
        except FileNotFoundError:
            raise RunError(f"{self.store}: this run has lost its lease; has another run taken the store?") from None


@contextmanager
def leased(store: Path) -> Iterator[Lease]:
    lease, ended = Lease(store / f"{PREFIX}{uuid.uuid4().hex[:8]}"), threading.Event()

    def beat() -> None:
        while not ended.wait(_HEARTBEAT_SECONDS):
            with suppress(OSError):
                os.utime(lease.file)

    try:
        with os_errors_as_input(store, "written"):
            store.mkdir(parents=True, exist_ok=True)
            _acquire(lease)
        threading.Thread(target=beat, daemon=True).start()
        yield lease
    finally:
        ended.set()
        with suppress(OSError):
            lease.file.unlink()


def check_free(store: Path) -> None:
    """Writes nothing."""
    with os_errors_as_input(store, "written"):
        if holders := _holders(list(store.glob(f"{PREFIX}*")), time.time()):
            raise _refusal(store, holders[0])


def _acquire(lease: Lease) -> None:
    own = {"host": socket.gethostname(), "process": os.getpid(), "started": psutil.Process().create_time()}
    for _ in range(_TRIES):
        lease.file.write_text(json.dumps(own))
        others = [file for file in lease.store.glob(f"{PREFIX}*") if file != lease.file]
        # The disk's own clock, since those of two hosts may differ.
        if not (holders := _holders(others, lease.file.stat().st_mtime)):
            for file in others:
                file.unlink(missing_ok=True)
            return
        lease.file.unlink(missing_ok=True)
        time.sleep(random.SystemRandom().uniform(0, 0.2))
    raise _refusal(lease.store, holders[0])


def _holders(files: list[Path], now: float) -> list[str]:
    """The runs that may be alive, as a message names them."""
    found = []
    for file in files:
        try:
            text, silence = file.read_bytes(), now - file.stat().st_mtime
        except FileNotFoundError:
            continue
        if silence > _SILENCE_SECONDS:
            continue
        try:
            if (holder := json.loads(text))["host"] != socket.gethostname() or _lives(holder):
                found.append(f"process {holder['process']} on {holder['host']}")
        except ValueError:
            found.append("which is just starting, or has crashed while it did")
    return found


def _lives(holder: dict[str, float]) -> bool:
    """A process that has only inherited the number started at another time."""
    try:
        process = psutil.Process(holder["process"])
        return process.status() != psutil.STATUS_ZOMBIE and abs(process.create_time() - holder["started"]) < 2
    except psutil.Error as error:
        return not isinstance(error, psutil.NoSuchProcess)


def _refusal(store: Path, holder: str) -> InputError:
    return InputError(
        f"{store}: is in use by another run, {holder}; wait for it, or stop it. "
        "If it has died, its lease ends after a minute's silence"
    )
