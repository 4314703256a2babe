"""The energy terms, and the bonded forms that each back end implements under the same name."""

from typing import Literal, NamedTuple

TERMS = (
    "bond",
    "angle",
    "dihedral",
    "improper",
    "cmap",
    "restraint",
    "lj14",
    "coulomb14",
    "lj_sr",
    "dispersion_correction",
    "coulomb_sr",
    "coulomb_recip",
)

COULOMB_CONSTANT = 138.935457644
"""1 / (4 pi epsilon_0), in kJ nm / (mol e^2)."""


class Form(NamedTuple):
    """An energy as a function of one internal coordinate: r in nm, or theta or phi in radians (trans is pi)."""

    geometry: Literal["Distance", "Angle", "Dihedral"]
    parameters: tuple[str, ...]


FORMS = {
    # k/2 (r - r0)^2
    "harmonic_bond": Form("Distance", ("r0", "k")),
    # k/4 (r^2 - r0^2)^2
    "quartic_bond": Form("Distance", ("r0_squared", "k")),
    # depth (1 - exp(-beta (r - r0)))^2
    "morse": Form("Distance", ("r0", "depth", "beta")),
    # c12 / r^12 - c6 / r^6
    "lennard_jones": Form("Distance", ("c6", "c12")),
    # qq / r. Here and below, qq is the product of the charges, the Coulomb constant and any scaling.
    "coulomb": Form("Distance", ("qq",)),
    # -qq erf(alpha r) / r within the cutoff: takes an excluded pair back out of the mesh sum
    "ewald_exclusion": Form("Distance", ("qq", "alpha", "cutoff")),
    # qq (k r^2 - c) within the cutoff: the reaction field that an excluded pair still feels
    "field_exclusion": Form("Distance", ("qq", "k", "c", "cutoff")),
    # k/2 (theta - theta0)^2
    "harmonic_angle": Form("Angle", ("theta0", "k")),
    # k/2 (cos theta - cos0)^2
    "cosine_angle": Form("Angle", ("cos0", "k")),
    # k/2 (cos theta - cos0)^2 / sin^2 theta
    "restricted_angle": Form("Angle", ("cos0", "k")),
    # k (1 + cos(n phi - phi0))
    "periodic_dihedral": Form("Dihedral", ("phi0", "k", "n")),
    # k/2 (phi - phi0)^2, the difference wrapped to within pi
    "harmonic_improper": Form("Dihedral", ("phi0", "k")),
    # sum of c_n (-cos phi)^n
    "ryckaert_bellemans": Form("Dihedral", ("c0", "c1", "c2", "c3", "c4", "c5")),
}
