"""`RunInput`: the questions that the input file of any engine's run answers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import ClassVar

from mdflow.io.units import ANGSTROM
from mdflow.model.errors import InputError
from mdflow.model.system import Dispersion, LjModifier, Method, Unsupported

BIASES = "position-restraints", "nmr-restraints", "external-forces", "boost"
"""The values of `[input] ignore` that only a run input has. It shares the others, such as "colvars", with a TPR."""


class RunInput(ABC):
    """The settings of a run in mdflow's units, with the engine's defaults for what the file leaves out.

    Each setting is worked out only when it is asked for, and raises `InputError` if the file does not settle it. So a
    value that the job does not need, or that the workflow overrides, is never a reason to refuse the file.
    """

    switches_one_four: ClassVar[bool]
    """Whether the engine applies its Lennard-Jones switch to 1-4 pairs too."""
    dispersion_form: ClassVar[Dispersion | None] = None
    """The engine's kind of dispersion correction, or None if it is the one that the topology's reader assumes."""

    path: Path
    sourced: Sequence[Path] = ()
    """The other files whose text this one takes in."""

    @abstractmethod
    def topology_format(self) -> str:
        """Return the format of the run's topology, as `mdflow.io.signatures` names it."""

    @abstractmethod
    def unsupported(self) -> Iterator[Unsupported]:
        """Yield the settings that change the energy and that mdflow does not evaluate."""

    @abstractmethod
    def method(self) -> Method:
        """Return the method for electrostatics."""

    @abstractmethod
    def periodic(self) -> bool:
        """Return whether the run had a periodic box."""

    @abstractmethod
    def cutoff(self) -> float:
        """Return the Coulomb cutoff in nm."""

    def lj_cutoff(self) -> float | None:
        """Return the Lennard-Jones cutoff in nm, or None if it is the same as the Coulomb cutoff."""
        return None

    @abstractmethod
    def lj_modifier(self) -> LjModifier:
        """Return the way in which Lennard-Jones ends at the cutoff."""

    @abstractmethod
    def lj_switch(self) -> float:
        """Return the distance in nm at which the switch starts, or NaN if the run had none."""

    @abstractmethod
    def dispersion_correction(self) -> bool:
        """Return whether the run added the Lennard-Jones tail."""

    @abstractmethod
    def epsilon_r(self) -> float:
        """Return the dielectric constant that divides all Coulomb energies."""

    @abstractmethod
    def ewald_rtol(self, cutoff: float) -> float:
        """Return erfc(alpha cutoff) for the alpha that the engine takes at this cutoff, which is in nm."""

    @abstractmethod
    def pme_order(self) -> int:
        """Return the order of the PME splines."""

    @abstractmethod
    def pme_points(self, axis: int, length: float) -> int:
        """Return the number of PME grid points along the cell vector `axis`, which is `length` nm long."""

    @abstractmethod
    def constraints(self) -> str:
        """Return the bonds that were rigid, as a value of `input.constraints`."""

    @abstractmethod
    def temperature(self) -> float:
        """Return the thermostat's temperature in K."""

    @abstractmethod
    def has_barostat(self) -> bool:
        """Return whether the box may have changed during the run."""

    def optimal_influence(self) -> bool:
        """Return whether PME had Amber's optimised influence function."""
        return False

    def parameter_files(self) -> list[str] | None:
        """Return the parameter files of a PSF, relative to this file's folder, or None if the topology needs none."""
        return None

    def coulomb14_scale(self) -> float | None:
        """Return the factor on 1-4 Coulomb energies, or None if the topology's own holds."""
        return None

    def lj14_scale(self) -> float | None:
        """Return the factor on 1-4 Lennard-Jones energies, or None if the topology's own 1-4 parameters hold."""
        return None

    def geometric_radii(self) -> bool | None:
        """Return whether the radii of a PSF mix by their geometric mean, or None if the parameter files decide."""
        return None


def in_nm(angstroms: float) -> float:
    """Return a length in nm as a user would type it, such as 1.2 and not 1.2000000000000002."""
    return round(ANGSTROM * angstroms, 12)


def parse_number(name: str, text: str) -> float:
    """Return a setting's value as a finite number, or raise `InputError`. Fortran may write an exponent with a D."""
    try:
        number = float(text.lower().replace("d", "e"))
    except ValueError:
        number = math.nan
    if not abs(number) < 1e15:
        raise InputError(f"{name} is {text[:60]!r}, which is not a number that mdflow can use")
    return number
