"""`run_input` with Amber's mdin and mdout, against the runs that tests/data/mdout/README.md describes."""

import re
import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose

from mdflow import InputError
from tests.helpers.peers import term
from tests.helpers.support import DATA, demo, job_of, results_of
from tests.integration.test_manual import run_command

RUNS = DATA / "mdout"
SOLVATED = {"topology": DATA / "amber/opc/system.prmtop", "trajectory": RUNS / "prod.nc", "energy": {}}
VACUUM = {"topology": DATA / "amber/vacuum/system.prmtop", "trajectory": DATA / "amber/vacuum/traj.nc", "energy": {}}
COULOMB_RATIO = 138.930648 / 138.9354576
"""sander's Coulomb constant, divided by mdflow's."""


def planned(tmp_path, cntrl="", rest="", **keys):
    """Return the schema of a job whose mdin has these variables in &cntrl, and the `rest` after it."""
    (path := tmp_path / "mdin").write_text(f"title\n &cntrl cut=7, ntc=2, {cntrl}\n /\n{rest}\n")
    return job_of(SOLVATED | {"run_input": path} | keys).schema


@pytest.mark.parametrize(
    ("system", "run_input", "mdout"),
    [
        (SOLVATED, "prod.in", "rerun.out"),
        (SOLVATED, "prod.out", "rerun.out"),
        (SOLVATED, "ewald.in", "ewald.out"),
        (SOLVATED, "switch.out", "switch.out"),
        (VACUUM, "vacuum.out", "vacuum.out"),
        (VACUUM, "droplet.out", "droplet.out"),
    ],
)
def test_the_energies_are_sander_s(system, run_input, mdout, device):
    values, text = results_of(system | {"run_input": RUNS / run_input}, device).values, (RUNS / mdout).read_text()
    for name, terms, factor in [
        ("BOND", ["bond"], 1),
        ("1-4 VDW", ["lj14"], 1),
        ("VDWAALS", ["lj_sr", "dispersion_correction"], 1),
        ("1-4 EEL", ["coulomb14"], COULOMB_RATIO),
        (" EEL", ["coulomb_sr", "coulomb_recip"], COULOMB_RATIO),
    ]:
        printed = np.array(re.findall(rf" {name} += +(\S+)", text), float)
        assert_allclose(factor * term(values, *terms), 4.184 * printed, rtol=2e-6, atol=1e-3, err_msg=name)


def test_the_defaults_are_those_that_sander_prints(tmp_path):
    text, settings = (RUNS / "prod.out").read_text(), planned(tmp_path).settings["nonbonded"]
    assert settings["pme_grid"] == [int(points) for points in re.findall(r"NFFT\d = +(\d+)", text)]
    assert settings["ewald_alpha"] == pytest.approx(10 * float(re.search(r"Coefficient = +(\S+)", text)[1]), abs=1e-4)
    assert (settings["pme_order"], settings["dispersion_correction"]) == (4, True)


def test_an_mdin_as_people_type_it(tmp_path):
    (path := tmp_path / "typed.in").write_bytes(
        "\ufeffcut=12 & more, at 300 K/1 bar\r\n$CNTRL\r\n\tCut = 0.7D1 ! or cut=9, /\r\n! igb=5,\r\n"
        "restraintmask = ':1-3 & !@H=, /', ntr=0 NTC=2\r\nplumedfile=\"a/b\"\r\n$END\r\n&wt type='END' /\r\n/".encode()
    )
    assert job_of(SOLVATED | {"run_input": path}).schema.identity == planned(tmp_path).identity


def test_an_mdout_that_has_cut_off_a_line_of_settings_is_refused(tmp_path):
    text, path = (RUNS / "prod.out").read_text().replace("26 SANDER", "22 PMEMD"), tmp_path / "long.out"
    path.write_text(text.replace("ig=7,", "ig=7, ! se"))
    assert job_of(SOLVATED | {"run_input": path}).schema.identity == planned(tmp_path).identity
    path.write_text(text.replace("ig=7,", "ig=7, fswi"))
    with pytest.raises(InputError, match=r"long\.out: may have cut off .* give the mdin itself"):
        job_of(SOLVATED | {"run_input": path})


def test_keys_of_the_workflow_override_it_one_by_one(tmp_path):
    keys = {"nonbonded": {"cutoff": 0.6, "pme_order": 6}, "input": {"constraints": "water"}}
    settings = planned(tmp_path, "dielc=2", "&ewald vdwmeth=0, nfft1=30, order=5 /", **keys).settings
    nonbonded = settings["nonbonded"]
    assert [nonbonded[key] for key in ("cutoff", "lj_cutoff", "pme_order", "epsilon_r")] == [0.6, 0.6, 6, 2]
    assert (nonbonded["pme_grid"][0], nonbonded["dispersion_correction"]) == (30, False)
    assert settings["input"]["constraints"] == "water"


def test_the_temperature_is_the_thermostat_s(tmp_path):
    assert planned(tmp_path, "ntt=3, temp0=310", pressure={}).settings["pressure"]["temperature"] == 310
    heating = "ntt=3, nmropt=1", "&wt type='TEMP0', value1=0, value2=300 /\n&wt type='END' /"
    for run, cause in (("temp0=310", ""), "has no thermostat"), (heating, "may change temp0"):
        with pytest.raises(InputError, match=f"mdin: {cause}.*give 'pressure.temperature'"):
            planned(tmp_path, *run, pressure={})
        assert planned(tmp_path, *run, pressure={"temperature": 280}).settings["pressure"]["temperature"] == 280


@pytest.mark.parametrize(
    ("cntrl", "rest", "cause"),
    [
        ("igb=5", "", r"uses implicit solvent \(igb = 5\)"),
        ("icfe=1, ifsc=1", "", r"alchemy \(icfe = 1\); alchemy \(ifsc = 1\)"),
        ("ntr=1", "", r"position restraints \(ntr = 1\).*position-restraints"),
        ("nmropt=1", "&wt type='END' /\nDISANG=dist.rst", "NMR restraints"),
        ("nmropt=1", "&wt type='VDW', value1=0.5 /", "type = 'VDW'"),
        ("efz=0.1", "", "an electric field"),
        ("ntf=4", "", "ntf = 4"),
        ("crgmask=':1'", "", "crgmask"),
        ("noshakemask=':1'", "", "noshakemask.*give 'input.constraints'"),
        ("", "&ewald use_pme=0, eedmeth=5 /", "use_pme = 0; eedmeth = 5"),
        ("cut=nine", "", "cut is 'nine', which is not a number.*give 'nonbonded.cutoff'"),
        ("", "&ewald order=6", "is cut short: no '/' ends its namelist &ewald"),
    ],
)
def test_what_mdflow_cannot_follow_is_refused_by_name(cntrl, rest, cause, tmp_path):
    with pytest.raises(InputError, match=f"mdin: .*{cause}"):
        planned(tmp_path, cntrl, rest)


def test_a_bias_can_be_left_out_and_a_job_without_a_force_field_needs_no_settings(tmp_path):
    schema = planned(tmp_path, "ntr=1", input={"ignore": ["position-restraints"]})
    assert [warning.code for warning in schema.warnings] == ["bias-ignored"]
    (path := tmp_path / "gb.in").write_text("&cntrl igb=5 /")
    files = {key: SOLVATED[key] for key in ("topology", "trajectory")}
    assert job_of(files | {"run_input": path, "positions": {}}).schema.inputs[-1]["file"] == str(path)


def test_the_settings_belong_to_the_job_s_identity_and_the_mdout_may_grow(tmp_path):
    assert planned(tmp_path, "dielc=2").identity != planned(tmp_path).identity
    keys = SOLVATED | {"run_input": shutil.copy(RUNS / "prod.out", tmp_path)}
    before = job_of(keys).schema
    (tmp_path / "prod.out").write_text((RUNS / "prod.out").read_text() + "more steps\n" * 200_000)
    after = job_of(keys).schema
    assert (after.identity, after.settings["run_input"]) == (before.identity, keys["run_input"])
    assert after.inputs[-1]["digest"] != before.inputs[-1]["digest"]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        (demo(run_input=RUNS / "prod.in"), "is the input of a run with an Amber topology, but .* is a GROMACS TPR"),
        (SOLVATED | {"run_input": SOLVATED["topology"]}, "is an Amber topology, not an Amber mdin"),
        (SOLVATED | {"run_input": RUNS / "make.sh"}, "is not an Amber mdin or mdout, or a NAMD configuration"),
        (SOLVATED | {"run_input": RUNS / "absent.in"}, "absent.in: cannot be read"),
    ],
)
def test_a_wrong_file_is_refused(keys, cause):
    with pytest.raises(InputError, match=cause):
        job_of(keys)


def test_the_flag_s_path_starts_from_the_working_folder_even_with_a_workflow_file(tmp_path, monkeypatch):
    (workflow := tmp_path / "job.toml").write_text(
        f"topology = '{SOLVATED['topology']}'\ntrajectory = '{SOLVATED['trajectory']}'\nrun_input = 'absent'\n[energy]"
    )
    monkeypatch.chdir(RUNS)
    assert run_command(f"mdflow run {workflow} --run-input prod.in --dry-run --device cpu") == 0
