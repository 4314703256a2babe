"""What a store holds, as plain text."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from mdflow.model.forms import TERMS
from mdflow.store.read import describe, means


def print_means(store: Path) -> None:
    found = means(store, ["energy", "potential", "virial", "pressure", "coordination"])
    description, rows = describe(store), list[tuple[str, Any, str]]()
    unit = {name: variable["units"] for name, variable in description["variables"].items()}
    if "energy" in found:
        rows += [(term, value, unit["energy"]) for term, value in zip(TERMS, found["energy"], strict=True) if value]
        rows.append(("potential", found["potential"], unit["potential"]))
    for name in ("virial", "pressure"):
        if name in found:
            rows += [(f"{name} {2 * axis}", found[name][k, k], unit[name]) for k, axis in enumerate("xyz")]
    texts = [(name, f"{value:.3f}", units) for name, value, units in rows]
    if "coordination" in found:
        names = description["settings"]["coordination"]
        texts += [(name, f"{value:.6g}", "pairs") for name, value in zip(names, found["coordination"], strict=True)]
    if texts:
        print("\nMeans over all frames", *(f"{name:<22}{text:>16} {units}" for name, text, units in texts), sep="\n  ")
    print(f"\nResults are in {store}", *_compressed(description), sep="\n  ")


def _compressed(description: dict[str, Any]) -> list[str]:
    return [
        f"{name} takes {variable['stored_bytes'] // description['frames_done']:,} bytes a frame, "
        f"and {math.prod(variable['shape'][1:]) * np.dtype(variable['dtype']).itemsize:,} uncompressed"
        for name, variable in description["variables"].items()
        if "stored_bytes" in variable and description["frames_done"]
    ]


def print_description(store: str, description: dict[str, Any]) -> None:
    state = "complete" if description["complete"] else "unfinished; the same run command resumes it"
    print(f"{store}: {description['frames_done']:,} of {description['frames']:,} frames done ({state})")
    print(f"Format version {description['format_version']}, {description['settings']['precision']} precision")
    width = 2 + max(len(_shape(variable)) for variable in description["variables"].values())
    name_width = 2 + max(map(len, description["variables"]))
    sections = {
        "Variables": [
            f"{name:<{name_width}}{_shape(variable):<{width}}{variable['units']:<11}{variable['long_name']}"
            for name, variable in description["variables"].items()
        ],
        "On disk": _compressed(description),
        "Inputs": [f"{item['file']} ({item['bytes']:,} bytes)" for item in description["inputs"]],
        "Nonbonded": [f"{key} = {value}" for key, value in description["settings"].get("nonbonded", {}).items()],
        "Devices": description["devices"],
        "Warnings": description["warnings"],
    }
    for title, lines in sections.items():
        if lines:
            print(f"\n{title}", *lines, sep="\n  ")


def _shape(variable: dict[str, Any]) -> str:
    return ", ".join(f"{dim} {size}" for dim, size in zip(variable["dims"], variable["shape"], strict=True))
