"""A prmtop or a PSF does not record its constraints, so they are read from the frames."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mdflow
from mdflow import InputError
from tests.helpers.peers import term, workflow_in
from tests.helpers.support import DATA, frames_of, job_of, results_of, write_trr, write_xtc
from tests.io.topology.test_amber import AS_PRMTOP, WATER_RUN

OPC, VACUUM = DATA / "amber" / "opc", DATA / "amber" / "vacuum"


def inferred_constraints(workflow):
    return job_of(workflow).schema.settings["input"]["constraints"]


@pytest.mark.parametrize(("case", "choice"), [("opc", "h-bonds"), ("tip5p", "water"), ("vacuum", "none")])
def test_the_constraints_of_sander_runs_are_inferred(case, choice):
    assert inferred_constraints(workflow_in(DATA / "amber" / case)) == choice


def test_rigid_bonds_of_an_xtc_have_no_energy(device, tmp_path):
    frames = frames_of(OPC / "traj.nc", atoms=772)
    workflow = workflow_in(OPC, trajectory=write_xtc(tmp_path / "a.xtc", frames.positions, frames.box))
    inferred = mdflow.run(workflow, output=tmp_path / "out.zarr", device=device)
    assert inferred.settings["input"]["constraints"] == inferred.identity["constraints"] == "h-bonds"
    given, springs = (
        results_of(workflow | {"input": {"constraints": choice}}, device, "mixed").values
        for choice in ("h-bonds", "none")
    )
    assert_array_equal(inferred.energy, given["energy"])
    assert (term(springs, "bond") > term(given, "bond") + 15).all()


def test_the_pressure_is_right_without_the_constraints_key():
    assert_allclose(*(results_of(job, "cpu").values["pressure"] for job in (AS_PRMTOP, WATER_RUN)), rtol=0, atol=1e-3)


def test_flexible_bonds_are_recognised_despite_xtc_rounding(tmp_path):
    frames = frames_of(VACUUM / "traj.nc", atoms=95)
    assert (
        inferred_constraints(
            workflow_in(VACUUM, trajectory=write_xtc(tmp_path / "a.xtc", frames.positions, frames.box))
        )
        == "none"
    )


@pytest.mark.parametrize("kind", ["coarse", "converted", "rigid, then flexible"])
def test_inconclusive_frames_are_refused(kind, tmp_path):
    frames = frames_of(OPC / "traj.nc", atoms=772)
    if kind == "coarse":
        path = write_xtc(tmp_path / "a.xtc", frames.positions, frames.box, precision=100)
    elif kind == "converted":
        path = write_trr(tmp_path / "a.trr", frames.positions.round(3), frames.box)
    else:
        frames.positions[1:] += np.random.default_rng(0).normal(0, 0.002, frames.positions[1:].shape)
        path = write_trr(tmp_path / "a.trr", frames.positions, frames.box)
    with pytest.raises(
        InputError, match=r"system\.prmtop: does not record .*a\.\w+ does not tell.*input\.constraints="
    ):
        job_of(workflow_in(OPC, trajectory=path))
    assert inferred_constraints(workflow_in(OPC, trajectory=path, input={"constraints": "h-bonds"})) == "h-bonds"
