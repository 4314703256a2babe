"""The settings of a run of NAMD, from its configuration file. The defaults are those of NAMD 3.0."""

import math
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from mdflow.io import signatures
from mdflow.io.run_input.settings import RunInput, in_nm, parse_number
from mdflow.io.run_input.tcl import Configuration, Unknown, Value
from mdflow.io.units import ANGSTROM
from mdflow.model.errors import InputError
from mdflow.model.system import Dispersion, LjModifier, Method, Unsupported

LOG_START = r"(?m)^Info: NAMD \S+ for "
"""A pattern for the banner near the top of NAMD's log."""

_TOO_MANY_POINTS = 1 << 20
"""A size of the PME grid that is refused later, so that no larger one is sought."""
_FLAGS = {"on": True, "yes": True, "true": True, "1": True, "off": False, "no": False, "false": False, "0": False}
_RIGID_BONDS = {"none": "none", "water": "water", "all": "h-bonds"}
_UNSUPPORTED = {
    ("position restraints", "position-restraints"): "constraints symmetryRestraints",
    ("extra bonded terms", "restraint-bonds"): "extraBonds",
    ("the biases of Colvars", "colvars"): "colvars",
    ("steering or restraint of groups", "pull"): "SMD TMD groupRestraints freeEnergy",
    ("a confining potential", "walls"): "sphericalBC cylindricalBC",
    ("an electric field", "electric-field"): "eFieldOn",
    ("forces from a grid", "density-guided-simulation"): "gridForce mgridForce",
    ("external forces", "external-forces"): "tclForces tclBC miscForces extForces constantForce consTorqueOn stirOn",
    ("accelerated MD", "boost"): "accelMD",
    ("implicit solvent", None): "GBIS GBISSer SASA",
    ("alchemy", None): "alch fep thermInt les",
    ("solute tempering", None): "soluteScaling",
    ("Drude polarisation", None): "drude",
    ("QM/MM", None): "QMForces",
    ("another method for long-range forces", None): "MSM FMM FMA FullDirect LJPME",
    ("other forms of potential", None): "martiniSwitching cosAngles tabulatedEnergies GoForcesOn GromacsPair hbonds",
    ("the energy of some pairs only", None): "pairInteraction",
    ("a GROMACS topology", None): "gromacs",
}
"""The keywords that turn on each feature that mdflow lacks, by that feature and its `input.ignore`."""
_BAROSTATS = "langevinPiston", "BerendsenPressure", "monteCarloPressure", "multigrator"
_THERMOSTATS = {
    "langevin": "langevinTemp",
    "stochRescale": "stochRescaleTemp",
    "tCouple": "tCoupleTemp",
    "loweAndersen": "loweAndersenTemp",
    "multigrator": "multigratorTemperatureTarget",
}
"""The keyword for the temperature of each thermostat, by the keyword that turns it on."""


class NamdInput(RunInput):
    """A NAMD configuration, for a PSF with CHARMM's parameter files or for an Amber topology."""

    switches_one_four = True
    dispersion_form = Dispersion(repulsion=True, virial=True, pairs="distinct", shifts=False)

    def __init__(self, path: Path) -> None:
        configuration = Configuration(path)
        self.path = path
        self.sourced = configuration.sourced
        self._keywords = configuration.keywords

    def _has(self, keyword: str) -> bool:
        return keyword.lower() in self._keywords

    def _text(self, keyword: str, default: str | None = None) -> str:
        """Return a keyword's one value. Without a `default`, NAMD requires the keyword."""
        values = list(dict.fromkeys(_known(keyword, value) for value in self._keywords.get(keyword.lower(), ())))
        if len(values) > 1:
            raise InputError(f"{keyword} changes from {values[0]} to {values[1]} during the run")
        if values:
            return values[0]
        if default is None:
            raise InputError(f"lacks the keyword {keyword}")
        return default

    def _number(self, keyword: str, default: float | None = None) -> float:
        return parse_number(keyword, self._text(keyword, None if default is None else str(default)))

    def _flag(self, keyword: str, default: bool = False) -> bool:
        if (text := self._text(keyword, str(default)).lower()) not in _FLAGS:
            raise InputError(f"{keyword} is {text[:60]!r}, and must be on or off")
        return _FLAGS[text]

    def topology_format(self) -> str:
        return signatures.PRMTOP if self._flag("amber") else signatures.PSF

    def unsupported(self) -> Iterator[Unsupported]:
        for (feature, ignore), keywords in _UNSUPPORTED.items():
            for keyword in keywords.split():
                values = self._keywords.get(keyword.lower(), [])
                if unknown := next((value for value in values if isinstance(value, Unknown)), None):
                    yield Unsupported(f"{feature} ({keyword}, which depends on {unknown.cause})", ignore)
                elif any(_FLAGS.get(str(value).lower(), True) for value in values):
                    yield Unsupported(f"{feature} ({keyword} on)", ignore)
        if self._flag("fixedAtoms") and not self._flag("fixedAtomsForces"):
            yield Unsupported("fixed atoms that have no energy with each other (fixedAtoms without fixedAtomsForces)")
        if (policy := self._text("exclude").lower()) != "scaled1-4":
            yield Unsupported(f"exclude {policy}")
        for keyword, plain in ("nonbondedScaling", 1), ("limitDist", 0):
            if (value := self._number(keyword, plain)) != plain:
                yield Unsupported(f"{keyword} {value:g}")

    def method(self) -> Method:
        if self._flag("PME"):
            return "pme"
        if self._flag("switching", default=True):
            raise InputError("has switching without PME, which shifts electrostatics in a way that mdflow lacks")
        return "cutoff"

    def periodic(self) -> bool:
        vectors = sum(self._has(f"cellBasisVector{axis}") for axis in (1, 2, 3))
        if self._flag("PME") or vectors == 3:
            return True
        if vectors or self._has("extendedSystem"):
            raise InputError("has no PME and fewer than three cellBasisVectors, so it may be periodic along some axes")
        return False

    def cutoff(self) -> float:
        return in_nm(self._number("cutoff"))

    def lj_modifier(self) -> LjModifier:
        if not self._flag("switching", default=True):
            return "none"
        return "charmm-force-switch" if self._flag("vdwForceSwitching") else "charmm-switch"

    def lj_switch(self) -> float:
        return math.nan if self.lj_modifier() == "none" else in_nm(self._number("switchDist"))

    def dispersion_correction(self) -> bool:
        if self._flag("LJcorrectionAlt"):
            raise InputError("has LJcorrectionAlt, a form of the dispersion correction that mdflow lacks")
        if self._flag("LJcorrection") and self.lj_modifier() == "charmm-force-switch":
            raise InputError("has LJcorrection with vdwForceSwitching, a form of the correction that mdflow lacks")
        return self._flag("LJcorrection")

    def epsilon_r(self) -> float:
        if not (dielectric := self._number("dielectric", 1)) > 0:
            raise InputError(f"dielectric is {dielectric:g}, and must be positive")
        return dielectric

    def ewald_rtol(self, cutoff: float) -> float:
        return self._number("PMETolerance", 1e-6) * cutoff / ANGSTROM

    def pme_order(self) -> int:
        return int(self._number("PMEInterpOrder", 4))

    def pme_points(self, axis: int, length: float) -> int:
        if points := int(self._number(f"PMEGridSize{'XYZ'[axis]}", 0)):
            return points
        if not (spacing := ANGSTROM * self._number("PMEGridSpacing")) >= 1e-3:
            raise InputError("PMEGridSpacing must be at least 0.01")
        # The margin keeps a length of exactly so many spacings from being rounded up.
        least = min(max(math.ceil(length / spacing - 1e-6), 2), _TOO_MANY_POINTS)
        return next(filter(_is_grid_size, count(least)))

    def constraints(self) -> str:
        if (choice := self._text("rigidBonds", "none").lower()) not in _RIGID_BONDS:
            raise InputError(f"rigidBonds is {choice[:60]!r}, and must be one of {', '.join(_RIGID_BONDS)}")
        return _RIGID_BONDS[choice]

    def has_barostat(self) -> bool:
        values = (value for keyword in _BAROSTATS for value in self._keywords.get(keyword.lower(), ()))
        return any(_FLAGS.get(str(value).lower(), True) for value in values)

    def temperature(self) -> float:
        keywords = [temperature for thermostat, temperature in _THERMOSTATS.items() if self._flag(thermostat)]
        keywords += [f"{kind}Temp" for kind in ("rescale", "reassign") if self._has(f"{kind}Freq")]
        temperatures = {self._number(keyword) for keyword in keywords}
        if len(temperatures) != 1 or self._number("reassignIncr", 0) or self._flag("adaptTempMD"):
            raise InputError("has no thermostat with a fixed temperature, and the pressure needs one")
        return temperatures.pop()

    def parameter_files(self) -> list[str] | None:
        if self._flag("amber"):
            return None
        if not self._has("parameters"):
            raise InputError("lacks the keyword parameters")
        if not self._flag("paraTypeCharmm"):
            raise InputError("lacks 'paraTypeCharmm on', so its parameters are X-PLOR's, which mdflow does not read")
        folder = Path(self._text("cwd", "."))
        return [str(folder / _known("parameters", name)) for name in self._keywords["parameters"]]

    def coulomb14_scale(self) -> float:
        return self._number("oneFourScaling" if self._has("oneFourScaling") else "1-4scaling", 1)

    def lj14_scale(self) -> float | None:
        if not self._flag("amber"):
            return None
        if not (divisor := self._number("scnb", 2)) > 0:
            raise InputError(f"scnb is {divisor:g}, and must be positive")
        return 1 / divisor

    def geometric_radii(self) -> bool:
        return self._flag("vdwGeometricSigma")


def _known(keyword: str, value: Value) -> str:
    if isinstance(value, Unknown):
        raise InputError(f"{keyword} depends on {value.cause}, and mdflow runs no Tcl")
    return value


def _is_grid_size(points: int) -> bool:
    """Return whether NAMD may choose this size: it has more factors of 2 than of 5, 7 and 11, and no others but 3."""
    powers = dict.fromkeys((2, 3, 5, 7, 11), 0)
    for prime in powers:
        while points % prime == 0:
            points //= prime
            powers[prime] += 1
    return (
        points == 1
        and powers[5] <= 2
        and max(powers[7], powers[11]) <= 1
        and powers[2] > powers[5] + powers[7] + powers[11]
    )
