"""How much coarser mdflow's coordinates were than GROMACS's. A store does not record it, so this asks its inputs."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from mdflow.io.fingerprint import fingerprint
from mdflow.io.trajectory import xtc
from mdflow.model.arrays import Ints, Reals
from mdflow.model.errors import InputError
from mdflow.results.compare.edr import Edr
from mdflow.results.reader import StoreReader

_USUAL = 0.001


def rounding_of(store: StoreReader, frames: Ints, edr: Edr, notes: list[str]) -> Reals:
    """In nm, for each frame."""
    attributes, files = store.group.attrs, store.read("source_file", frames)
    folders, rounding, used = (Path(), store.path.parent, edr.path.parent), np.zeros(len(frames)), set(files.tolist())
    xtcs = [each for each in attributes["inputs"] if each["file"] in used and each["file"].lower().endswith(".xtc")]
    if xtcs and edr.rerun:
        if not (attributes["settings"]["input"].get("rigid_water") or _has_sites(attributes["inputs"][0], folders)):
            notes.append(
                "The .edr is a rerun's, so both programs should have had the same positions. If it read a finer "
                f"trajectory, or the system has virtual sites, give --rounding {_USUAL}."
            )
            return rounding
        notes.append("mdflow rebuilt virtual sites or waters, which the rerun took as the XTC had rounded them.")
    paths = {each["file"]: _find(each, folders, sampled=True) for each in xtcs}
    for name, path in paths.items():
        rounding[files == name] = _first_rounding(path) if path else _USUAL
    if not all(paths.values()):
        notes.append(f"An XTC was not found. It is taken to be rounded to {_USUAL} nm; if it is not, give --rounding.")
    return rounding


def _find(listed: dict[str, Any], folders: Sequence[Path], *, sampled: bool) -> Path | None:
    """One of a store's `inputs`, unchanged. Its name is relative to a folder that the store does not know."""
    name = Path(listed["file"])
    for path in (folder / tail for folder in folders for tail in (name, name.name)):
        with suppress(InputError):
            if fingerprint(path, sampled=sampled)["digest"] == listed["digest"]:
                return path
    return None


def _first_rounding(path: Path) -> float:
    with path.open("rb") as file:
        atoms = int.from_bytes(file.peek(8)[4:8])
        return next(xtc.scan(file, atoms)).rounding


def _has_sites(topology: dict[str, Any], folders: Sequence[Path]) -> bool:
    from mdflow.io.topology.tpr import read_tpr  # Slow to import, and only a rerun needs it.

    path = _find(topology, folders, sampled=False) if topology["file"].lower().endswith(".tpr") else None
    return bool(path and read_tpr(path).sites)
