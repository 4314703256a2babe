"""`kernels.wrap`, `kernels.ghosts` and `kernels.Exclusions` against brute force."""

import itertools

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from mdflow import InputError, kernels
from mdflow.model import exclusions as tables
from mdflow.model.system import Exclusions
from mdflow.physics.geometry import cell
from tests.helpers.support import SKEWED, exclusions, on_host

SEEDED = settings(max_examples=40, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))


@st.composite
def cells(draw):
    edges, tilts = (draw(st.lists(st.floats(*span), min_size=3, max_size=3)) for span in ((1, 4), (-0.7, 0.7)))
    box = np.diag(edges)
    box[np.tril_indices(3, -1)] = np.multiply(tilts, [edges[0], edges[0], edges[1]])
    rotation = Rotation.from_rotvec(draw(st.sampled_from([[0, 0, 0], [1, -2, 0.5]]))).as_matrix()
    return box @ rotation * draw(st.sampled_from([1, -1]))


def images_by_brute_force(positions, box, cutoff):
    """Return the atom and the shift of each image within the cutoff of the cell, measured along each face's normal."""
    shifts = np.array([shift for shift in itertools.product(range(-6, 7), repeat=3) if any(shift)])
    images, near = positions[:, None] + shifts @ box, True
    for axis in range(3):
        normal = np.cross(box[axis - 1], box[axis - 2])
        normal *= np.sign(normal @ box[axis]) / np.linalg.norm(normal)
        near &= (images @ normal >= -cutoff) & ((images - box[axis]) @ normal < cutoff)
    atoms, which = np.nonzero(near)
    return atoms, shifts[which]


@SEEDED
@given(box=cells(), cutoff=st.floats(0, 1.5), seed=st.integers(0, 2**32))
def test_ghosts_are_exactly_those_of_brute_force(box, cutoff, seed, xp):
    positions = np.random.default_rng(seed).random((30, 3)) @ box
    ghosts = kernels.ghosts(xp.asarray(positions), box, cutoff)
    source, shift = images_by_brute_force(positions, box, cutoff)
    assert isinstance(ghosts.shift, xp.ndarray)
    np.testing.assert_array_equal(on_host(ghosts.source), source, strict=True)
    np.testing.assert_array_equal(on_host(ghosts.shift), shift, strict=True)

    moved, boxes = np.array([positions, positions + 0.1]), np.array([box, 1.1 * box])
    np.testing.assert_allclose(on_host(ghosts.positions(moved, boxes)), moved[:, source] + shift @ boxes, atol=1e-13)


@SEEDED
@given(box=cells(), cells_away=st.sampled_from([1, 10, 10_000]), real=st.sampled_from([np.float32, np.float64]))
def test_wrap(box, cells_away, real, xp):
    boxes = np.array([box, 0.9 * box])
    positions = (np.random.default_rng(41).uniform(-cells_away, cells_away, (2, 50, 3)) @ boxes).astype(real)
    wrapped = kernels.wrap(xp.asarray(positions), xp.asarray(boxes))
    assert (type(wrapped), wrapped.dtype) == (xp.ndarray, real)
    expected = positions @ np.linalg.inv(boxes) % 1 @ boxes
    np.testing.assert_allclose(on_host(wrapped), expected, rtol=0, atol=5e-7 if real is np.float32 else 1e-10)
    np.testing.assert_array_equal(on_host(kernels.wrap(wrapped[1], boxes[1])), on_host(wrapped[1]))


@pytest.mark.parametrize("real", [np.float32, np.float64])
def test_no_atom_is_wrapped_onto_a_far_face(real, xp):
    box = np.diag([3.0, 4.9, 7.3]).astype(real)
    on_faces = np.array([box.diagonal(), [-1e-30] * 3, -box.diagonal()], real)
    np.testing.assert_array_equal(on_host(kernels.wrap(xp.asarray(on_faces), box)), np.zeros((3, 3)))


def test_an_atom_rounded_out_of_the_cell_is_not_its_own_ghost(xp):
    ghosts = kernels.ghosts(xp.asarray([[-1e-7, 1, 1], [2 + 1e-7, 1, 1]]), 2 * np.eye(3), 0.1)
    assert on_host(ghosts.shift).tolist() == [[1, 0, 0], [-1, 0, 0]]


def random_lists(rng, atoms):
    pairs = sorted({tuple(sorted(rng.choice(atoms, 2, replace=False))) for _ in range(2 * atoms)})
    first, second = np.array(pairs).T
    return pairs, np.bincount(first, minlength=atoms).cumsum(), (second + 1) * rng.choice([1, -1], len(pairs))


def assert_table(found, expected):
    for name in ("offsets", "indices"):
        np.testing.assert_array_equal(on_host(getattr(found, name)), getattr(expected, name), strict=True)


def renumbered(pairs, chosen):
    local = {atom: number for number, atom in enumerate(chosen)}
    return exclusions(len(chosen), [(local[i], local[j]) for i, j in pairs if i in local and j in local])


@pytest.mark.parametrize("subset", [0, 1, 25, 40])
def test_exclusions(subset, xp):
    rng = np.random.default_rng(42)
    pairs, iblo14, inb14 = random_lists(rng, 40)
    table, expected = kernels.Exclusions.from_charmm(xp.asarray(iblo14), xp.asarray(inb14)), exclusions(40, pairs)
    assert isinstance(table.indices, xp.ndarray)
    assert_table(table, expected)
    assert table.max_per_atom == np.diff(expected.offsets).max()
    chosen = rng.permutation(40)[:subset]
    assert_table(table.localize(chosen), renumbered(pairs, chosen))


def test_exclusions_that_are_absent_or_listed_twice(xp):
    empty = kernels.Exclusions.from_charmm(xp.zeros(3, int), [])
    assert_table(empty, exclusions(3))
    assert empty.max_per_atom == 0
    assert_table(kernels.Exclusions.from_charmm(xp.asarray([2, 2, 2]), [3, -3]), exclusions(3, [(0, 2)]))


def test_on_array_api_strict():
    import array_api_strict as xp

    rng = np.random.default_rng(43)
    loose, box = rng.uniform(-5, 5, (20, 3)), xp.asarray(SKEWED)
    wrapped = cell.wrap(xp, xp.asarray(loose), box, xp.float64)
    np.testing.assert_allclose(on_host(wrapped), loose @ np.linalg.inv(SKEWED) % 1 @ SKEWED, rtol=0, atol=1e-14)
    images = cell.list_images(xp, *cell.image_ranges(xp, cell.fractional(xp, wrapped, box), box, 0.8))
    np.testing.assert_equal(tuple(map(on_host, images)), images_by_brute_force(on_host(wrapped), SKEWED, 0.8))
    _, upright = cell.rotate_to_triangular(xp, xp.asarray(SKEWED @ Rotation.from_rotvec([1, 2, 3]).as_matrix()))
    np.testing.assert_allclose(on_host(upright), SKEWED, rtol=0, atol=1e-14)

    (pairs, _, _), chosen = random_lists(rng, 20), rng.permutation(20)[:12]
    table = Exclusions(*map(xp.asarray, vars(exclusions(20, pairs)).values()))
    assert_table(tables.localize(xp, table, xp.asarray(chosen)), renumbered(pairs, chosen))
    np.testing.assert_array_equal(on_host(tables.excluded_pairs(xp, table)), pairs)


@pytest.mark.parametrize(
    ("action", "words"),
    [
        (lambda array: kernels.wrap(array([[1.0, 2]]), SKEWED), "positions must have the shape"),
        (lambda array: kernels.wrap(array([[1, 2, 3]]), 0 * SKEWED), "box has no volume"),
        (lambda array: kernels.wrap(array([[1, 2, 3]]), None), "box must"),
        (lambda array: kernels.ghosts(array([[[1, 1, 1]]]), SKEWED, 1), "one frame"),
        (lambda array: kernels.ghosts(array([[1, 1, 1], [1, 1, 9]]), SKEWED, 1), r"positions\[1\] .* wrap the frame"),
        (lambda array: kernels.ghosts(array([[1, 1, np.nan]]), SKEWED, 1), "outside the cell"),
        (lambda array: kernels.ghosts(array([[1, 1, 1]]), SKEWED, -1), "cutoff must be finite and not negative"),
        (lambda array: kernels.ghosts(array([[1, 1, 1]]), SKEWED, 1e9), "the limit is"),
        (
            lambda array: kernels.ghosts(array([[1, 1, 1]] * 2), SKEWED, 2).positions([[1, 1, 1]], SKEWED),
            "out of range",
        ),
        (lambda array: kernels.Exclusions.from_charmm(array([2, 1, 2]), [2, 3]), r"iblo14\[1\] = 1 .* less than"),
        (lambda array: kernels.Exclusions.from_charmm(array([1, 1, 1]), [2, 3]), "counts 1 entries, but inb14 has 2"),
        (lambda array: kernels.Exclusions.from_charmm(array([1, 1]), [-3]), r"inb14\[0\] = -3 is out of range"),
        (lambda array: kernels.Exclusions.from_charmm(array([1, 1]), [0]), r"inb14\[0\] = 0 is out of range"),
        (lambda array: kernels.Exclusions.from_charmm(array([1, 1]), [1]), "with itself"),
        (lambda array: kernels.Exclusions.from_charmm(array([1, 1]), [2]).localize([2]), "out of range for 2 atoms"),
        (lambda array: kernels.Exclusions.from_charmm(array([1, 1]), [2]).localize([1, 1]), "more than once"),
    ],
)
def test_refusals(action, words, xp):
    with pytest.raises(InputError, match=words):
        action(xp.asarray)
