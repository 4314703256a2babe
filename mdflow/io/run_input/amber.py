"""The settings of a run of sander or pmemd, from its mdin or from the mdout, which begins with a copy of the mdin."""

import math
import re
from collections.abc import Iterator
from pathlib import Path

from mdflow.io import signatures
from mdflow.io.run_input.namelists import parse_namelists
from mdflow.io.run_input.settings import RunInput, in_nm, parse_number
from mdflow.io.units import ANGSTROM
from mdflow.model.errors import InputError, error_context
from mdflow.model.system import LjModifier, Method, Unsupported

MDOUT_START = r"(?m)^ *Amber +\d+ +(SANDER|PMEMD)"
"""A pattern for the banner near the top of an mdout."""

_NO_CUTOFF = 999.0
"""The value of `cut` from which a run without a box counts as having no cutoff, in angstroms."""
_VACUUM_IGB = 6
_NEW_WIDTH, _OLD_WIDTH = 256, 79
"""The widths at which an mdout cuts off the lines of the mdin: that of sander 26, and that of earlier programs."""
_UNSUPPORTED = {
    "ntr": ("position restraints", "position-restraints"),
    "itgtmd": ("targeted MD", "pull"),
    "jar": ("steered MD", "pull"),
    "infe": ("the NFE module's biases", "colvars"),
    "plumed": ("PLUMED", "colvars"),
    "iemap": ("restraints to a map", "density-guided-simulation"),
    "ivcap": ("a solvent cap", "walls"),
    "ineb": ("a nudged elastic band", "external-forces"),
    **dict.fromkeys(("efx", "efy", "efz"), ("an electric field", "electric-field")),
    **dict.fromkeys(("iamd", "igamd", "scaledmd"), ("accelerated MD", "boost")),
    **dict.fromkeys(("gbsa", "ipb", "irism"), ("implicit solvent", None)),
    **dict.fromkeys(("icfe", "ifsc", "ilrt"), ("alchemy", None)),
    **dict.fromkeys(("icnstph", "iphmd", "icnste"), ("changing protonation or redox states", None)),
    **dict.fromkeys(("ipol", "iamoeba", "ipgm"), ("polarisation", None)),
    **dict.fromkeys(("lj1264", "plj1264"), ("the 12-6-4 potential", None)),
    "ifqnt": ("QM/MM", None),
    "iextpot": ("an external potential", None),
    "ievb": ("an empirical valence bond", None),
    "ipimd": ("path integrals", None),
    "ifcr": ("charge relocation", None),
    "ips": ("the isotropic periodic sum", None),
    "ibelly": ("a belly, whose frozen atoms lose their bonded terms", None),
    "vdwmodel": ("another van der Waals model", None),
}
"""The variables of &cntrl that are 0 unless they turn a feature on, with that feature and its `input.ignore`."""
_SUPPORTED_VALUES: dict[str, dict[str, tuple[float, ...]]] = {
    "cntrl": {"ntf": (1, 2, 3), "scee": (1.2,), "scnb": (2,), "vdwscale": (1,)},
    "ewald": {
        "ew_type": (0,),
        "use_pme": (1,),
        "vdwmeth": (0, 1),
        "ee_type": (0, 1),
        "frameon": (1,),
    },
}
"""The values that mdflow can follow, for the variables that change the energy in other ways."""
_HARMLESS_WEIGHTS = {
    "END",
    "TEMP0",
    "TAUTP",
    "DUMPFREQ",
    "NSTEP0",
    "STPMLT",
    "REST",
    "RESTS",
    "RESTL",
    "NOESY",
    "SHIFTS",
}
"""The types of &wt that leave the force field alone. Some scale restraints, which are refused by themselves."""


class AmberInput(RunInput):
    """An mdin or an mdout. Only the mdout has the PME grid that the run chose."""

    switches_one_four = False

    def __init__(self, path: Path, text: str) -> None:
        self.path = path
        self._printed_grid = re.search(r"NFFT1 *= *(\d+) +NFFT2 *= *(\d+) +NFFT3 *= *(\d+)", text)
        with error_context(path):
            text = _copy_of_mdin(text) if re.search(MDOUT_START, text) else text
            namelists = list(parse_namelists(text))
        # Amber reads the first namelist of each name.
        self._namelists: dict[str, dict[str, str]] = {"cntrl": {}, "ewald": {}} | dict(reversed(namelists))
        self._weights = [values.get("type", "").upper() for name, values in namelists if name == "wt"]
        self._has_restraints = "rst" in self._namelists or bool(
            re.search(r"(?im)^[ \t]*(DISANG|NOESY|SHIFTS|PCSHIFT|DIPOLE|CSA)[ \t]*=", text)
        )

    def number(self, name: str, default: float = 0, namelist: str = "cntrl") -> float:
        """Return the value of a variable, or `default` if the namelist leaves it out."""
        text = self._namelists[namelist].get(name)
        return default if text is None else parse_number(name, text)

    def topology_format(self) -> str:
        return signatures.PRMTOP

    def unsupported(self) -> Iterator[Unsupported]:
        for name, (feature, ignore) in _UNSUPPORTED.items():
            # A negative lj1264 leaves the choice to the topology, and an ivcap of 2 turns its cap off.
            if (value := self.number(name)) and (name, value) not in (("lj1264", -1), ("ivcap", 2)):
                yield Unsupported(f"{feature} ({name} = {value:g})", ignore)
        if (igb := self.number("igb")) not in (0, _VACUUM_IGB):
            yield Unsupported(f"implicit solvent (igb = {igb:g})")
        direct_sums = (1, 2, 3) if self.periodic() else (4,)
        ewald = _SUPPORTED_VALUES["ewald"] | {"eedmeth": direct_sums}
        for namelist, supported in (_SUPPORTED_VALUES | {"ewald": ewald}).items():
            for name, values in supported.items():
                value = self.number(name, values[0], namelist)
                if value not in values and (self.periodic() or name != "use_pme"):
                    yield Unsupported(f"{name} = {value:g}")
        if self._namelists["cntrl"].get("crgmask"):
            yield Unsupported("charges that are set to zero (crgmask)")
        if self.number("nmropt"):
            if self._has_restraints:
                yield Unsupported(f"NMR restraints (nmropt = {self.number('nmropt'):g})", "nmr-restraints")
            for kind in sorted(set(self._weights) - _HARMLESS_WEIGHTS):
                yield Unsupported(f"a varying weight (&wt type = '{kind}')")

    def method(self) -> Method:
        return "pme" if self.periodic() else "none" if self.cutoff() >= in_nm(_NO_CUTOFF) else "cutoff"

    def periodic(self) -> bool:
        return self.number("ntb", 0 if self.number("igb") else 1) != 0

    def cutoff(self) -> float:
        return in_nm(self.number("es_cutoff") or self.number("cut") or (9999 if self.number("igb") else 8))

    def lj_cutoff(self) -> float | None:
        return in_nm(self.number("vdw_cutoff")) or None

    def lj_modifier(self) -> LjModifier:
        return "charmm-force-switch" if self.number("fswitch") > 0 else "none"

    def lj_switch(self) -> float:
        return in_nm(self.number("fswitch")) if self.number("fswitch") > 0 else math.nan

    def dispersion_correction(self) -> bool:
        # A force switch turns the correction off, whatever vdwmeth says.
        return self.periodic() and self.lj_modifier() == "none" and self.number("vdwmeth", 1, "ewald") == 1

    def epsilon_r(self) -> float:
        dielectric = self.number("intdiel" if self.number("igb") else "dielc")
        return dielectric if dielectric > 0 else 1.0

    def ewald_rtol(self, cutoff: float) -> float:
        if alpha := self.number("ew_coeff", 0, "ewald"):
            return math.erfc(alpha * cutoff / ANGSTROM)
        return self.number("dsum_tol", 1e-5, "ewald") * cutoff / ANGSTROM

    def pme_order(self) -> int:
        return int(self.number("order", 4, "ewald"))

    def pme_points(self, axis: int, length: float) -> int:
        from scipy.fft import next_fast_len  # Slow to import, and most jobs do without it.

        if self._printed_grid:
            return int(self._printed_grid[axis + 1])
        # This is sander's rule. pmemd's depends on how it was built.
        chosen = next_fast_len(max(int(length / ANGSTROM), 1), real=True)
        return int(self.number(f"nfft{axis + 1}", 0, "ewald")) or chosen

    def optimal_influence(self) -> bool:
        return self.number("opt_infl", 1, "ewald") != 0

    def constraints(self) -> str:
        if self._namelists["cntrl"].get("noshakemask"):
            raise InputError("frees some bonds with noshakemask, which mdflow does not follow")
        # ntc makes bonds rigid and ntf leaves out their energy. In the frames of a run, either makes that energy zero.
        level = max(self.number("ntc", 1), self.number("ntf", 1))
        return "all-bonds" if level >= 3 else "h-bonds" if level == 2 else "none"

    def has_barostat(self) -> bool:
        return self.number("ntp") > 0

    def temperature(self) -> float:
        if self.number("imin") or not (self.number("ntt") or self.number("ithermostat")):
            raise InputError("has no thermostat, and the pressure needs a temperature")
        if (self.number("nmropt") and "TEMP0" in self._weights) or self.number("numexchg"):
            raise InputError("may change temp0 during the run, and the pressure needs one temperature")
        return self.number("temp0", 300)


def _copy_of_mdin(mdout: str) -> str:
    """Return an mdout's copy of the mdin, or raise `InputError` if settings may be missing from it."""
    copy = mdout.partition("Here is the input file:")[2].partition("1.  RESOURCE   USE")[0]
    is_new = re.search(r"Amber +(2[6-9]|[3-9]\d) +SANDER", mdout)
    widths = {_NEW_WIDTH} if is_new else {_NEW_WIDTH, _OLD_WIDTH}
    for line in copy.lstrip().splitlines()[1:]:  # The first line is the title.
        is_full = {len(line.rstrip()), len(line.rstrip()) + 1} & widths  # The last column may have been a space.
        has_comment = "!" in re.sub(r"""'[^']*'?|"[^"]*"?""", "", line)
        if is_full and re.match(r"\s*([&$]\w+\s+)?\w+ *=", line) and not has_comment:
            raise InputError(f"may have cut off its copy of the line {line.strip()!r}; give the mdin itself")
    return copy
