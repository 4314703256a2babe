"""Pair potentials and the mesh: known sums, derivatives, and what a clash does."""

import math
from dataclasses import replace

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.special import erfc, erfcinv

from mdflow.model.forms import COULOMB_CONSTANT, TERMS
from mdflow.model.sums import ComputeFlags
from mdflow.model.system import Bonded, Dispersion
from tests.helpers.derivatives import check_derivatives
from tests.helpers.support import SKEWED, evaluator, exclusions, force_field, nonbonded

MODIFIERS = ["none", "potential-shift", "potential-switch", "force-switch", "charmm-switch", "charmm-force-switch"]
LJ_TABLE = np.array([[[3e-3, 3e-6], [1e-3, 2e-6], [0, 0]], [[1e-3, 2e-6], [5e-3, 1e-6], [0, 0]], 3 * [[0, 0]]])
LATTICE = np.stack(np.meshgrid(*3 * [np.arange(4) / 4]), axis=-1).reshape(-1, 3)


def fluid(frames=1):
    """Return frames of 64 atoms, none close to another."""
    return (LATTICE + np.random.default_rng(7).uniform(-0.06, 0.06, (frames, 64, 3))) @ SKEWED


def mixture(**settings):
    """Return a force field with a net charge, and with atoms that lack a charge or Lennard-Jones parameters."""
    rng = np.random.default_rng(8)
    return force_field(
        64,
        charges=rng.choice([-0.7, 0, 0.4, 0.6], 64),
        lj_types=rng.integers(0, 3, 64).astype(np.int32),
        lj_table=LJ_TABLE,
        exclusions=exclusions(64, [(i, i + 1) for i in range(0, 40)]),
        nonbonded=nonbonded(**settings),
    )


@pytest.mark.parametrize("modifier", MODIFIERS)
def test_lennard_jones_derivatives(modifier, device):
    field = replace(mixture(lj_modifier=modifier), charges=np.zeros(64))
    check_derivatives(evaluator(field, device), fluid()[0], SKEWED, atoms=range(6))


def charmm_power(modifier, r, n, on, off):
    """Return r^-n under one of CHARMM's switches, as Brooks et al. (1983) and Steinbach and Brooks (1994) write it."""
    if r >= off:
        return 0
    if modifier == "charmm-switch":
        return r**-n * (1 if r < on else (off**2 - r**2) ** 2 * (off**2 + 2 * r**2 - 3 * on**2) / (off**2 - on**2) ** 3)
    m = n / 2
    return r**-n - (on * off) ** -m if r < on else (r**-m - off**-m) ** 2 * off**m / (off**m - on**m)


@pytest.mark.parametrize("modifier", MODIFIERS[-2:])
@pytest.mark.parametrize("on", [0, 0.6])
def test_charmm_switches_act_on_pairs_and_on_one_four_pairs(modifier, on, device, precision):
    """Atoms 0 and 1 are an ordinary pair and a 1-4 pair at once, with the same coefficients."""
    r = np.arange(20, 66) / 64
    positions = np.zeros((len(r), 2, 3))
    positions[:, 1, 0] = r
    listed = (Bonded("lennard_jones", "lj14", np.array([[0, 1]]), LJ_TABLE[0, :1]),)
    field = force_field(2, lj_table=LJ_TABLE, bonded=listed, nonbonded=nonbonded(lj_modifier=modifier, lj_switch=on))
    sums = evaluator(field, device, precision)(positions, SKEWED)

    def energy(distances):
        return np.array([[charmm_power(modifier, x, n, on, 0.9) for n in (6, 12)] for x in distances]) @ [-3e-3, 3e-6]

    # Mixed: a GPU's 1/r errs by up to 2.4e-7, in powers of up to 14 that give 3.5 kJ/mol and twice 130 kJ/mol/nm.
    for term in "lj_sr", "lj14":
        atol = 1e-5 if precision == "mixed" else 1e-13
        np.testing.assert_allclose(sums.energy[:, TERMS.index(term)], energy(r), rtol=0, atol=atol)
    slope = (energy(r + 1e-6) - energy(r - 1e-6)) / 2e-6
    np.testing.assert_allclose(sums.forces[:, 0, 0], 2 * slope, rtol=0, atol=1e-3 if precision == "mixed" else 1e-6)


@pytest.mark.parametrize(
    "settings",
    [
        {"method": "cutoff", "coulomb_modifier": "potential-shift"},
        {"method": "reaction-field", "epsilon_r": 2.0},
        {"method": "pme", "coulomb_modifier": "potential-shift"},
        {"method": "pme", "pme_order": 5, "pme_grid": (15, 18, 21)},
        {"method": "pme", "pme_order": 8, "pme_grid": (8, 9, 10), "ewald_rtol": 1e-2},
    ],
    ids=lambda settings: "-".join(map(str, settings.values())),
)
def test_coulomb_derivatives(settings, device):
    check_derivatives(evaluator(mixture(**settings), device), fluid()[0], SKEWED, atoms=range(4))


@pytest.mark.parametrize("grid", [(40, 40, 40), (45, 45, 45)])
def test_madelung_constant_of_rock_salt(grid, device, precision):
    signs = (-1) ** np.rint(4 * LATTICE).sum(axis=1)
    settings = nonbonded(method="pme", cutoff=0.99, pme_order=8, pme_grid=grid, ewald_rtol=1e-8)
    sums = evaluator(force_field(64, charges=signs, nonbonded=settings), device, precision)(
        2 * LATTICE[None] + 0.013, 2 * np.eye(3)
    )
    energy = -32 * 1.747564594633 * COULOMB_CONSTANT / 0.5
    assert sums.energy.sum() == pytest.approx(energy, rel=1e-6)
    np.testing.assert_allclose(sums.virial[0], energy / 3 * np.eye(3), atol=1e-5 * abs(energy))


def test_lone_ion_has_the_wigner_energy(device):
    settings = nonbonded(method="pme", pme_order=8, pme_grid=(40, 40, 40), ewald_rtol=1e-7)
    sums = evaluator(force_field(1, charges=np.ones(1), nonbonded=settings), device)(np.ones((1, 1, 3)), 2 * np.eye(3))
    assert sums.energy.sum() == pytest.approx(-2.837297479 * COULOMB_CONSTANT / 4, rel=1e-6)


@pytest.mark.parametrize("rtol", [1e-2, 1e-5, 1e-9])
def test_screened_pair_follows_erfc(rtol, device, precision):
    r = np.linspace(0.125, 0.875, 97)
    positions = np.zeros((len(r), 2, 3))
    positions[:, 1, 0] = r
    field = force_field(2, charges=np.ones(2), nonbonded=nonbonded(method="pme", ewald_rtol=rtol, pme_grid=(8, 8, 8)))
    energy = evaluator(field, device, precision)(positions, SKEWED).energy[:, TERMS.index("coulomb_sr")]
    alpha = erfcinv(rtol) / 0.9
    expected = erfc(alpha * r) / r - 2 * alpha / math.sqrt(math.pi)
    # Some roundings of 1/r, which is up to 8.
    np.testing.assert_allclose(
        energy / COULOMB_CONSTANT, expected, rtol=0, atol=4e-6 if precision == "mixed" else 1e-11
    )


@pytest.mark.parametrize("modifier", MODIFIERS)
def test_dispersion_correction_restores_a_uniform_fluid(modifier):
    """From any short distance on, pairs and tail together give the integral of the plain potential."""
    settings = nonbonded(lj_modifier=modifier, dispersion=Dispersion(repulsion=True, virial=True))
    evaluate = evaluator(force_field(2, lj_table=LJ_TABLE, nonbonded=settings), "cpu")

    def missing(r):
        energy = evaluate(np.array([[[0, 0, 0], [r, 0, 0]]]), SKEWED).energy[0, TERMS.index("lj_sr")] if r < 0.9 else 0
        return 3e-6 / r**12 - 3e-3 / r**6 - energy

    core = missing(0.5)
    integral = core * 0.5**3 / 3 + sum(
        quad(lambda r: r * r * missing(r), *span)[0] for span in ((0.5, 0.6), (0.6, 0.9), (0.9, np.inf))
    )
    expected = 2 / np.linalg.det(SKEWED) * 4 * np.pi * integral - core
    tail = evaluate(fluid()[:, :2], SKEWED).energy[0, TERMS.index("dispersion_correction")]
    assert tail == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize("grid", [(20, 20, 24), (21, 25, 27), (25, 21, 22), (28, 28, 25)])
def test_a_frame_has_the_same_bits_in_any_batch(grid, device, precision):
    evaluate = evaluator(mixture(method="pme", pme_grid=grid), device, precision)
    positions, boxes = fluid(7), SKEWED * np.linspace(1, 1.4, 7)[:, None, None]
    together = evaluate(positions, boxes)
    for frames in (slice(0, 1), slice(3, 4), slice(1, 7), slice(None, None, -1)):
        apart = evaluate(positions[frames], boxes[frames])
        for name in ("energy", "virial", "forces"):
            np.testing.assert_array_equal(getattr(apart, name), getattr(together, name)[frames])


@pytest.mark.parametrize(
    "compute_flags", [ComputeFlags(), ComputeFlags(virial=True), ComputeFlags(forces=True)], ids=str
)
def test_outputs_do_not_depend_on_what_else_is_asked(compute_flags, device):
    field = mixture(method="pme")
    some, everything = (
        evaluator(field, device, compute_flags=compute_flags)(fluid(), SKEWED),
        evaluator(field, device)(fluid(), SKEWED),
    )
    for name, asked in {"energy": True, "virial": compute_flags.virial, "forces": compute_flags.forces}.items():
        if asked:
            np.testing.assert_allclose(getattr(some, name), getattr(everything, name), rtol=1e-12, atol=1e-8)
        else:
            assert getattr(some, name) is None


def test_atoms_many_cells_away(device):
    evaluate, positions = evaluator(mixture(method="pme"), device, "mixed"), fluid()
    far = positions + np.random.default_rng(9).integers(-(10**5), 10**5, positions.shape) @ SKEWED
    # Both are rounded to float32 near the box; out there, the rounding alone would be 0.03 nm.
    np.testing.assert_allclose(evaluate(far, SKEWED).forces, evaluate(positions, SKEWED).forces, rtol=0, atol=0.01)


def test_a_clash_is_huge_or_nan_and_never_plausible(device, precision):
    r = np.append(np.geomspace(0.2, 1e-4, 40), 0).astype(np.float32)
    positions = np.zeros((len(r), 2, 3), np.float32)
    positions[:, 1, 0] = r
    sums = evaluator(force_field(2, lj_table=LJ_TABLE), device, precision)(positions, SKEWED)
    r = r[:-1].astype(float)
    for found, expected in (
        (sums.energy.sum(axis=1), 3e-6 / r**12 - 3e-3 / r**6),
        (sums.forces[:, 1, 0], 36e-6 / r**13 - 18e-3 / r**7),
    ):
        assert np.isnan(found[-1])
        kept = ~np.isnan(found[:-1])
        assert kept[expected < 1e9].all()
        np.testing.assert_allclose(found[:-1][kept], expected[kept], rtol=1e-5)


@pytest.mark.parametrize("modifier", ["none", *MODIFIERS[-2:]])
def test_atoms_that_ignore_each_other_may_coincide(modifier, device, precision):
    """Martini's Go models need this: a site on each bead interacts only with the other sites."""
    table = np.array([[[3e-3, 3e-6], [0, 0]], [[0, 0], [1e-3, 1e-6]]])
    listed = (Bonded("lennard_jones", "lj14", np.array([[0, 1]]), np.zeros((1, 2))),)
    field = force_field(4, lj_types=np.array([0, 1, 0, 1]), lj_table=table, bonded=listed)
    field = replace(field, nonbonded=nonbonded(lj_modifier=modifier))
    shift = 4e-6 * 0.54**-6 - 4e-3 * 0.54**-3 if modifier == "charmm-force-switch" else 0
    sums = evaluator(field, device, precision)(np.outer([1, 1, 1.5, 1.5], [1, 0, 0])[None], SKEWED)
    assert sums.energy.sum() == pytest.approx(4e-6 * 2**12 - 4e-3 * 2**6 - shift, rel=1e-6)
    assert np.isfinite(sums.forces).all()
    assert np.isfinite(sums.virial).all()


@pytest.mark.parametrize("modifier", MODIFIERS[1:])
@pytest.mark.parametrize("uncharged", [0, 3])
def test_coulomb_and_lennard_jones_together_are_their_sum(modifier, uncharged, device, precision):
    """With so few uncharged atoms, the GPU takes both in one pass. Atom 0 lies on an atom that it ignores."""
    field, positions = mixture(method="pme", lj_modifier=modifier), fluid().astype(np.float32)
    charges, types = np.where(field.charges, field.charges, -0.3), field.lj_types.copy()
    charges[:uncharged], types[[0, 50]] = 0, (0, 2)
    if uncharged:
        positions[:, 0] = positions[:, 50]
    field, compute_flags = (
        replace(field, charges=charges, lj_types=types),
        ComputeFlags(virial=True, forces=True, per_atom=True),
    )
    together = evaluator(field, device, precision, compute_flags)(positions, SKEWED)
    halves = replace(field, charges=0 * charges), replace(field, lj_table=0 * LJ_TABLE)
    apart = [evaluator(half, "cpu", "double", compute_flags)(positions, SKEWED) for half in halves]
    for name in ("energy", "virial", "forces", "atom_energy", "atom_virial"):
        expected = sum(getattr(sums, name) for sums in apart)
        # Float32 rounds positions by 1e-7 nm, and sums of terms that partly cancel.
        atol = (1e-5 if precision == "mixed" else 1e-10) * np.abs(expected).max()
        np.testing.assert_allclose(getattr(together, name), expected, rtol=0, atol=atol, equal_nan=False)


@pytest.mark.gpu
@pytest.mark.parametrize(("order", "grid"), [(3, (3, 17, 33)), (4, (16, 32, 49)), (9, (9, 25, 18)), (12, (12, 13, 30))])
def test_spreading_in_bands_gives_the_whole_mesh(order, grid, precision):
    """The grids are thinner than a band or end in a thin one, and atoms lie on and just inside the cell's faces."""
    field, positions = mixture(method="pme", pme_order=order, pme_grid=grid), fluid()
    positions[0, :3] = np.array([[0, 0, 0], [0.5, -1e-9, 0.5], [-1e-9, 0.5, -1e-9]]) @ SKEWED
    positions, term = positions.astype(np.float32), TERMS.index("coulomb_recip")
    found = evaluator(field, "gpu", precision, ComputeFlags())(positions, SKEWED).energy[0, term]
    expected = evaluator(field, "cpu", "double", ComputeFlags())(positions, SKEWED).energy[0, term]
    assert found == pytest.approx(expected, rel=1e-5 if precision == "mixed" else 1e-11)


def test_a_pile_of_charge_is_right_or_nan(device, precision):
    """On the GPU the charge overflows the mesh's integers, which must not affect the neighbouring frame."""
    count, settings = 600, nonbonded(method="pme")
    spread = np.random.default_rng(10).random((count, 3)) @ SKEWED
    evaluate = evaluator(
        force_field(count, charges=np.ones(count), nonbonded=settings), device, precision, ComputeFlags()
    )
    pile, beside = evaluate(np.array([0 * spread, spread]), SKEWED).energy[:, TERMS.index("coulomb_recip")]
    lone = evaluator(force_field(1, charges=np.array([count]), nonbonded=settings), device)(np.zeros((1, 1, 3)), SKEWED)
    assert np.isnan(pile) or pile == pytest.approx(lone.energy[0, TERMS.index("coulomb_recip")], rel=1e-4)
    assert beside == evaluate(spread[None], SKEWED).energy[0, TERMS.index("coulomb_recip")]
