"""The nonbonded choices that a workflow makes: no box at all, and a PME grid of mdflow's own."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from mdflow import InputError
from mdflow.io.topology import read_topology
from tests.helpers.peers import NO_BOX, term, workflow_in
from tests.helpers.support import DATA, demo, frames_of, job_of, results_of, warnings_of, write_trr

VACUUM, WATER = DATA / "amber" / "vacuum", DATA / "water"


def moved(tmp_path, shift=0.0, box=NO_BOX):
    positions = frames_of(VACUUM / "traj.nc", atoms=95).positions + shift
    return workflow_in(VACUUM, trajectory=write_trr(tmp_path / "moved.trr", positions, box, real=">f8"), virial={})


def test_a_vacuum_is_the_same_anywhere_and_in_any_box(device, tmp_path):
    expected = results_of(moved(tmp_path), device).values
    workflow = moved(tmp_path, [-5000.0, 20.0, 3e5], np.eye(3))
    values = results_of(workflow, device, "mixed").values
    for name, atol in {"energy": 0.01, "forces": 0.3, "virial": 0.1}.items():
        assert_allclose(values[name], expected[name], rtol=0, atol=atol)
    assert (values["box"] == np.eye(3)).all()
    assert not warnings_of(workflow)
    assert_array_equal(results_of(workflow, device, "mixed", slice(1, 2)).values["forces"], values["forces"][1:2])


def test_a_vacuum_has_no_cutoff(device, tmp_path):
    """Two ions still interact when they are 300 nm apart."""
    positions = frames_of(DATA / "amber" / "opc" / "traj.nc", atoms=772, stop=1).positions
    workflow = workflow_in(DATA / "amber" / "opc") | {"nonbonded": {"method": "none"}}
    workflow["input"] = {"constraints": "none", "check_frames": False}  # The box has broken some molecules.
    sodium, energies = job_of(workflow).schema.atoms.names == "Na+", []
    for distance in (300.0, 1e8):
        positions[0, sodium.argmax()] = distance, 0, 0
        workflow["trajectory"] = write_trr(tmp_path / "apart.trr", positions, NO_BOX, real=">f8")
        energies.append(term(results_of(workflow, device).values, "coulomb_sr")[0])
    assert energies[0] - energies[1] == pytest.approx(-138.935 / 300, rel=0.02)


def test_what_needs_a_volume_is_refused_in_a_vacuum(tmp_path):
    with pytest.raises(InputError, match="not periodic, so there is no pressure"):
        job_of(moved(tmp_path) | {"pressure": {"temperature": 300}})
    with pytest.raises(InputError, match=r"moved\.trr: frame 0 has no box"):
        job_of(moved(tmp_path) | {"nonbonded": {"method": "pme", "cutoff": 1.0}})
    with pytest.raises(InputError, match=r"moved\.trr: frame 0 has no box"):
        job_of(moved(tmp_path) | {"positions": {"pbc": "wrap"}})
    restrained = DATA / "gromacs" / "restraints-no"
    with pytest.raises(InputError, match="position restraints"):
        job_of(
            demo(topology=restrained / "topol.tpr", trajectory=restrained / "traj.trr", nonbonded={"method": "none"})
        )
    idle = warnings_of(workflow_in(VACUUM, nonbonded={"cutoff": 1.0}))
    assert "make no use of cutoff" in idle[0]


def test_a_tpr_in_a_vacuum_is_the_same_as_its_prmtop(tmp_path):
    keys = {"trajectory": WATER / "traj.xtc", "energy": {}, "nonbonded": {"method": "none"}}
    expected = results_of(keys | {"topology": WATER / "system.prmtop", "input": {"constraints": "water"}}, "cpu")
    assert_allclose(
        results_of(keys | {"topology": WATER / "topol.tpr"}, "cpu").values["energy"], expected.values["energy"]
    )


@pytest.mark.parametrize("order", range(4, 9))
def test_the_chosen_grid_and_alpha_are_good_to_one_in_100_000(order, device):
    def electrostatics(**keys):
        workflow = workflow_in(DATA / "amber" / "opc") | {"nonbonded": {"method": "pme", "cutoff": 0.7} | keys}
        return term(results_of(workflow, device, frames=slice(1)).values, "coulomb_sr", "coulomb_recip")

    converged = electrostatics(ewald_alpha=6.5, pme_grid=[90] * 3, pme_order=8)
    assert_allclose(electrostatics(pme_order=order), converged, rtol=1e-5)


def test_the_chosen_grid_does_not_depend_on_the_chosen_frames(tmp_path):
    positions = frames_of(WATER / "traj.xtc", atoms=402).positions
    trajectory = write_trr(tmp_path / "growing.trr", positions, [edge * np.eye(3) for edge in (1.6, 2, 3)])
    workflow = demo(topology=WATER / "system.prmtop", trajectory=trajectory, nonbonded={"method": "pme", "cutoff": 0.7})
    workflow["input"] = {"constraints": "water", "check_frames": False}
    whole, late = (job_of(workflow | {"frames": {"start": start}}).schema.settings["nonbonded"] for start in (0, 2))
    assert whole == late
    assert (whole["pme_grid"], whole["pme_order"]) == ([30, 30, 30], 5)


def test_a_switch_needs_a_valid_lj_switch():
    workflow = workflow_in(DATA / "amber" / "opc", nonbonded={"lj_modifier": "potential-switch"})
    with pytest.raises(InputError, match=r"records no nonbonded lj_switch.*--set nonbonded\.lj_switch=0\.56$"):
        job_of(workflow)
    workflow["nonbonded"] |= {"lj_switch": 0, "dispersion_correction": True}
    with pytest.raises(InputError, match="dispersion correction infinite"):
        job_of(workflow)
    workflow["nonbonded"] |= {"lj_modifier": "none", "epsilon_rf": 2}
    assert "make no use of lj_switch, epsilon_rf" in warnings_of(workflow)[0]


def test_a_vacuum_too_wide_for_mixed_precision_warns_or_is_refused(device, tmp_path):
    shift = np.zeros((3, 95, 3))
    molecules = read_topology(VACUUM / "system.prmtop").atoms.molecules
    shift[1, molecules == 1, 2], shift[2, molecules == 1, 2] = -100, -2000
    assert not results_of(moved(tmp_path, shift), device, "double").warnings
    ((code, message),) = results_of(moved(tmp_path, shift), device, "mixed", slice(2)).warnings
    assert code == "wide-vacuum"
    assert re.search("frame 1 .*--precision double", message)
    with pytest.raises(InputError, match=r"frame 2 has atoms over 256 nm .*--precision double"):
        results_of(moved(tmp_path, shift), device, "mixed")
