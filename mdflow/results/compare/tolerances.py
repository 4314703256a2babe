"""How far each known cause can move a value of GROMACS's from mdflow's. docs/compare.md has the measurements."""

from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from mdflow.model.arrays import Bools, Reals
from mdflow.model.forms import COULOMB_CONSTANT
from mdflow.model.units import MOLECULAR
from mdflow.results.compare.causes import ARITHMETIC, BUFFER, ROUNDING, SOLVER, SUMS

DEVIATIONS = 6
"""Of noise. A million frames stay within them."""

_FLOAT32 = 2.0**-23
_RELATIVE_ERROR = 1e-5
"""Of float32 functions, and of GROMACS's tables and its approximation of erfc."""
_MISSED_PAIRS = 0.005 * 0.2
"""In kJ/mol for each atom: the default verlet-buffer-tolerance, over the life of a list of 100 steps of 2 fs."""
_BUFFER_BAR, _SOLVER_BAR = 0.5, 2.0
"""The default verlet-buffer-pressure-tolerance, and the most that a solver leaves without a warning in the store."""
_BOND_LENGTH, _REDUCED_MASS = 0.1, 2.0
_BONDED = "angle", "dihedral", "improper", "cmap"


class _Stiffness(NamedTuple):
    """In kJ/mol/nm^2, as of springs that hold the energy of the terms in `size` and have this term's derivatives."""

    forces: float
    curvature: float
    size: tuple[str, ...]


_ALL = *_BONDED, "lj_sr", "coulomb_sr", "coulomb_recip"
_STIFFNESS = {
    "bond": _Stiffness(6e5, 6e5, ("bond",)),
    "angle": _Stiffness(1.5e5, 1e5, _BONDED),
    "dihedral": _Stiffness(1e4, 3e4, _BONDED),
    "improper": _Stiffness(1e4, 1e4, _BONDED),
    "cmap": _Stiffness(1e3, 3e3, _BONDED),
    "restraint": _Stiffness(1e5, 1e5, ("restraint",)),
    "lj14": _Stiffness(1e4, 1e4, (*_BONDED, "lj14")),
    "coulomb14": _Stiffness(2e4, 1e4, (*_BONDED, "coulomb14")),
    "lj_sr": _Stiffness(3e3, 2e3, _ALL),
    "dispersion_correction": _Stiffness(0, 0, ("dispersion_correction",)),
    "coulomb_sr": _Stiffness(1.5e4, 3e3, _ALL),
    "coulomb_recip": _Stiffness(3e2, 1e3, _ALL),
}


class Allowance(NamedTuple):
    """In each frame: a shift that all may share, and the deviation of what averages out."""

    bias: Any = 0.0
    noise: Any = 0.0


Allowances: TypeAlias = list[tuple[str, Allowance]]


@dataclass(frozen=True)
class Conditions:
    """What is known of the frames that are compared."""

    energy: dict[str, Reals]
    """GROMACS's, by term."""
    box: Reals
    rounding: Reals
    """The spacing of the coordinates that mdflow read, where GROMACS had finer ones."""
    nonbonded: dict[str, Any]
    double: bool
    atoms: float
    """Roughly. Zero where no pair list was kept from step to step."""
    temperature: float
    dt: float

    @property
    def volume(self) -> Reals:
        return np.abs(np.linalg.det(self.box))

    def energy_allowances(self, term: str, *, rounded: bool) -> Allowances:
        own, pairs = self._size((term,)), term in ("lj_sr", "coulomb_sr")
        found = [(ARITHMETIC, Allowance(_RELATIVE_ERROR * own, self._moved(term, self._spacing).noise))]
        if not self.double:
            # The error grows with the count of additions, and is largest where large parts cancel.
            relative = 6e-5 * (self._size(_ALL) / 5e4) ** 0.8
            found.append((SUMS, Allowance(relative * own / (1 if term.startswith("coulomb_") else 10))))
        found += [(BUFFER, Allowance(_MISSED_PAIRS * self.atoms))] if pairs else []
        return found + ([(ROUNDING, self._moved(term, self.rounding / np.sqrt(12)))] if rounded else [])

    def mesh_error(self, recip: Reals, tuned: Bools) -> Reals:
        """Between two splittings of one Ewald sum: each has its splines' error and its cutoff's."""
        settings = self.nonbonded
        spacing = (np.linalg.norm(self.box, axis=2) / settings["pme_grid"]).max(axis=1)
        splines = np.abs(recip) * (spacing * settings["ewald_alpha"]) ** settings["pme_order"]
        return 2 * tuned * (splines + settings["ewald_rtol"] * self._size(("coulomb_sr",)))

    def virial_allowances(self, bar: Reals, *, constrained: bool) -> Allowances:
        """`bar` is the virial that makes one. A constraint is a spring of m / dt^2, which magnifies rounding."""
        stiffness = max(_STIFFNESS["bond"].forces, constrained * _REDUCED_MASS / self.dt**2)
        lengths = _FLOAT32 * _BOND_LENGTH**2 * stiffness * self.atoms / 2
        positions = self._spacing / 2 * _BOND_LENGTH * stiffness * np.sqrt(self.atoms)
        return [
            (ARITHMETIC, Allowance(lengths + _RELATIVE_ERROR * self._size(_ALL), positions)),
            (BUFFER, Allowance(_BUFFER_BAR * bar)),
            (SOLVER, Allowance(constrained * _SOLVER_BAR * bar)),
        ]

    def net_charge_excess(self) -> Reals:
        """mdflow's diagonal virial less GROMACS's, for a net charge of 1 e. It grows with the charge's square."""
        settings = self.nonbonded
        energy = -COULOMB_CONSTANT * np.pi / (2 * self.volume * settings["ewald_alpha"] ** 2)
        return energy / (settings["epsilon_r"] or np.inf) * (1 - 2 / self.volume)

    @property
    def _spacing(self) -> Reals:
        """Of float32 coordinates."""
        return _FLOAT32 * np.maximum(np.abs(self.box).max(axis=(1, 2)), 1)

    def _size(self, terms: tuple[str, ...]) -> Reals:
        """A minimised first frame holds less energy than its springs' number implies, so the median is a floor."""
        size = np.nan_to_num(sum(np.abs(self.energy[term]) for term in terms), posinf=0)
        return np.maximum(size, np.median(size)) + MOLECULAR.boltzmann * self.temperature

    def _moved(self, term: str, deviation: Reals) -> Allowance:
        """Springs with the energy E have forces whose squares sum to 4 k E, and there are 2 E / kT of them."""
        forces, curvature, terms = _STIFFNESS[term]
        size, thermal = self._size(terms), MOLECULAR.boltzmann * self.temperature
        return Allowance(2 * curvature * deviation**2 * size / thermal, 2 * deviation * np.sqrt(forces * size))
