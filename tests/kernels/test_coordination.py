"""`kernels.coordination` against sums by hand, brute force and finite differences."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from mdflow import InputError, kernels
from mdflow.kernels import counting
from mdflow.model.sums import REAL
from tests.helpers.counting import brute_force, pair_terms
from tests.helpers.support import SKEWED, on_host

# Relative to the largest result. Float32 rounds coordinates of 2 nm by 1e-7, which a steep function magnifies a
# hundredfold. In double, the GPU sums to 2e-10 for each contribution.
TOLERANCE = {"mixed": 3e-5, "double": 2e-8}
ROTATION = Rotation.from_rotvec([0.3, -1.1, 0.7]).as_matrix()
BOXES = {
    "none": None,
    "brick": np.diag([2.0, 2.6, 3.1]),
    "skewed": SKEWED,
    "dodecahedron": 2.5 * np.array([[1, 0, 0], [0, 1, 0], [0.5, 0.5, 0.5**0.5]]),
    "turned": SKEWED @ ROTATION,
}
FUNCTIONS = {
    "plain": {"r0": 0.35},
    "tolerance": {"r0": 0.3, "n": 8, "m": 20, "tolerance": 0.001},
    "ellipsoid": {"r0": [0.3, 0.6, 0.45]},
    "ellipsoid with a range": {"r0": [0.5, 0.3, 0.4], "tolerance": 0.02},
    "shifted": {"r0": 0.2, "n": 5, "m": 9, "d0": 0.15, "d_max": 0.9},
    "beyond half the box": {"r0": 0.6, "d_max": 1.5},
    "short d_max": {"r0": 4.0, "d_max": 0.6},
    "rising": {"r0": 0.7, "n": 5, "m": 3},
    "rising to d_max": {"r0": 0.7, "n": 5, "m": 3, "d_max": 0.8},
}


def scattered(*shape, real=np.float64, seed=5):
    return np.random.default_rng([seed, *shape]).uniform(-0.5, 2.5, (*shape, 3)).astype(real)


def everything(xp, *groups, **keys):
    smooth = keys.get("function") != "step"
    found = kernels.coordination(*map(xp.asarray, groups), gradient=smooth, per_atom=True, **keys)
    return [None if part is None else np.asarray(on_host(part)) for part in vars(found).values()]


def assert_close(found, expected, tolerance):
    for ours, theirs in zip(found, expected, strict=True):
        if ours is not None:
            assert np.abs(theirs).max() > 0
            np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance * np.abs(theirs).max())


def test_by_hand(xp):
    """At 0, r0 and 2 r0, a pair counts 1, 1/2 and 1/65."""
    found = kernels.coordination(xp.zeros((1, 3)), xp.asarray([[0, 0, 0], [0, 2, 0], [4, 0, 0]]), r0=2, gradient=True)
    assert float(found.value) == pytest.approx(1 + 1 / 2 + 1 / 65, rel=1e-14)
    slopes = np.array([[0, 0, 0], [0, -3 / 4, 0], [-96 / 65**2, 0, 0]])
    np.testing.assert_allclose(on_host(found.gradient2), slopes, rtol=0, atol=1e-9)
    np.testing.assert_allclose(on_host(found.gradient1), -slopes.sum(axis=0, keepdims=True), rtol=0, atol=1e-9)
    assert found.per_atom is None


@pytest.mark.parametrize("function", FUNCTIONS)
@pytest.mark.parametrize(("box", "sizes"), list(zip(BOXES, [(40, 70), (90,), (70, 33), (41,), (9, 80)], strict=True)))
def test_against_brute_force(function, box, sizes, xp, precision):
    groups, keys = [scattered(size, real=REAL[precision]) for size in sizes], FUNCTIONS[function] | {"box": BOXES[box]}
    found = everything(xp, *groups, **keys)
    assert_close(found, brute_force(*groups, **keys), TOLERANCE[precision])
    assert [part.dtype for part in found if part is not None][1:] == [REAL[precision]] * (1 + len(sizes))
    assert (found[2] is None) == (len(sizes) == 1)


@pytest.mark.parametrize("function", FUNCTIONS)
@pytest.mark.parametrize("sizes", [(30,), (12, 25)])
@pytest.mark.parametrize("box", ["none", "skewed"])
def test_gradients_against_finite_differences(function, sizes, box):
    points, step, keys = 0.6 * scattered(sum(sizes)), 1e-6, FUNCTIONS[function] | {"box": BOXES[box]}
    moves = step * np.eye(points.size).reshape(-1, *points.shape)
    ahead, behind = (
        kernels.coordination(*np.split(points + sign * moves, sizes[:-1], axis=1), **keys).value for sign in (1, -1)
    )
    gradients = everything(np, *np.split(points, sizes[:-1]), **keys)[1 : 1 + len(sizes)]
    assert_close([np.concatenate(gradients)], [(ahead - behind).reshape(-1, 3) / (2 * step)], 1e-6)


@pytest.mark.parametrize("r0", [0.45, 1.7, [0.3, 0.8, 0.5]], ids=str)
@pytest.mark.parametrize("box", ["none", "skewed"])
def test_step_counts_exactly(r0, box, xp):
    points, keys = scattered(150, real=np.float32), {"function": "step", "r0": r0, "box": BOXES[box]}
    assert_close(everything(xp, points, **keys), brute_force(points, **keys), 0)


def test_step_leaves_out_r0_itself(xp, precision):
    cube = xp.asarray(np.indices((4, 4, 4)).reshape(3, -1).T / 4, REAL[precision])
    for r0, neighbours in ((0.25, 0), (0.2501, 6), (0.5, 26), (0.5001, 29)):
        assert kernels.coordination(cube, function="step", r0=r0, box=np.eye(3)).value == 64 * neighbours / 2


@pytest.mark.parametrize(("n", "m"), [(6, 12), (1, 2), (5, 8), (10, 26), (99, 250), (7, 4)])
@pytest.mark.parametrize("d_max", [None, 0.9], ids=["all pairs", "search"])
def test_float32_at_zero_near_r0_and_far_away(n, m, d_max, xp):
    near = 0.25 * (1 + np.outer([-1, 1], [0, 2e-7, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2]).ravel())
    points = np.zeros((len(near) + 4, 2, 3), np.float32)
    points[:, 1, 0] = 0, 1e-20, 1e-4, 900 if n < m else 3, *near
    keys = {"r0": 0.25, "n": n, "m": m, "d_max": d_max}
    value, gradient, _, _ = everything(xp, points, box=2000 * np.eye(3), **keys)
    values, slopes = pair_terms(points[:, 1].astype(float), **keys)
    np.testing.assert_allclose(value, values, rtol=2e-5, atol=1e-7)
    # The direction is lost with the square of 1e-20, which matters only for the cusp of n = 1.
    rows = np.arange(len(points)) != (1 if n == 1 else -1)
    np.testing.assert_allclose(gradient[rows, 1], slopes[rows], rtol=2e-5, atol=1e-6)


@pytest.mark.gpu
@pytest.mark.parametrize("d_max", [None, 5.9], ids=["all pairs", "search"])
def test_very_many_small_terms_are_not_lost(d_max):
    """Each term is below float32's rounding of the few large ones before it. Together they are 4e-5 of the sum."""
    import cupy

    rng, keys = np.random.default_rng(3), {"r0": 0.2, "d_max": d_max}
    first, near, far = (rng.normal([x, 6, 6], 0.02, (size, 3)) for x, size in ((1, 70_000), (1, 32), (4.8, 60_000)))
    first, second = first.astype(np.float32), np.concatenate([near, far]).astype(np.float32)
    found = kernels.coordination(cupy.asarray(first), second, box=12 * np.eye(3), per_atom=True, **keys)
    np.testing.assert_allclose(found.per_atom[:8].get(), brute_force(first[:8], second, **keys)[3], rtol=5e-6)


@pytest.mark.parametrize("sizes", [(1,), (2,), (8,), (1033,), (1, 1), (1, 1500), (1024, 1025)], ids=str)
def test_every_size_of_tile(sizes, xp):
    groups = [xp.asarray(scattered(size, seed=place)) for place, size in enumerate(sizes)]
    found = kernels.coordination(*groups, function="step", r0=50, box=SKEWED, per_atom=True)
    partners = sizes[1] if len(sizes) > 1 else sizes[0] - 1
    assert (found.per_atom == partners).all()
    assert found.value == sizes[0] * partners * len(sizes) / 2


@pytest.mark.parametrize("seed", range(6))
def test_nearest_images_in_flat_and_tilted_boxes(seed, xp):
    rng = np.random.default_rng(seed)
    edges = rng.uniform(0.5, 3, 3)
    box = np.diag(edges) + np.tril(rng.uniform(-0.7, 0.7, (3, 3)) * edges, -1)
    points, keys = 3 * scattered(25), {"r0": 1.0, "n": 2, "m": 4, "box": box}
    assert_close(everything(xp, points, **keys), brute_force(points, cells=6, **keys), TOLERANCE["double"])


@pytest.mark.parametrize("function", ["shifted", "ellipsoid"])
@pytest.mark.parametrize("turned", [False, True])
def test_each_frame_has_its_own_box_and_the_same_bits_in_any_batch(function, turned, xp, monkeypatch):
    boxes = np.array([SKEWED, 0 * SKEWED, 0.7 * SKEWED, BOXES["brick"], 0.5 * BOXES["brick"]])
    boxes = boxes @ ROTATION if turned else boxes
    first, second, keys = scattered(5, 50, real=np.float32), scattered(5, 20, real=np.float32), FUNCTIONS[function]
    together = everything(xp, first, second, box=xp.asarray(boxes), **keys)
    for frame, box in enumerate(boxes):
        expected = brute_force(first[frame], second[frame], box=box, **keys)
        assert_close([part[frame] for part in together], expected, TOLERANCE["mixed"])
    monkeypatch.setattr(counting, "_BATCH_POINTS", 150)
    assert_close(everything(xp, first, second, box=boxes, **keys), together, 0)


@pytest.mark.parametrize("unit", [1e-9, 1e6])
@pytest.mark.parametrize("box", [None, SKEWED], ids=["none", "skewed"])
def test_any_unit_of_length(unit, box, xp):
    points = scattered(60)
    scaled = {"r0": 0.4 * unit, "d_max": unit, "box": None if box is None else box * unit}
    value, gradient, _, counts = everything(xp, (points * unit).astype(np.float32), **scaled)
    assert_close([value, gradient * unit, None, counts], brute_force(points, r0=0.4, d_max=1, box=box), 3e-5)


def test_points_far_from_the_origin():
    points, keys = scattered(60), FUNCTIONS["shifted"]
    cells = np.random.default_rng(1).integers(-1000, 1000, (60, 3))
    assert_close(
        everything(np, points + cells @ SKEWED, box=SKEWED, **keys), brute_force(points, box=SKEWED, **keys), 1e-9
    )
    assert_close(everything(np, points - 5000, **keys), brute_force(points, **keys), 1e-9)


@pytest.mark.parametrize("box", [None, 400 * SKEWED], ids=["none", "vast"])
@pytest.mark.parametrize("function", ["shifted", "ellipsoid with a range"])
def test_empty_space_costs_float32_no_digits(box, function, xp):
    points, keys = scattered(3, 80, real=np.float32), FUNCTIONS[function] | {"box": box}
    points[0, :20] -= 300
    points[1, 7, 1] = 250
    found = everything(xp, points, **keys)
    for frame, some in enumerate(points):
        parts = [part if part is None else part[frame] for part in found]
        assert_close(parts, brute_force(some, **keys), TOLERANCE["mixed"])
        assert_close(everything(xp, some, **keys), parts, 0)


@pytest.mark.parametrize("keys", [{"d_max": 0.9}, {}], ids=["search", "all pairs"])
def test_a_wide_box_whose_images_count(keys, xp):
    points, box = scattered(60), np.array([[2.0, 0, 0], [0.5, 2.1, 0], [0, 0, 90]])
    assert_close(everything(xp, points, r0=0.3, box=box, **keys), brute_force(points, r0=0.3, box=box, **keys), 2e-8)


@pytest.mark.parametrize(("first", "second"), [((0,), (4,)), ((2, 4), (2, 0)), ((0, 4), (0, 3))])
def test_nothing_to_count(first, second, xp):
    found = everything(xp, np.ones((*first, 3)), np.ones((*second, 3)), r0=1)
    assert [part.shape for part in found] == [first[:-1], (*first, 3), (*second, 3), first]
    assert not any(part.any() for part in found)


def test_the_shorter_of_two_ranges_holds():
    def value(**keys):
        return kernels.coordination(scattered(50), r0=np.float32(0.5), n=np.int64(6), **keys).value

    assert value(tolerance=0.1, d_max=2) == value(tolerance=0.1) != value(d_max=2)
    assert value(tolerance=0.1, d_max=0.6) == value(d_max=0.6) != value(tolerance=0.1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"r0": 0}, "'r0' must be a positive number, or a list of three"),
        ({"r0": [1, 2]}, "'r0' must be"),
        ({"r0": np.nan}, "'r0' must be"),
        ({"n": 0}, "'n' must be a whole number"),
        ({"m": 7.5}, "'m' must be a whole number"),
        ({"m": 6}, "'n' and 'm' are both 6"),
        ({"tolerance": 1}, "'tolerance' must be"),
        ({"d0": -1}, "'d0' must be"),
        ({"d0": 1, "d_max": 1}, "must be greater than 'd0'"),
        ({"d_max": 1e-9}, "the function is flat"),
        ({"r0": np.array([1, 2, 3]), "d_max": 4}, "'d_max' needs one radius"),
        ({"r0": (1, 2, 3), "d0": 1}, "'d0' needs one radius"),
        ({"function": "gaussian"}, "one of rational, step"),
        *(({"function": "step", key: 4}, f"step takes no '{key}'") for key in ("n", "m", "d0", "d_max")),
        ({"function": "step", "tolerance": 0.1, "gradient": True}, "no 'tolerance' or 'gradient'"),
        ({"group1": np.ones(3)}, "group1 must have the shape"),
        ({"group2": np.ones((2, 4, 3))}, "the same frames"),
        ({"group2": [[0, np.inf, 0]]}, r"group2\[0, 1\] = inf is not finite"),
        ({"box": np.ones((3, 3))}, "box has no volume"),
        ({"box": [[900, 0, 0], [0, 1, 0], [400, 0, 1]]}, "too flat and tilted"),
    ],
)
def test_bad_arguments(change, message):
    with pytest.raises(InputError, match=message):
        kernels.coordination(**{"group1": scattered(4), "r0": 1} | change)
