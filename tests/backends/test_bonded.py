"""Tests of every bonded form: its value by hand, and its derivatives by finite differences."""

import math

import numpy as np
import pytest
from scipy.special import hyp1f1

from mdflow.model.forms import FORMS, TERMS
from mdflow.model.sums import ComputeFlags
from mdflow.model.system import Bonded, Cmap
from tests.helpers.derivatives import check_derivatives
from tests.helpers.support import EVERYTHING, SKEWED, evaluator, force_field, shortest

R, THETA, PHI = 0.25, 1.9, -2.2

# The parameters of each form, and its energy at R, THETA or PHI.
EXAMPLES = {
    "harmonic_bond": ((0.2, 800), 400 * 0.05**2),
    "quartic_bond": ((0.04, 8000), 2000 * (0.0625 - 0.04) ** 2),
    "morse": ((0.2, 30, 4), 30 * (1 - math.exp(-0.2)) ** 2),
    "lennard_jones": ((2e-3, 1e-6), 1e-6 * 4**12 - 2e-3 * 4**6),
    "cubic_bond": ((0.2, 800, -3), 800 * 0.05**2 - 2400 * 0.05**3),
    "fene": ((0.5, 300), -150 * 0.25 * math.log(0.75)),
    "restraint_bond": ((0.1, 0.15, 0.22, 800), 400 * 0.07**2 + 800 * 0.07 * 0.03),
    "charmm_switch": ((2e-3, 1e-6, 0.04, 20, 0.3), (1e-6 * 4**12 - 2e-3 * 4**6) * 0.55**2 * 1.9),
    "charmm_force_switch": ((2e-3, 1e-6, 0.04, -7, -8, 1.5, 1.1, 37, 1372, 0.3), 1.1e-6 * 2724**2 - 3e-3 * 27**2),
    "coulomb": ((-7,), -28),
    "ewald_exclusion": ((5, 3, 1), -20 * math.erf(0.75)),
    "dispersion_exclusion": ((2e-3, 4, 1), 2e-3 * 4**6 * (1 - 2.5 / math.e)),
    "field_exclusion": ((5, 0.5, 1.5, 1), 5 * (0.5 / 16 - 1.5)),
    "harmonic_angle": ((2.1, 300), 150 * 0.2**2),
    "cosine_angle": ((-0.5, 300), 150 * (math.cos(THETA) + 0.5) ** 2),
    "restricted_angle": ((-0.5, 30), 15 * ((math.cos(THETA) + 0.5) / math.sin(THETA)) ** 2),
    "quartic_angle": ((2.1, 1, 20, 300, 400, 500), 1 - 20 * 0.2 + 300 * 0.2**2 - 400 * 0.2**3 + 500 * 0.2**4),
    "linear_angle": ((900, 0.4), 450 * (0.1**2 + 0.12**2 + 2 * 0.1 * 0.12 * math.cos(THETA))),
    "periodic_dihedral": ((0.7, 4, 3), 4 * (1 + math.cos(3 * PHI - 0.7))),
    "harmonic_improper": ((3.0, 20), 10 * (PHI - 3.0 + 2 * math.pi) ** 2),
    "dihedral_restraint": ((3.0, 0.3, 20), 10 * (PHI - 3.3 + 2 * math.pi) ** 2),
    "ryckaert_bellemans": ((9, 12, -13, -3, 26, -31), np.polyval([-31, 26, -3, -13, 12, 9], -math.cos(PHI))),
    "restricted_dihedral": ((0.3, 12), 6 * ((math.cos(PHI) - 0.3) / math.sin(PHI)) ** 2),
    # The sine of the second angle is 2 / sqrt(5).
    "bending_torsion": (
        (3, 2, -5, 4, 1, -6),
        3 * (math.sin(THETA) * 2 / math.sqrt(5)) ** 3 * np.polyval([-6, 1, 4, -5, 2], math.cos(PHI)),
    ),
    "angle_restraint": (
        (0.4, 7, 2),
        7
        * (1 - math.cos(2 * math.acos(-(2 * math.sin(THETA) * math.cos(PHI) + math.cos(THETA)) / math.sqrt(5)) - 0.8)),
    ),
}
ATOMS = {"Distance": 2, "Angle": 3, "Dihedral": 4, "TwoLinks": 3, "ThreeLinks": 4}

# Atoms 1 and 2 lie along z. Looking from 1 to 2, atom 3 is turned clockwise from atom 0 by PHI.
CHAIN = np.array(
    [
        [R * math.sin(THETA), 0, R * math.cos(THETA)],
        [0, 0, 0],
        [0, 0, 0.2],
        [0.2 * math.cos(PHI), 0.2 * math.sin(PHI), 0.3],
        [0.1, -0.3, 0.35],
    ]
)


def one_interaction(form, parameters=None):
    """Return a force field with one interaction of this form, among the first of five atoms."""
    atoms = np.arange(ATOMS[FORMS[form].geometry])[None]
    return force_field(5, bonded=(Bonded(form, "bond", atoms, np.array([parameters or EXAMPLES[form][0]], float)),))


def across_the_box(positions):
    """Return the same chain, with each atom in a random periodic image."""
    return positions + np.random.default_rng(1).integers(-1, 2, positions.shape) @ SKEWED


@pytest.mark.parametrize("form", FORMS)
def test_energy_by_hand(form, device, precision):
    energy = evaluator(one_interaction(form), device, precision)(across_the_box(CHAIN)[None], SKEWED).energy[0]
    # Mixed: coordinates near 4 nm round by 2e-7 nm, and no slope here exceeds 700 kJ/mol/nm.
    assert energy[TERMS.index("bond")] == pytest.approx(EXAMPLES[form][1], abs=3e-4 if precision == "mixed" else 1e-11)
    assert np.count_nonzero(energy) == 1


@pytest.mark.parametrize("form", FORMS)
def test_derivatives(form, device):
    check_derivatives(evaluator(one_interaction(form), device), across_the_box(CHAIN), SKEWED)


def test_a_long_bond_takes_the_nearest_image(device):
    ends = np.random.default_rng(2).uniform(-3, 3, (200, 5, 3))
    lengths = np.linalg.norm(shortest(ends[:, 1] - ends[:, 0], SKEWED), axis=1)
    energy = evaluator(one_interaction("harmonic_bond", (0, 2)), device)(ends, SKEWED).energy
    np.testing.assert_allclose(energy[:, TERMS.index("bond")], lengths**2, rtol=1e-12)


@pytest.mark.parametrize("form", ["harmonic_angle", "linear_angle", "periodic_dihedral", "bending_torsion"])
def test_atoms_in_a_line_give_finite_forces(form, device, precision):
    line = np.outer(np.arange(5), [0.125, 0, 0])
    assert np.isfinite(evaluator(one_interaction(form), device, precision)(line[None], SKEWED).forces).all()


def test_dihedrals_all_around_the_circle_keep_their_digits(device):
    turns = np.linspace(-np.pi, np.pi, 401)
    positions = np.tile(CHAIN, (len(turns), 1, 1))
    positions[:, 3, :2] = 0.2 * np.column_stack([np.cos(turns), np.sin(turns)])
    positions = positions.astype(np.float32)
    sums = evaluator(one_interaction("harmonic_improper", (0, 2)), device, "mixed")(positions, SKEWED)
    angles = np.arctan2(positions[:, 3, 1], positions[:, 3, 0], dtype=float)
    # The products of the links, the angle and its square are each rounded to float32 a few times.
    np.testing.assert_allclose(np.sqrt(sums.energy.sum(axis=1)), np.abs(angles), rtol=4e-7, atol=1e-12)


@pytest.mark.parametrize("form", ["harmonic_bond", "harmonic_angle", "periodic_dihedral"])
def test_crowded_and_scattered_interactions_add_up(form, device):
    """Some atoms are in hundreds of interactions, many are in none, and most links cross the box."""
    rng, size, count = np.random.default_rng(4), ATOMS[FORMS[form].geometry], 700
    used = np.r_[:6, 120:130, 500:count:9, count - 1]
    chains = np.array([rng.choice(used, size, replace=False) for _ in range(1200)])
    positions, parameters = rng.uniform(0, 1, (2, count, 3)) @ SKEWED, np.tile(EXAMPLES[form][0], (len(chains), 1))

    def evaluate(chains, positions, flags):
        field = force_field(positions.shape[1], bonded=(Bonded(form, "bond", chains, parameters),))
        return evaluator(field, device, compute_flags=flags)(positions, SKEWED)

    apart = evaluate(np.arange(chains.size).reshape(chains.shape), positions[:, chains.ravel()], EVERYTHING)
    for flags in ComputeFlags(virial=True), ComputeFlags(virial=True, forces=True), EVERYTHING:
        sums = evaluate(chains, positions, flags)
        np.testing.assert_allclose(sums.energy, apart.energy, rtol=1e-12)
        np.testing.assert_allclose(sums.virial, apart.virial, rtol=0, atol=1e-6)
        for name in ("forces",) * flags.forces + ("atom_energy", "atom_virial") * flags.per_atom:
            expected = np.zeros_like(getattr(sums, name))
            np.add.at(expected, (slice(None), chains.ravel()), getattr(apart, name))
            # Each of an atom's terms is rounded to a fixed-point number, with steps of 2e-10.
            np.testing.assert_allclose(getattr(sums, name), expected, rtol=0, atol=1e-7)


def test_an_overstretched_fene_bond_is_nan_in_its_frame_alone(device, precision):
    sums = evaluator(one_interaction("fene"), device, precision)(np.array([CHAIN, 2.1 * CHAIN]), SKEWED)
    for values in sums.energy, sums.virial, sums.forces:
        assert np.isnan(values).reshape(2, -1).any(axis=1).tolist() == [False, True]


@pytest.mark.parametrize("r", [0, 1e-3, 0.0033, 0.0034, 0.033, 0.034])
def test_excluded_pair_at_short_range(r, device, precision):
    positions = np.zeros((1, 5, 3))
    positions[0, 1, 0] = r
    sums = evaluator(one_interaction("ewald_exclusion"), device, precision)(positions, SKEWED)
    series = np.polynomial.Polynomial(
        [
            0 if n % 2 else -30 / math.sqrt(math.pi) * (-9) ** (n // 2) / math.factorial(n // 2) / (n + 1)
            for n in range(15)
        ]
    )
    # Mixed: the slope is a difference of two terms near 17 kJ/mol, divided by r.
    assert sums.energy.sum() == pytest.approx(series(r), abs=1e-5 if precision == "mixed" else 1e-12)
    assert sums.forces[0, 0, 0] == pytest.approx(series.deriv()(r), abs=2e-4 if precision == "mixed" else 1e-9)


def test_excluded_dispersion_at_any_range(device, precision):
    """The energy is c6 beta^6 / 6 times Kummer's function M(3, 4, -y), which does not cancel at small y."""
    r = np.array([0, 1 / 512, 1 / 16, 11 / 32, 12 / 32, 7 / 8])
    positions = np.zeros((len(r), 5, 3))
    positions[:, 1, 0] = r
    sums = evaluator(one_interaction("dispersion_exclusion"), device, precision)(positions, SKEWED)
    peak, y, tolerance = 2e-3 * 4**6 / 6, 16 * r**2, 1e-5 if precision == "mixed" else 1e-9
    np.testing.assert_allclose(sums.energy.sum(axis=1), peak * hyp1f1(3, 4, -y), rtol=0, atol=tolerance)
    np.testing.assert_allclose(sums.forces[:, 0, 0], -24 * peak * r * hyp1f1(4, 5, -y), rtol=0, atol=tolerance)


def test_cmap_interpolates_a_smooth_map(device):
    phi, psi = np.meshgrid(*2 * [np.linspace(-np.pi, np.pi, 48, endpoint=False)], indexing="ij")
    phase = phi + 2 * psi
    nodes = np.stack([np.sin(phase), np.cos(phase), 2 * np.cos(phase), -2 * np.sin(phase)], axis=-1)
    field = force_field(5, cmap=Cmap(np.arange(5)[None], np.array([1]), np.array([0 * nodes, nodes])))
    a, b, c = np.diff(CHAIN, axis=0)[1:]
    second = math.atan2(np.linalg.norm(b) * a @ np.cross(b, c), np.cross(a, b) @ np.cross(b, c))

    evaluate = evaluator(field, device)
    energy = evaluate(CHAIN[None], SKEWED).energy[0, TERMS.index("cmap")]
    # A cubic Hermite spline errs by at most h^4 / 384 times the fourth derivative, here 1 + 16.
    assert energy == pytest.approx(math.sin(PHI + 2 * second), abs=17 * (2 * np.pi / 48) ** 4 / 384)
    check_derivatives(evaluate, across_the_box(CHAIN), SKEWED)
