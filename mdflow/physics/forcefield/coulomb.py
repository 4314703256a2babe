"""Electrostatics, split into pairs, excluded pairs, mesh and analytic corrections as GROMACS splits them."""

import math

import numpy as np

from mdflow.model.arrays import Reals
from mdflow.model.exclusions import excluded_pairs, localize
from mdflow.model.forms import COULOMB_CONSTANT
from mdflow.model.sums import Precision
from mdflow.model.system import Bonded, ForceField, Nonbonded
from mdflow.model.terms import Coulomb, Pairs, TermSet
from mdflow.physics.forcefield import ewald
from mdflow.physics.forcefield.corrections import AnalyticCorrection
from mdflow.physics.geometry.box import NO_CUTOFF


def scaled_charges(field: ForceField) -> Reals:
    """Return the charges in the unit in which a pair's energy is their product over the distance."""
    return field.charges * math.sqrt(COULOMB_CONSTANT / field.nonbonded.epsilon_r)


def plan_electrostatics(field: ForceField, precision: Precision) -> tuple[TermSet, tuple[AnalyticCorrection, ...]]:
    """Plan the Coulomb interactions: return the terms for a back end, and the analytic corrections.

    Uncharged atoms are left out. The corrections are the self energy and, with PME, the energy with the uniform charge
    that neutralises the box. The listed 1-4 pairs are not included, since they are in `field.bonded`.
    """
    settings = field.nonbonded
    charges = scaled_charges(field)
    atoms = np.flatnonzero(charges).astype(np.int32)
    if not len(atoms):
        return TermSet(), ()
    charges = charges[atoms]
    exclusions = localize(np, field.exclusions, atoms)
    rc = settings.cutoff
    sum_of_squares, net_charge = math.fsum((charges**2).tolist()), math.fsum(charges.tolist())
    excluded = excluded_pairs(np, exclusions)

    def excluded_pair_terms(form: str, *constants: float) -> Bonded:
        parameters = np.column_stack([charges[excluded].prod(axis=1), np.tile(constants, (len(excluded), 1))])
        return Bonded(form, "coulomb_sr", atoms[excluded], parameters)

    def pair_pass(polynomials: Reals) -> Pairs:
        return Pairs("coulomb_sr", atoms, exclusions, rc, Coulomb(charges, polynomials))

    def analytic_correction(term: str, shares: Reals, *coefficients: float) -> AnalyticCorrection:
        atom_shares = np.zeros(len(field.charges))
        atom_shares[atoms] = shares
        return AnalyticCorrection(term, atom_shares, *coefficients)

    if settings.method != "pme":
        k, c = reaction_field(settings)
        polynomials = np.array([[-k * rc**2 / 2, c - k * rc**2 / 2], [0, -2 * k]])
        if settings.strict_exclusions:
            return TermSet(pairs=(pair_pass(polynomials),)), ()
        terms = TermSet(bonded=(excluded_pair_terms("field_exclusion", k, c, rc),), pairs=(pair_pass(polynomials),))
        return terms, (analytic_correction("coulomb_sr", charges**2 / sum_of_squares, -c * sum_of_squares / 2),)

    alpha = ewald.alpha_for(settings.ewald_rtol, rc)
    polynomials = ewald.screening_polynomials(1, alpha, rc, precision)
    if settings.coulomb_modifier == "potential-shift":
        polynomials[0, -1] += settings.ewald_rtol / rc
    mesh = ewald.plan_mesh(settings, atoms, charges, alpha, settings.pme_grid)
    net_charge_energy = -math.pi * net_charge**2 / (2 * alpha**2) if settings.net_charge_term else 0.0
    excluded_from_mesh = excluded_pair_terms("ewald_exclusion", alpha, NO_CUTOFF if settings.strict_exclusions else rc)
    return TermSet(bonded=(excluded_from_mesh,), pairs=(pair_pass(polynomials),), meshes=(mesh,)), (
        analytic_correction("coulomb_sr", charges**2 / sum_of_squares, -alpha / math.sqrt(math.pi) * sum_of_squares),
        analytic_correction("coulomb_recip", charges / (net_charge or 1.0), 0.0, net_charge_energy, net_charge_energy),
    )


def reaction_field(settings: Nonbonded) -> tuple[float, float]:
    """Return k and c of the pair potential `1/r + k r^2 - c`. A plain cutoff is a reaction field with k = 0."""
    rc = settings.cutoff
    if settings.method != "reaction-field":
        return 0.0, 1 / rc if settings.coulomb_modifier == "potential-shift" else 0.0
    ratio = settings.epsilon_r / settings.epsilon_rf
    k = (1 - ratio) / ((2 + ratio) * rc**3)
    return k, 1 / rc + k * rc**2
