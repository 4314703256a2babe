"""GROMACS's energies, under the names of mdflow's terms. The tests' reference results are also made with this."""

import re
from pathlib import Path
from typing import TypeAlias

import numpy as np

from mdflow.results.compare.names import GROMACS_NAMES

Energies: TypeAlias = dict[str, np.ndarray]
"""Arrays with one value for each frame, by the name of the term."""

GROUP_NAMES = {"lj": "LJ-SR", "coulomb": "Coul-SR", "lj14": "LJ-14", "coulomb14": "Coul-14"}
EVERY_COLUMN = "".join(f"{number}\n" for number in range(1, 300))
"""The input that makes `gmx energy` write all its columns."""


def read_xvg(path: Path) -> Energies:
    """Return the columns that `gmx energy` wrote, under GROMACS's names."""
    legends = re.findall(r'^@ s\d+ legend "(.*)"', path.read_text(), flags=re.MULTILINE)
    return dict(zip(["Time", *legends], np.loadtxt(path, comments=("#", "@"), ndmin=2).T, strict=True))


def by_term(columns: Energies) -> Energies:
    """Return mdflow's terms, each as the sum of the GROMACS columns that it covers."""
    zero = np.zeros_like(columns["Time"])
    return {term: sum((columns.get(name, zero) for name in names), zero) for term, names in GROMACS_NAMES.items()}


def unknown_terms(columns: Energies) -> Energies:
    """Return the nonzero parts of GROMACS's potential that no term of mdflow covers. They precede "Potential"."""
    names, known = list(columns), {name for names in GROMACS_NAMES.values() for name in names}
    parts = names[names.index("Time") + 1 : names.index("Potential")]
    return {name: columns[name] for name in parts if name not in known and columns[name].any()}
