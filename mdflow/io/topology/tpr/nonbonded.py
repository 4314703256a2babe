"""Convert a TPR's nonbonded options to mdflow's `Nonbonded`."""

import math

from mdflow.io.topology.tpr.inputrec import PairOptions
from mdflow.io.topology.tpr.stream import checked_magnitudes, require
from mdflow.model.system import PME_ORDERS, CoulombModifier, Dispersion, LjModifier, Method, Nonbonded

METHODS: dict[str, Method] = {
    "Cut-off": "cutoff",
    "Reaction-Field": "reaction-field",
    "Reaction-Field-zero": "reaction-field",  # grompp stores epsilon-rf = 0 with it
    "PME": "pme",
}
"""The method for each supported `coulombtype`. The two tables below do the same for the modifiers."""
COULOMB_MODIFIERS: dict[str, CoulombModifier] = {"None": "none", "Potential-shift": "potential-shift"}
LJ_MODIFIERS: dict[str, LjModifier] = {
    "None": "none",
    "Potential-shift": "potential-shift",
    "Potential-switch": "potential-switch",
    "Force-switch": "force-switch",
}
_DISPERSION = {
    "EnerPres": Dispersion(repulsion=False, virial=True),
    "Ener": Dispersion(repulsion=False, virial=False),
    "AllEnerPres": Dispersion(repulsion=True, virial=True),
    "AllEner": Dispersion(repulsion=True, virial=False),
}
_GRID_LIMIT = 2**31
"""The bound on the number of PME grid points, which GROMACS counts in an int."""


def nonbonded_settings(options: PairOptions) -> Nonbonded:
    """Check and convert the nonbonded options.

    A choice that mdflow lacks gets a placeholder here, and `refusals` lists it in `System.unsupported`.
    """
    method = METHODS.get(options.coulombtype, "cutoff")
    checked_magnitudes([options.rcoulomb, options.rvdw], "a cutoff")
    checked_magnitudes([options.epsilon_r, options.epsilon_rf], "a dielectric constant")
    if method == "pme":
        require(options.pme_order in PME_ORDERS, "pme-order is out of range")
        require(
            min(options.fourier_n) > 0 and math.prod(options.fourier_n) < _GRID_LIMIT, "the PME grid is out of range"
        )
        require(0 < options.ewald_rtol < 1, "ewald-rtol is out of range")
    return Nonbonded(
        method=method,
        cutoff=options.rcoulomb,
        lj_cutoff=options.rvdw,
        lj_modifier=LJ_MODIFIERS.get(options.vdw_modifier, "none"),
        lj_switch=options.rvdw_switch,
        coulomb_modifier=COULOMB_MODIFIERS.get(options.coulomb_modifier, "none"),
        dispersion=_DISPERSION.get(options.dispcorr),
        epsilon_r=options.epsilon_r or math.inf,
        epsilon_rf=options.epsilon_rf or math.inf,
        ewald_rtol=options.ewald_rtol,
        pme_grid=options.fourier_n if method == "pme" else (0, 0, 0),
        pme_order=options.pme_order,
    )
