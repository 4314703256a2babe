"""What the TPR reader makes of grompp's files. Expected values are those of topol.top and generate.py beside them."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from mdflow.io.topology.tpr import read_tpr
from mdflow.model.forms import COULOMB_CONSTANT, FORMS, TERMS
from mdflow.model.system import Dispersion
from tests.data.tpr.generate import BOX, position

DATA = Path(__file__).parents[2] / "data" / "tpr"
RELEASES = ("2019", "2022", "2022-double", "2024", "2025", "2026")
SINGLE = 1e-6
"""The tolerance for a few roundings to float32, which grompp also applies to some input of a double build."""

# The first atoms of the molecules in the `plain` case.
CHAINS = (0, 6, 18)
WATERS = (12, 15, 24)
SITE_MOLECULES = (27, 41)
CHAIN_MASSES = [12, 13, 14, 15, 16, 17]
CHAIN_CHARGES = [0.1, -0.2, 0.3, -0.4, 0.5, -0.3]


@cache
def load(name):
    return read_tpr(DATA / f"{name}.tpr")


@pytest.fixture(params=RELEASES)
def release(request):
    return request.param


@pytest.fixture
def plain(release):
    return load(f"plain-{release}")


def per_atom(chain, water, sites):
    return chain * 2 + water * 2 + chain + water + sites * 2


def copies(starts, rows):
    """Return the rows of (atoms counted from 1, parameters), repeated for the molecule at each of `starts`."""
    return [([start + atom - 1 for atom in atoms], parameters) for start in starts for atoms, parameters in rows]


def assert_rows(atoms, parameters, expected):
    """Assert that the atoms and parameters are the expected rows, in any order."""
    found = sorted(zip(atoms.tolist(), parameters.tolist(), strict=True))
    expected = sorted(expected)
    assert (atoms.dtype, parameters.dtype) == (np.int32, np.float64)
    assert atoms.flags.c_contiguous and parameters.flags.c_contiguous
    assert [row[0] for row in found] == [row[0] for row in expected]
    assert_allclose([row[1] for row in found], [row[1] for row in expected], rtol=SINGLE)


def test_atoms(plain):
    atoms = plain.atoms
    chain_names, site_names = ["C1", "C2", "C3", "C4", "C5", "O6"], [*"ABCD", *"V" * 10]
    assert atoms.names.tolist() == per_atom(chain_names, ["OW", "HW1", "HW2"], site_names)
    assert atoms.residue_names.tolist() == per_atom(["ALA"] * 3 + ["GLY"] * 3, ["SOL"] * 3, ["SIT"] * 14)
    assert atoms.masses.tolist() == per_atom(CHAIN_MASSES, [16, 1, 1], [10, 20, 30, 40] + [0] * 10)
    assert_array_equal(atoms.molecules, np.repeat(range(8), [6, 6, 3, 3, 6, 3, 14, 14]))


def test_types_and_elements(plain):
    atoms = plain.atoms
    assert atoms.types.tolist() == per_atom([*"CCCCCO"], [*"OCC"], [*"CCCC", *"V" * 10])
    assert atoms.atomic_numbers.tolist() == per_atom([6] * 5 + [8], [8, 6, 6], [6] * 4 + [0] * 10)
    assert atoms.insertion_codes.tolist() == [""] * len(atoms)


def test_each_block_is_a_segment(plain):
    kinds = ["Chain", "Water", "Chain", "Water", "Sites"]
    assert_array_equal(plain.atoms.segments, np.repeat(range(5), [12, 6, 6, 3, 28]))
    assert plain.segments.names.tolist() == [f"seg_{number}_{kind}" for number, kind in enumerate(kinds)]
    assert plain.segments.chains.tolist() == plain.segments.molecule_types.tolist() == kinds


def test_chemical_bonds_are_kept_apart_from_tethers(plain):
    def pairs(starts, rows):
        return [[start + first - 1, start + second - 1] for start in starts for first, second in rows]

    bonds = pairs(CHAINS, [(1, 2), (2, 3), (3, 4), (4, 5), (5, 6)]) + pairs(WATERS, [(1, 2), (1, 3)])
    assert (plain.bonds.dtype, plain.tethers.dtype) == (np.int32, np.int32)
    assert sorted(plain.bonds.tolist()) == sorted(bonds)
    assert sorted(plain.tethers.tolist()) == pairs(CHAINS, [(1, 6), (2, 6)])


def test_molecules_of_one_residue_are_numbered_on_from_the_chains(plain):
    sizes = [3] * 9 + [14] * 2
    assert_array_equal(plain.atoms.residues, np.repeat(range(11), sizes))
    assert_array_equal(plain.atoms.residue_numbers, np.repeat([7, 9, 7, 9, 10, 11, 7, 9, 12, 13, 14], sizes))


def test_charges_and_lennard_jones(plain):
    field = plain.force_field
    assert_allclose(field.charges, per_atom(CHAIN_CHARGES, [-0.8, 0.4, 0.4], [0] * 14), rtol=SINGLE)
    carbon, oxygen, site = field.lj_types[[0, 5, 31]]
    kinds = per_atom([carbon] * 5 + [oxygen], [oxygen, carbon, carbon], [carbon] * 4 + [site] * 10)
    assert field.lj_types.tolist() == kinds
    table = field.lj_table[np.ix_([carbon, oxygen, site], [carbon, oxygen, site])]
    assert_allclose(table[..., 0], [[0.004, 0.005, 0], [0.005, 0.009, 0], [0, 0, 0]], rtol=SINGLE)
    assert_allclose(table[..., 1], [[4e-6, 3e-6, 0], [3e-6, 1e-6, 0], [0, 0, 0]], rtol=SINGLE)


def test_double_precision_keeps_its_digits():
    assert load("plain-2022-double").force_field.charges[0] == 0.1


def test_exclusions_are_symmetric_ascending_and_without_self(plain):
    chain = [[1, 4], [0, 2], [1, 3], [2, 4], [0, 3, 5], [4]]
    expected = [[] for _ in range(len(plain.atoms))]
    for starts, rows in (CHAINS, chain), (WATERS, [[1, 2], [0, 2], [0, 1]]):
        for start in starts:
            expected[start : start + len(rows)] = [[start + atom for atom in row] for row in rows]
    exclusions = plain.force_field.exclusions
    assert (exclusions.offsets.dtype, exclusions.indices.dtype) == (np.int32, np.int32)
    assert [row.tolist() for row in np.split(exclusions.indices, exclusions.offsets[1:-1])] == expected


def test_the_forms_of_polymers_in_every_release(release):
    """The records of the last two grew a second state in GROMACS 2024."""
    groups = {group.form: group for group in load(f"crowded-{release}").force_field.bonded}
    for form, atoms, parameters in (
        ("cubic_bond", (2, 3), [0.15, 100, 2]),
        ("fene", (3, 4), [0.9, 100]),
        ("quartic_angle", (3, 4, 5), [np.radians(100), 1, 2, 3, 4, 5]),
        ("linear_angle", (1, 3, 5), [100, 0.5]),
        ("restricted_dihedral", (2, 3, 4, 5), [-0.5, 10]),
        ("bending_torsion", (3, 4, 5, 6), [1, 2, 3, 4, 5, 6]),
    ):
        assert_rows(groups[form].atoms, groups[form].parameters, copies([0], [(atoms, parameters)]))


def test_bonded_forms(plain):
    rad = np.radians
    coulomb = COULOMB_CONSTANT / 2
    in_chain = {
        ("harmonic_bond", "bond"): [((1, 2), [0.15, 1000]), ((1, 6), [0.5, 40])],
        ("quartic_bond", "bond"): [((2, 3), [0.16**2, 2000])],
        ("morse", "bond"): [((3, 4), [0.17, 300, 20])],
        ("harmonic_angle", "angle"): [((1, 2, 3), [rad(100), 110]), ((3, 4, 5), [rad(105), 140])],
        ("harmonic_bond", "angle"): [((3, 5), [0.25, 150])],
        ("cosine_angle", "angle"): [((2, 3, 4), [-0.5, 130])],
        ("restricted_angle", "angle"): [((4, 5, 6), [-(0.5**0.5), 160])],
        ("periodic_dihedral", "dihedral"): [((1, 2, 3, 4), [rad(30), 5, 3])],
        # The second is the Fourier series with coefficients 2, 4, 6 and 8, expanded in powers of the cosine.
        ("ryckaert_bellemans", "dihedral"): [
            ((2, 3, 4, 5), [1, 2, 3, 4, 5, 6]),
            ((3, 4, 5, 6), [8, 8, 28, -12, -32, 0]),
        ],
        ("harmonic_improper", "improper"): [((1, 3, 4, 6), [rad(10), 170])],
        ("periodic_dihedral", "improper"): [((2, 1, 4, 6), [np.pi, 7, 2])],
        ("lennard_jones", "lj14"): [((1, 4), [0.001, 2e-6]), ((2, 5), [0.002, 3e-6])],
        ("coulomb", "coulomb14"): [((1, 4), [0.8 * 0.1 * -0.4 * coulomb]), ((2, 5), [0.5 * 0.6 * -0.7 * coulomb])],
        ("lennard_jones", "lj_sr"): [((1, 5), [0.003, 5e-6])],
        ("coulomb", "coulomb_sr"): [((1, 5), [0.2 * 0.9 * coulomb])],
    }
    expected = {key: copies(CHAINS, rows) for key, rows in in_chain.items()}
    expected["harmonic_bond", "bond"].append(([0, 12], [0.7, 50]))  # the intermolecular one

    assert sorted((group.form, group.term) for group in plain.force_field.bonded) == sorted(expected)
    for group in plain.force_field.bonded:
        assert group.term in TERMS
        assert group.parameters.shape[1] == len(FORMS[group.form].parameters)
        assert_rows(group.atoms, group.parameters, expected[group.form, group.term])


def test_cmap_derivatives_are_per_radian(plain):
    cmap = plain.force_field.cmap
    assert cmap.atoms.tolist() == [list(range(start, start + 5)) for start in CHAINS]
    assert cmap.grid.tolist() == [0, 0, 0]
    phi, psi = np.meshgrid(*[np.radians([-180, -90, 0, 90])] * 2, indexing="ij")
    sin, cos = np.sin, np.cos
    assert_allclose(cmap.nodes[0, ..., 0], 10 * sin(phi) + 5 * cos(psi) + 4 * sin(phi) * sin(psi), atol=1e-12)
    slopes = [cos(phi) * (10 + 4 * sin(psi)), -5 * sin(psi) + 4 * sin(phi) * cos(psi), 4 * cos(phi) * cos(psi)]
    # grompp takes the slopes from splines, which follow a sine through four points to about a tenth of its height.
    assert_allclose(cmap.nodes[0, ..., 1:], np.stack(slopes, axis=-1), atol=1.4)


def test_virtual_sites(plain, release):
    linear = [
        ((5, 1, 2), [0.25]),
        ((6, 1, 2), [0.2]),
        ((6, 1, 3), [0.3]),
        ((11, 2, 3), [30 / 90]),
        ((11, 2, 4), [40 / 90]),
        ((12, 4, 4), [0]),
        ((14, 3, 3), [0]),
    ]
    expected = {
        "linear": linear,
        "3fd": [((7, 1, 2, 3), [0.4, 0.05])],
        "3fad": [((8, 1, 2, 3), [0.05, 0.05 * 3**0.5])],
        "3out": [((9, 1, 2, 3), [0.1, 0.2, 3])],
        "4fdn": [((10, 1, 2, 3, 4), [0.9, 1.1, 0.07])],
    }
    if release == "2019":
        linear.append(((13, 1, 1), [0]))
    else:
        expected["2fd"] = [((13, 1, 2), [0.06])]
    assert sorted(sites.kind for sites in plain.force_field.sites) == sorted(expected)
    for sites in plain.force_field.sites:
        assert_rows(sites.atoms, sites.parameters, copies(SITE_MOLECULES, expected[sites.kind]))


def test_constraints(plain):
    found = plain.constraints
    assert_rows(found.pairs, found.lengths, copies(CHAINS, [((5, 6), 0.18), ((2, 6), 0.45)]))
    assert_rows(found.waters, found.water_lengths, copies(WATERS, [((1, 2, 3), [0.1, 0.16])]))


def test_what_a_system_lacks_is_empty():
    system = load("cutoff-2026")
    assert (system.constraints.pairs.shape, system.constraints.lengths.shape) == ((0, 2), (0,))
    assert (system.force_field.cmap, system.force_field.restraints, system.force_field.sites) == (None, None, ())
    assert_array_equal(system.dynamics.frozen, np.zeros((18, 3), bool))


def test_dynamics(plain):
    dynamics = plain.dynamics
    assert (dynamics.integrator, dynamics.dt, dynamics.temperatures) == ("md", 0.004, ())  # one group is annealed
    frozen = np.zeros((len(plain.atoms), 3), bool)
    frozen[6:12] = True, False, True
    frozen[15:18] = False, True, False
    assert_array_equal(dynamics.frozen, frozen)


@pytest.mark.parametrize(("name", "integrator"), [("cutoff-2026", "sd"), ("expanded-2019", "md-vv")])
def test_integrator_has_its_mdp_name(name, integrator):
    assert load(name).dynamics.integrator == integrator


def test_pme(plain):
    pairs = plain.force_field.nonbonded
    assert (pairs.method, pairs.pme_grid, pairs.pme_order) == ("pme", (20, 24, 28), 5)
    assert (pairs.coulomb_modifier, pairs.lj_modifier) == ("potential-shift", "force-switch")
    assert pairs.dispersion == Dispersion(repulsion=False, virial=True)
    numbers = [pairs.cutoff, pairs.lj_cutoff, pairs.lj_switch, pairs.epsilon_r, pairs.ewald_rtol]
    assert_allclose(numbers, [1.2, 1.1, 0.9, 2, 2e-5], rtol=SINGLE)


def test_reaction_field_with_zero_for_infinity():
    pairs = load("reaction-field-2026").force_field.nonbonded
    assert (pairs.method, pairs.epsilon_r, pairs.epsilon_rf) == ("reaction-field", 15, np.inf)
    assert (pairs.lj_modifier, pairs.pme_grid) == ("potential-switch", (0, 0, 0))
    assert pairs.dispersion == Dispersion(repulsion=True, virial=False)


def test_plain_cutoff():
    pairs = load("cutoff-2026").force_field.nonbonded
    assert (pairs.method, pairs.coulomb_modifier, pairs.lj_modifier) == ("cutoff", "none", "potential-shift")
    assert pairs.dispersion is None


@pytest.mark.parametrize(
    ("name", "starts"),
    [
        *((f"plain-{r}", CHAINS) for r in RELEASES),
        *((f"restraints-{s}-2026", (0, 6)) for s in ("no", "all", "centres")),
    ],
)
def test_restraints_point_to_the_reference_in_its_own_box(name, starts):
    found = load(name).force_field.restraints
    assert_rows(found.atoms[:, None], found.k, copies(starts, [((2,), [100, 200, 300]), ((5,), [400, 0, 500])]))
    assert_allclose(found.offset + found.fraction @ BOX, [position(atom) for atom in found.atoms], rtol=SINGLE)


def test_restraints_that_stay_or_scale_whole():
    assert not load("restraints-no-2026").force_field.restraints.fraction.any()
    assert not load("restraints-all-2026").force_field.restraints.offset.any()


def centre(starts, atoms=range(6)):
    """Return the centre of mass of these atoms of these chains."""
    points = [position(start + atom) for start in starts for atom in atoms]
    return np.average(points, axis=0, weights=[CHAIN_MASSES[atom] for atom in atoms] * len(starts))


def test_restraints_that_scale_with_their_centre(plain, release):
    # Before 2025, grompp counted only the restrained atoms, and only in the first molecule of each block.
    expected = centre(CHAINS) if release >= "2025" else centre([0, 18], atoms=[1, 4])
    assert_allclose(plain.force_field.restraints.fraction @ BOX, [expected] * 6, rtol=SINGLE)


def test_each_comm_group_has_its_own_centre():
    found = load("restraints-centres-2026").force_field.restraints
    assert_allclose(found.fraction @ BOX, [centre([0])] * 2 + [centre([6])] * 2, rtol=SINGLE)
