"""GSD topologies with `[parameters]`, against HOOMD-blue."""

import re

import gsd.hoomd
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mdflow
from mdflow import InputError
from mdflow.config.workflow import load_workflow
from mdflow.planning.job import plan_job
from tests.helpers.peers import term, workflow_in
from tests.helpers.support import DATA, job_of, results_of, shell

CASES = DATA / "hoomd"


@pytest.mark.parametrize("case", ["charged", "tail", "excluded"])
def test_agrees_with_hoomd(case, device, precision):
    values, expected = (
        results_of(workflow_in(CASES / case), device, precision).values,
        np.load(CASES / case / "expected.npz"),
    )
    # HOOMD-blue's own mesh is good to 2e-5 in the energy. In float32, a bond of k = 250 is good to 250 * 5e-7.
    atol = 1e-2 if precision == "mixed" else 2e-3 if case == "charged" else 1e-8
    for name in {"bond", "angle", "dihedral", "lj_sr", "dispersion_correction"} & set(expected):
        assert_allclose(term(values, name), expected[name], rtol=0, atol=atol)
    assert_allclose(term(values, "coulomb_sr", "coulomb_recip"), expected["electrostatics"], rtol=0, atol=atol)
    assert_allclose(values["forces"], expected["forces"], rtol=0, atol=atol)
    assert_allclose(values["virial"], expected["virial"], rtol=0, atol=5 * atol)


def test_a_dihedral_is_linear_in_d():
    def energy(d):
        workflow = workflow_in(CASES / "excluded")
        workflow["parameters"]["dihedral"]["single"]["d"] = d
        return term(results_of(workflow, "cpu").values, "dihedral")

    assert_allclose(energy(-0.5), 0.75 * energy(-1) + 0.25 * energy(1), rtol=1e-12)


def test_bonds_alone_are_excluded_by_default():
    workflow = workflow_in(CASES / "excluded", nonbonded={"exclusions": "bond"})
    expected = results_of(workflow, "cpu").values["energy"]
    del workflow["nonbonded"]["exclusions"]
    assert_array_equal(results_of(workflow, "cpu").values["energy"], expected)


def test_a_changed_parameter_keeps_the_others_and_makes_another_job():
    plain, stiffer, fewer = (
        plan_job(load_workflow(CASES / "excluded" / "workflow.toml", lines), "mixed").schema
        for lines in ([], ["parameters.bond.short.k=300"], ["nonbonded.exclusions=[]"])
    )
    assert stiffer.settings["parameters"]["bond"] == {"short": {"k": 300, "r0": 1}, "long": {"k": 180, "r0": 1.1}}
    assert stiffer.identity != plain.identity != fewer.identity


def test_charges_need_a_mesh_or_to_be_ignored():
    workflow = workflow_in(CASES / "charged", nonbonded={"method": "cutoff"})
    with pytest.raises(InputError, match=r'traj\.gsd: uses charges.*input\.ignore=\["charges"\]'):
        job_of(workflow)
    values = results_of(workflow | {"input": {"ignore": "charges"}}, "cpu").values
    assert not term(values, "coulomb_sr", "coulomb_recip").any()


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda tables: tables["bond"].pop("long"), r'lacks k, r0 in the line bond\."long"'),
        (lambda tables: tables["angle"]["bend"].pop("t0"), r'lacks t0 in the line angle\."bend"'),
        (lambda tables: tables["lj"].pop("A B"), r'lj\."A B"'),
        (lambda tables: tables["lj"].update({"B A": {"epsilon": 1, "sigma": 1}}), "different values"),
        (lambda tables: tables["bond"]["long"].update(ro=1), r"""unknown key 'parameters\.bond\.long\.ro'"""),
        (lambda tables: tables.clear(), r"\[parameters\] lacks"),
    ],
)
def test_faults_in_the_parameters(edit, cause):
    workflow = workflow_in(CASES / "excluded")
    edit(workflow["parameters"])
    with pytest.raises(InputError, match=cause):
        job_of(workflow)


@pytest.mark.parametrize("feature", ["impropers", "pairs", "rigid bodies"])
def test_other_interactions_are_refused(feature, tmp_path):
    with gsd.hoomd.open(CASES / "excluded" / "traj.gsd") as file:
        frame = file[0]
    if feature == "rigid bodies":
        frame.particles.body = np.arange(216) // 3 * 3
    else:
        listed = getattr(frame, feature)
        listed.N, listed.types, listed.typeid, listed.group = 1, ["x"], [0], [list(range(listed.M))]
    with gsd.hoomd.open(tmp_path / "other.gsd", "w") as file:
        file.append(frame)
    with pytest.raises(InputError, match=rf"other\.gsd: uses .*{feature}"):
        job_of(workflow_in(CASES / "excluded", topology=tmp_path / "other.gsd"))


def test_positions_need_no_parameters():
    path = CASES / "excluded" / "traj.gsd"
    job = job_of({"topology": path, "trajectory": path, "positions": {}, "store": {"atoms": "type B"}})
    with gsd.hoomd.open(path) as file:
        assert_array_equal(job.schema.stored_atoms, np.flatnonzero(file[0].particles.typeid == 1))


@pytest.mark.filterwarnings("ignore:.*velocities")
def test_a_job_stays_in_its_own_units(device, tmp_path):
    keys = {"pressure": {"temperature": 1.5}, "pressure_profile": {"bins": 3}, "positions": {}}
    keys["coordination"] = {"c": {"group1": "all", "r0": 1.2, "gradient": True}}
    store = tmp_path / "out.zarr"
    ds = mdflow.run(workflow_in(CASES / "tail", **keys), output=store, device=device, precision="double")
    virial, volume = np.load(CASES / "tail" / "expected.npz")["virial"], np.linalg.det(ds.box.values)[:, None, None]
    assert_allclose(ds.pressure, (216 * 1.5 * np.eye(3) + virial) / volume, rtol=0, atol=1e-8)
    assert_allclose(ds.pressure_profile.mean("bin"), ds.pressure, rtol=0, atol=1e-8)
    assert (ds.potential.units, ds.box.units, ds.pressure.units, ds.time.units) == (
        "energy",
        "length",
        "energy/length^3",
        "step",
    )
    shell("report", store, "-o", tmp_path / "a.html")
    shell("export", store, "pressure", "-o", tmp_path / "a.csv")
    page = re.sub(r"<style.*?</style>", "", (tmp_path / "a.html").read_text(), flags=re.DOTALL)
    for text in shell("info", store).stdout, page, (tmp_path / "a.csv").read_text():
        assert "energy/length^3" in text
        assert not re.findall(r"kJ/mol|\b(?:nm|ps|bar)\b", text)
