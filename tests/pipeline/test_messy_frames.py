"""Trajectories that have been unwrapped, damaged or given a false box, and the warnings about them."""

import numpy as np
import pytest

import mdflow
from mdflow import InputError
from mdflow.execution import log
from tests.helpers.support import (
    DEMO,
    DEMO_ATOMS,
    UNCHECKED,
    demo,
    frames_of,
    job_of,
    results_of,
    shell,
    warnings_of,
    write_trr,
    write_xtc,
)

FRAMES = frames_of(DEMO / "traj.xtc", atoms=DEMO_ATOMS, stop=6)
INPUTS = {"topology": DEMO / "topol.tpr"}
GROUPS = {"interactions": {"groups": {"protein": "protein"}, "electrostatics": "real-space"}}
COUNT = {"coordination": {"near": {"group1": "protein", "group2": "name OW", "r0": 0.3}}}
MENDED = INPUTS | {"trajectory": DEMO / "traj.xtc", "positions": {"pbc": "whole"}}
WHOLE = results_of(MENDED, "cpu", frames=slice(6)).values["positions"]


def clashing(folder):
    """Write a TRR file in which, from the third frame on, an ion lies almost on a water's oxygen."""
    positions = WHOLE.copy()
    positions[2:, -1] = positions[2:, 123] + 0.04
    return write_trr(folder / "clash.trr", positions, FRAMES.box)


def printed_warnings(result):
    return [line.removeprefix("mdflow: warning: ") for line in result.stderr.splitlines()]


@pytest.mark.parametrize("flags", [(), ("--tiles", "2,1,1")], ids=["whole", "split"])
def test_every_warning_is_once_on_the_terminal_and_in_the_store(flags, device, tmp_path):
    trajectory, store = clashing(tmp_path), tmp_path / "out.zarr"
    trajectory.write_bytes(trajectory.read_bytes()[:-9])
    words = "run", DEMO / "topol.tpr", trajectory, trajectory, "-o", store, "--chunk-frames", 1, "--device", device
    first = printed_warnings(shell(*words, *flags))
    assert len(first) == 3
    assert all(
        cause in line for cause, line in zip(["cut short", "repeats the time", "absurd energy"], first, strict=True)
    )
    # The terminal names the clash that was found first, and the store names the earliest.
    stored = mdflow.open(store).attrs["warnings"]
    assert (stored[:2], len(stored)) == (first[:2], 3)
    assert "frame 2 has an absurd energy" in stored[2]
    assert printed_warnings(shell(*words, *flags)) == stored

    for chunk in "349":
        (store / "done/c" / chunk).unlink()
    assert printed_warnings(shell(*words, *flags)) == stored == mdflow.open(store).attrs["warnings"]


def test_a_chunk_is_not_done_until_its_warning_is_in_the_store(tmp_path, monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    workflow, store = demo(trajectory=clashing(tmp_path)), tmp_path / "out.zarr"
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(log.WarningLog, "warn", stop)
        mdflow.run(workflow, output=store, chunk_frames=6)
    with pytest.warns(UserWarning, match="absurd energy"):
        assert "absurd energy" in mdflow.run(workflow, output=store).attrs["warnings"][0]


def test_a_lazy_dataset_warns_once(tmp_path):
    with pytest.warns(UserWarning, match="absurd energy") as caught:
        mdflow.lazy(demo(trajectory=clashing(tmp_path))).potential.compute()
    assert len(caught) == 1


def test_a_placeholder_box_is_none(device, tmp_path):
    placeholder, none = (write_trr(tmp_path / f"{n}.trr", WHOLE, n * np.eye(3)) for n in (0.1, 0))
    with pytest.raises(InputError, match=r"0\.1\.trr: frame 0 has no box .*placeholder"):
        job_of(demo(trajectory=placeholder))
    found, expected = (results_of(INPUTS | {"trajectory": path} | COUNT, device) for path in (placeholder, none))
    np.testing.assert_array_equal(found.values["coordination"], expected.values["coordination"])


def test_a_huge_box_under_the_topologys_own_grid(tmp_path):
    with pytest.raises(InputError, match=r"frame 0 has a box so large .*placeholder"):
        job_of(demo(trajectory=write_trr(tmp_path / "traj.trr", WHOLE, 999.9 * np.eye(3))))


@pytest.mark.parametrize("scale", [0, 0.1, 0.55])
def test_a_box_that_fails_in_a_later_frame(scale, device, tmp_path):
    boxes = FRAMES.box.copy()
    boxes[4] *= scale
    with pytest.raises(InputError, match=r"traj\.trr: frame 4 has (no box|a box smaller than twice)"):
        results_of(demo(trajectory=write_trr(tmp_path / "traj.trr", WHOLE, boxes)), device)


def test_a_needle_of_a_box(tmp_path):
    trajectory = write_trr(tmp_path / "traj.trr", WHOLE, np.diag([3, 3, 1e8]))
    for analysis in {"energy": {}}, COUNT:
        with pytest.raises(InputError, match="frame 0 has a box that is over 100,000 times as long"):
            job_of(INPUTS | {"trajectory": trajectory} | analysis)


@pytest.mark.parametrize(("boxed", "cause"), [([1, 1, 1, 0, 1, 1], "has no box"), ([0, 0, 0, 1, 0, 0], "has a box")])
def test_frames_with_and_without_a_box(boxed, cause, device, tmp_path):
    trajectory = write_trr(tmp_path / "traj.trr", WHOLE, FRAMES.box * np.reshape(boxed, (-1, 1, 1)))
    workflow = INPUTS | {"trajectory": trajectory} | COUNT
    with pytest.raises(InputError, match=rf"traj\.trr: frame 3 {cause}, though.*input\.use_box=false"):
        results_of(workflow, device)
    boxless = workflow | {"trajectory": write_trr(tmp_path / "none.trr", WHOLE, np.zeros((3, 3)))}
    found, expected = results_of(workflow | {"input": {"use_box": False}}, device), results_of(boxless, device)
    np.testing.assert_array_equal(found.values["coordination"], expected.values["coordination"])


def test_a_zeroed_disk_block_of_velocities(device, tmp_path):
    velocities = np.random.default_rng(5).normal(0, 0.3, WHOLE.shape)
    velocities[1] = velocities[3, 500:600] = 0
    trajectory = write_trr(tmp_path / "traj.trr", WHOLE, FRAMES.box, velocities=[None, *velocities[1:]])
    with pytest.raises(InputError, match=r"traj\.trr: frame 3 has a block of velocities .*check_frames=false"):
        results_of(demo(trajectory=trajectory, pressure={}), device)
    assert np.isfinite(
        results_of(demo(trajectory=trajectory, pressure={}, **UNCHECKED), device).values["pressure"]
    ).all()


@pytest.mark.parametrize("decimals", [1, 2, 3])
def test_coarsely_rounded_frames(decimals, tmp_path):
    path = write_xtc(tmp_path / "traj.xtc", FRAMES.positions[:1], FRAMES.box[0], 10**decimals)
    warnings = warnings_of(demo(trajectory=path))
    assert [f"is rounded to {0.1**decimals:g} nm" in warning for warning in warnings] == [True] * (decimals < 3)
    assert not warnings_of(INPUTS | {"trajectory": path} | COUNT)


@pytest.mark.filterwarnings("ignore:.*no velocities")
def test_atoms_many_cells_away_in_every_analysis(device, tmp_path):
    analyses = GROUPS | COUNT | {"forces": {}, "per_atom": {}, "pressure_profile": {}, "positions": {"pbc": "whole"}}
    shifts = np.random.default_rng(1).integers(-3000, 3000, WHOLE[:2].shape) @ FRAMES.box[:2]
    paths = (write_trr(tmp_path / f"{n}.trr", WHOLE[:2] + n * shifts, FRAMES.box[:2], real=">f8") for n in (0, 1))
    near, far = (results_of(demo(trajectory=path, **analyses), device) for path in paths)
    assert not far.warnings
    for name, expected in near.values.items():
        np.testing.assert_allclose(far.values[name], expected, atol=1e-8 * np.abs(expected).max(), err_msg=name)


def test_damage_in_the_middle_keeps_the_finished_chunks(device, tmp_path):
    content, store = bytearray((DEMO / "traj.xtc").read_bytes()), tmp_path / "out.zarr"
    content[-3000:-2000] = bytes(1000)
    (tmp_path / "traj.xtc").write_bytes(content)
    result = shell(
        "run", DEMO / "topol.tpr", tmp_path / "traj.xtc", "-o", store, "--chunk-frames", 1, "--device", device
    )
    assert (result.returncode, len(result.stderr.splitlines())) == (2, 1)
    assert "traj.xtc: frame 49 is damaged" in result.stderr
    kept = mdflow.open(store, partial=True).compute()
    assert kept.done.any()
    expected = results_of(demo(), device, "mixed").values["energy"]
    np.testing.assert_array_equal(kept.energy[kept.done.values], expected[kept.done.values])
