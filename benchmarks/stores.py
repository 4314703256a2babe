"""Measurements of the store that a run wrote: its size, its digests, and the disk's speed for as many bytes."""

import hashlib
import os
import time
from dataclasses import dataclass
from pathlib import Path

import xarray as xr

MAX_DIGESTED_BYTES = 100_000_000
"""The most bytes of each variable to hash. Reading all of a run's forces would take longer than the run."""
MAX_PLAIN_BYTES = 4_000_000_000
BLOCK_BYTES = 16 << 20


@dataclass(frozen=True)
class WriteRates:
    """The MB/s at which mdflow wrote a store, and those of a plain sequential write without and with `fsync`.

    mdflow syncs its files, so it compares with `plain_synced`.
    """

    store: float
    plain: float
    plain_synced: float


def size(store: Path) -> int:
    """Return the bytes in all of the store's files."""
    return sum(file.stat().st_size for file in store.rglob("*") if file.is_file())


def holds_forces(store: Path) -> bool:
    """Return whether the store has a variable of forces."""
    return (store / "forces").is_dir()


def digests(store: Path) -> dict[str, str]:
    """Return the SHA-256 digest of each variable's values. For a large variable, only the last frames are hashed."""
    hashes = {}
    with xr.open_zarr(store, chunks=None, consolidated=False) as dataset:
        for name, variable in dataset.data_vars.items():
            frames = max(MAX_DIGESTED_BYTES * dataset.sizes["frame"] // max(variable.nbytes, 1), 1)
            values = variable.isel(frame=slice(-frames, None), missing_dims="ignore").values
            hashes[str(name)] = hashlib.sha256(values.tobytes()).hexdigest()
    return hashes


def plain_write(folder: Path, amount: int) -> tuple[float, float]:
    """Return the MB/s of one sequential write: until the last call returns, and until the disk has it all."""
    amount, path = min(amount, MAX_PLAIN_BYTES), folder / "plain.bin"
    block = memoryview(os.urandom(BLOCK_BYTES))  # No file system can compress random bytes.
    os.sync()
    start = time.perf_counter()
    with path.open("wb") as file:
        for offset in range(0, amount, BLOCK_BYTES):
            file.write(block[: amount - offset])
        file.flush()
        written = time.perf_counter()
        os.fsync(file.fileno())
    synced = time.perf_counter()
    path.unlink()
    return amount / 1e6 / (written - start), amount / 1e6 / (synced - start)
