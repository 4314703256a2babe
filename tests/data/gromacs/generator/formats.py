"""The GROMACS files that the generator writes and reads."""

import shutil
import struct
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from cases import Case

TRR_HEADER = struct.Struct(">3i12s13i2d")
CMAP_NODES = 12


def write_mdp(path: Path, settings: dict[str, object]) -> None:
    path.write_text("".join(f"{key} = {value}\n" for key, value in settings.items()))


def write_topology(path: Path, case: Case, preamble: str) -> None:
    blocks = "".join(f"{molecule.name} {count}\n" for molecule, count in case.molecules)
    path.write_text(
        f'{preamble}#include "{case.force_field}"\n[ system ]\n{case.name}\n[ molecules ]\n{blocks}{case.topology_end}'
    )


def write_cmap_types(path: Path) -> None:
    """Two smooth maps, neither symmetric in its angles."""
    nodes = np.linspace(-np.pi, np.pi, CMAP_NODES, endpoint=False)
    phi, psi = np.meshgrid(nodes, nodes, indexing="ij")
    maps = {
        "C N C C N": 4 * np.cos(phi - 0.4) + 3 * np.sin(2 * psi) + 2.5 * np.sin(phi + 2 * psi),
        "N C C N O": 1 + 5 * np.sin(2 * phi) * np.cos(psi + 0.9) - 2 * np.cos(3 * psi),
    }
    lines = [
        f"{types} 1 {CMAP_NODES} {CMAP_NODES} {' '.join(f'{value:.4f}' for value in grid.flat)}\n"
        for types, grid in maps.items()
    ]
    path.write_text("[ cmaptypes ]\n" + "".join(lines))


def write_force_fields(folder: Path) -> None:
    for path in Path(__file__).parent.glob("*.itp"):
        shutil.copy(path, folder)
    write_cmap_types(folder / "cmaptypes.itp")


def write_index(path: Path, groups: dict[str, Iterable[int]]) -> None:
    path.write_text("".join(f"[ {name} ]\n{' '.join(map(str, atoms))}\n" for name, atoms in groups.items()))


def write_gro(path: Path, case: Case, positions: np.ndarray, box: np.ndarray) -> None:
    names = [
        f"{kind}{number + 1}"
        for molecule in case.instances
        for kind, count in (("B", molecule.beads), ("V", molecule.sites))
        for number in range(count)
    ]
    atoms = [
        f"{1:5d}{'MOL':5s}{name:>5s}{index + 1:5d}{x:13.8f}{y:13.8f}{z:13.8f}"
        for index, (name, (x, y, z)) in enumerate(zip(names, positions, strict=True))
    ]
    cell = " ".join(f"{value:.8f}" for value in box.flat[[0, 4, 8, 1, 2, 3, 5, 6, 7]])
    path.write_text("\n".join([case.name, str(len(atoms)), *atoms, cell, ""]))


def replace_positions(tpr: Path, old: np.ndarray, new: np.ndarray) -> None:
    """Swap the starting coordinates of a double-precision TPR."""
    before, after = tpr.read_bytes().split(old.astype(">f8").tobytes())
    tpr.write_bytes(before + new.astype(">f8").tobytes() + after)


def read_trr(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Positions and forces of a double-precision file with one frame of box, positions and forces."""
    rows = np.frombuffer(path.read_bytes(), ">f8", offset=TRR_HEADER.size).astype(float).reshape(-1, 3)
    positions, forces = np.split(rows[3:], 2)
    return positions, forces
