"""What a store holds, as plain text."""

from pathlib import Path
from typing import Any

from mdflow.model.forms import TERMS
from mdflow.store.read import means


def print_means(store: Path) -> None:
    found, rows = means(store, ["energy", "potential", "virial"]), list[tuple[str, Any]]()
    if "energy" in found:
        rows += [(term, value) for term, value in zip(TERMS, found["energy"], strict=True) if value]
        rows.append(("potential", found["potential"]))
    if "virial" in found:
        rows += zip(("virial xx", "virial yy", "virial zz"), found["virial"].diagonal(), strict=True)
    if rows:
        print("\nMeans over all frames", *(f"{label:<22}{value:>16.3f} kJ/mol" for label, value in rows), sep="\n  ")
    print(f"\nResults are in {store}")


def print_description(store: str, description: dict[str, Any]) -> None:
    state = "complete" if description["complete"] else "unfinished; the same run command resumes it"
    print(f"{store}: {description['frames_done']:,} of {description['frames']:,} frames done ({state})")
    print(f"Format version {description['format_version']}, {description['settings']['precision']} precision")
    sections = {
        "Variables": [
            f"{name:<11}{_shape(variable):<38}{variable['units']:<11}{variable['long_name']}"
            for name, variable in description["variables"].items()
        ],
        "Inputs": [f"{item['file']} ({item['bytes']:,} bytes)" for item in description["inputs"]],
        "Nonbonded": [f"{key} = {value}" for key, value in description["settings"]["nonbonded"].items()],
        "Devices": description["devices"],
        "Warnings": description["warnings"],
    }
    for title, lines in sections.items():
        if lines:
            print(f"\n{title}", *lines, sep="\n  ")


def _shape(variable: dict[str, Any]) -> str:
    return ", ".join(f"{dim} {size}" for dim, size in zip(variable["dims"], variable["shape"], strict=True))
