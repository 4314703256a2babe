"""The lease that keeps a second run from writing to a store. It needs no locks, which network disks and buckets lack.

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
from typing import Any, NamedTuple

import psutil

from mdflow.model.errors import InputError, RunError, os_errors_as_input
from mdflow.store.files import DRAFT
from mdflow.store.location import StoreLocation

PREFIX = ".mdflow-lease-"
"""The start of every lease file's name."""
_HEARTBEAT_SECONDS = 5
_EXPIRY_SECONDS = 60
"""The time without a heartbeat after which a lease counts as abandoned."""
_MAX_ATTEMPTS = 5

_ended_leases: set[str] = set()
"""The lease files of this process's finished runs. One is left behind if the server was down when its run ended."""


class Lease(NamedTuple):
    """One run's exclusive right to write to a store, which lasts while its lease file exists."""

    store: StoreLocation
    token: str
    """The random part of the file's name, which identifies the run."""
    in_draft: bool = False
    """Whether the run writes the store's replacement, instead of the store itself."""

    @property
    def key(self) -> str:
        """The name of the lease file."""
        return PREFIX + self.token

    @property
    def folder(self) -> StoreLocation:
        """The store that the run writes."""
        return self.store.child(DRAFT) if self.in_draft else self.store

    def check(self) -> None:
        """Raise `RunError` if the lease file has been removed.

        The file is read because that, unlike `stat`, makes NFS ask its server.
        """
        if self.store.read(self.key) is None:
            raise RunError(f"{self.store}: this run has lost its lease; has another run taken the store?")

    def write(self, key: str, *content: bytes | memoryview) -> None:
        """Write a file in `folder`, unless the lease has been lost."""
        self.folder.write(key, *content, check=self.check)


@contextmanager
def leased(store: StoreLocation) -> Iterator[Lease]:
    """Hold the lease on a store for the length of a `with` block, creating the store's folder if necessary.

    Raise `InputError` if another run holds it.
    """
    lease = Lease(store, uuid.uuid4().hex[:8])
    ended = threading.Event()

    def keep_alive() -> None:
        while not ended.wait(_HEARTBEAT_SECONDS):
            with suppress(OSError):
                store.touch(lease.key)

    heartbeat = threading.Thread(target=keep_alive, daemon=True)
    try:
        with os_errors_as_input(store, "written"):
            store.prepare_writing()
            _acquire(lease)
        heartbeat.start()
        yield lease
    finally:
        ended.set()
        _ended_leases.add(lease.key)
        if heartbeat.is_alive():
            heartbeat.join(_HEARTBEAT_SECONDS)  # In a bucket, a late heartbeat would bring the file back.
        with suppress(OSError):
            store.remove([lease.key])


def check_not_leased(store: StoreLocation) -> None:
    """Raise `InputError` if another run holds the lease on the store. Nothing is written."""
    with os_errors_as_input(store, "written"):
        if holders := _live_holders(store, _lease_times(store), time.time()):
            raise _in_use_error(store, holders[0])


def _lease_times(store: StoreLocation) -> dict[str, float]:
    return {name: modified for name, modified in store.entries().items() if name.startswith(PREFIX)}


def _acquire(lease: Lease) -> None:
    """Write the lease file and remove abandoned ones. Retry after a random delay while another run has one."""
    store = lease.store
    this_process = {"host": socket.gethostname(), "process": os.getpid(), "started": psutil.Process().create_time()}
    for _ in range(_MAX_ATTEMPTS):
        store.write(lease.key, json.dumps(this_process).encode())
        others = _lease_times(store)
        # Take the time from the server, since the clocks of two hosts may differ.
        now = others.pop(lease.key, time.time())
        if not (holders := _live_holders(store, others, now)):
            store.remove(others)
            return
        store.remove([lease.key])
        time.sleep(random.SystemRandom().uniform(0, 0.2))
    raise _in_use_error(store, holders[0])


def _live_holders(store: StoreLocation, times: dict[str, float], now: float) -> list[str]:
    """Describe, for an error message, each run that owns one of these lease files and may still be alive."""
    holders = []
    for key, modified in times.items():
        if now - modified > _EXPIRY_SECONDS or key in _ended_leases or (text := store.read(key)) is None:
            continue
        try:
            if (holder := json.loads(text))["host"] != socket.gethostname() or _is_alive(holder):
                holders.append(f"process {holder['process']} on {holder['host']}")
        except ValueError:
            holders.append("which is just starting, or has crashed while it did")
    return holders


def _is_alive(holder: dict[str, Any]) -> bool:
    """Return whether a lease's process on this host still runs. The start time exposes a reused process id."""
    try:
        process = psutil.Process(holder["process"])
        return process.status() != psutil.STATUS_ZOMBIE and abs(process.create_time() - holder["started"]) < 2
    except psutil.Error as error:
        return not isinstance(error, psutil.NoSuchProcess)


def _in_use_error(store: StoreLocation, holder: str) -> InputError:
    return InputError(
        f"{store}: is in use by another run, {holder}; wait for it, or stop it. "
        "If it has died, its lease ends after a minute's silence"
    )
