"""The bias that an XTC's rounding gives the pressure, against the same frames before they were rounded."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mdflow
from mdflow import InputError
from tests.helpers.support import DATA, DEMO, DEMO_ATOMS, demo, frames_of, job_of, results_of, write_trr, write_xtc

CASES = {
    "water": (DATA / "water" / "topol.tpr", DATA / "water" / "traj.xtc", 1000),
    "bilayer": (DATA / "bilayer" / "topol.tpr", DATA / "bilayer" / "traj.trr", 100),
}


@pytest.mark.parametrize("case", CASES)
def test_the_bias_is_taken_out_to_within_a_bar(case, device, tmp_path):
    """Each rounded frame is paired with the mirror image of its errors, which cancels their first order."""
    (topology, trajectory, precision), rng = CASES[case], np.random.default_rng(0)
    files = {"topology": topology, "trajectory": trajectory, "frames": {"start": -2}}
    source = results_of(files | {"positions": {}, "input": {"rigid_water": case == "water"}}, "cpu").values
    box = np.tile(source["box"], (40, 1, 1))
    exact = np.tile(source["positions"], (40, 1, 1)) + rng.random((80, 1, 3))
    exact += rng.normal(0, 0.001, exact.shape)  # No pair stays at the cutoff, where the force steps.
    xtc = write_xtc(tmp_path / "a.xtc", exact, box, precision)
    mirrored = 2 * exact - frames_of(xtc, atoms=exact.shape[1]).positions

    job = {"topology": topology, "pressure_profile": {"bins": 2, "center": "all"}, "pressure": {"temperature": 300}}
    truth, mirror = (
        results_of(job | {"trajectory": write_trr(tmp_path / "a.trr", each, box, real=">f8")}, device).values
        for each in (exact, mirrored)
    )
    found = results_of(job | {"trajectory": xtc}, device).values
    assert "pressure_bias" not in truth
    bias = ((found["pressure"] + found["pressure_bias"] + mirror["pressure"]) / 2 - truth["pressure"]).mean(axis=0)
    assert bias.diagonal().min() > (4 if case == "water" else 35)
    assert_allclose(found["pressure_bias"].mean(axis=0), bias, rtol=0, atol=1)
    assert_allclose(found["pressure_profile"].mean(axis=1), found["pressure"], rtol=0, atol=1e-6)
    assert_allclose(found["pressure_profile_bias"].mean(axis=1), found["pressure_bias"], rtol=0, atol=1e-6)


def test_the_bias_goes_to_the_slabs_that_hold_the_atoms(device, tmp_path):
    frames = frames_of(DATA / "bilayer" / "traj.trr", atoms=1464)
    job = {"topology": DATA / "bilayer" / "topol.tpr", "pressure_profile": {"bins": 4, "center": "name PO4"}}
    exact = np.tile(frames.positions, (60, 1, 1)) + np.random.default_rng(1).random((120, 1, 3))
    box = np.tile(frames.box, (60, 1, 1))
    xtc = write_xtc(tmp_path / "a.xtc", exact, box, 100)
    found = results_of(job | {"trajectory": xtc}, device, "mixed").values
    truth, mirror = (
        results_of(job | {"trajectory": write_trr(tmp_path / "a.trr", each, box)}, device, "mixed").values
        for each in (exact, 2 * exact - frames_of(xtc, atoms=1464).positions)
    )
    left = (found["pressure_profile"] + mirror["pressure_profile"] - found["pressure_profile_bias"]) / 2
    left = np.trace(left - truth["pressure_profile"], axis1=2, axis2=3) / 3
    taken = np.trace(found["pressure_profile_bias"].mean(axis=0), axis1=1, axis2=2) / 3
    assert np.ptp(taken) > 10
    # Atoms that the rounding moves to another slab leave some noise.
    assert (np.abs(left.mean(axis=0)) < 1 + 3 * left.std(axis=0) / np.sqrt(len(left))).all()
    assert left.std(axis=0).max() / np.sqrt(len(left)) < 1.5


def test_the_correction_changes_only_the_pressure_and_can_be_turned_off(array_device):
    corrected, kept = (
        results_of(demo(pressure={"rounding_correction": flag}, frames={"stop": 2}), array_device, "mixed").values
        for flag in (True, False)
    )
    assert corrected.keys() - kept.keys() == {"pressure_bias"}
    for name in "energy", "virial", "constraint_virial", "kinetic_tensor":
        assert_array_equal(corrected[name], kept[name])
    assert_array_equal(corrected["pressure"], kept["pressure"] - corrected["pressure_bias"])
    pressure, height = corrected["pressure"], corrected["box"][:, 2, 2]
    assert_allclose(corrected["surface_tension"], height * (pressure.diagonal(axis1=1, axis2=2) @ [-0.5, -0.5, 1]))


@pytest.mark.filterwarnings("ignore:.*no velocities")
def test_the_bias_has_the_same_bits_in_any_chunks_and_is_close_in_tiles(device, tmp_path):
    workflow = demo(pressure_profile={"bins": 3}, frames={"stop": 4})
    first, second, tiled = (
        mdflow.run(workflow, output=tmp_path / f"{k}.zarr", device=device, **flags)
        for k, flags in enumerate(
            [{"chunk_frames": 4}, {"chunk_frames": 1}, {"tiles": (2, 1, 1), "molecule_chunks": 2}]
        )
    )
    for name in "pressure", "pressure_bias", "pressure_profile", "pressure_profile_bias":
        assert_array_equal(first[name], second[name])
        assert_allclose(first[name], tiled[name], rtol=0, atol=0.2)
    assert_array_equal(mdflow.lazy(workflow, device=device).pressure[3], first.pressure[3])


def test_a_part_that_is_not_rounded_is_not_corrected(tmp_path):
    frames = frames_of(DEMO / "traj.xtc", atoms=DEMO_ATOMS, stop=2)
    parts = [
        write_trr(tmp_path / "a.trr", frames.positions, frames.box),
        write_xtc(tmp_path / "b.xtc", frames.positions, frames.box),
        write_xtc(tmp_path / "c.xtc", frames.positions, frames.box, 10_000),
    ]
    none, usual, fine = np.split(results_of(demo(trajectory=parts, pressure={}), "cpu").values["pressure_bias"], 3)
    assert not none.any()
    assert_allclose(usual, 100 * fine, rtol=1e-5)


def test_a_rounding_that_bends_the_molecules_is_refused(tmp_path):
    frames = frames_of(DEMO / "traj.xtc", atoms=DEMO_ATOMS, stop=1)
    coarse = write_xtc(tmp_path / "coarse.xtc", frames.positions, frames.box, 100)
    with pytest.raises(InputError, match=r"coarse\.xtc: frame 0 is rounded to 0\.01 nm.*rounding_correction=false"):
        job_of(demo(trajectory=coarse, pressure={}))
    assert job_of(demo(trajectory=coarse, pressure={"rounding_correction": False}))
