"""The draft, in which a new store is written so that the old one stays whole until the new one can take its place.

The store's folder itself is never replaced, since it may be a mount point or hold the user's notes.
"""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from mdflow.model.errors import InputError
from mdflow.store.create import Chunks, write_skeleton
from mdflow.store.files import DRAFT, GENERATION, METADATA, OBSOLETE, RECORDS, new_generation
from mdflow.store.lease import Lease
from mdflow.store.location import StoreLocation
from mdflow.store.schema import StoreSchema
from mdflow.store.snapshot import Snapshot


def start_draft(lease: Lease, schema: StoreSchema, chunks: Chunks, attributes: Mapping[str, Any]) -> Lease:
    """Create a draft with no frame done, in place of any earlier draft. Return the lease for writing to it."""
    lease.check()
    lease.store.remove([f"{DRAFT}/{METADATA}", DRAFT])
    draft = lease._replace(in_draft=True)
    draft.write(GENERATION, new_generation())
    write_skeleton(draft, schema, chunks, attributes)
    return draft


def check_names_are_free(store: StoreLocation, old: Snapshot | None, names: Iterable[str]) -> None:
    """Raise `InputError` if a file or folder of the user's has the name that one of the new arrays needs."""
    if taken := sorted((store.entries().keys() & names) - (old.own_arrays if old else set())):
        raise InputError(
            f"{store}: holds '{taken[0]}', which is not part of the store and has the name of one of the job's "
            "variables; move it away, or choose another output"
        )


def adopt_draft(lease: Lease) -> Lease:
    """Let the draft take the store's place, and return the lease for writing to the store.

    Once the file `OBSOLETE` is written there is no way back, and a run that finds it calls `finish_adoption`.
    """
    lease, store = lease._replace(in_draft=False), lease.store
    old = Snapshot(store) if store.read(METADATA) is not None else None
    check_names_are_free(store, old, Snapshot(store.child(DRAFT)).arrays)
    obsolete = [METADATA, GENERATION, RECORDS, *_array_keys(sorted(old.own_arrays))] if old else []
    lease.write(OBSOLETE, json.dumps(obsolete).encode())
    finish_adoption(lease)
    return lease


def finish_adoption(lease: Lease) -> None:
    """Remove the old store and move the draft's files up, if that has begun. Each step may be repeated.

    The root's metadata goes first and comes last, so plain xarray never opens a mixture of two stores.
    """
    store = lease.store
    if (listed := store.read(OBSOLETE)) is None:
        return
    if obsolete := json.loads(listed):
        lease.check()
        store.remove(obsolete)
        lease.write(OBSOLETE, b"[]")
    if store.read(f"{DRAFT}/{METADATA}") is not None:
        for keys in [GENERATION], [RECORDS, *_array_keys(Snapshot(store.child(DRAFT)).arrays)], [METADATA]:
            lease.check()
            store.move({f"{DRAFT}/{key}": key for key in keys})
    store.remove([DRAFT])


def _array_keys(names: Iterable[str]) -> list[str]:
    """Return what Zarr keeps in these arrays' folders. Anything else in them is the user's."""
    return [f"{name}/{entry}" for name in names for entry in ("c", METADATA)]
