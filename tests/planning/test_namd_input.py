"""`run_input` with a NAMD configuration. tests/results/test_compare_logs.py checks its energies against OpenMM's."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

from mdflow import InputError
from mdflow.io.run_input import read_run_input
from mdflow.io.topology import read_topology
from mdflow.io.topology.options import TopologyOptions
from tests.helpers.peers import term
from tests.helpers.runs import fill_namd_folder
from tests.helpers.support import DATA, job_of, results_of

MINIMAL = """structure step3_input.psf
paraTypeCharmm on
parameters toppar/toy.prm
parameters toppar/solvent.str
exclude scaled1-4
switching off
PME on
PMEGridSpacing 1.0
"""


@pytest.fixture
def workflow(tmp_path):
    """Return a function that adds lines to a configuration, and gives a workflow of the toy system that uses it."""
    fill_namd_folder(tmp_path, log=False)

    def with_lines(lines="cutoff 12", start=MINIMAL, **keys):
        (tmp_path / "run.conf").write_bytes((start + lines).encode())
        names = {"topology": "step3_input.psf", "trajectory": "step5_production.dcd", "run_input": "run.conf"}
        return {key: tmp_path / name for key, name in names.items()} | {"energy": {}, "frames": {"stop": 1}} | keys

    return with_lines


def settings_of(workflow):
    return job_of(workflow).schema.settings


def test_the_defaults_are_namd_s(workflow):
    settings = settings_of(workflow())
    nonbonded = settings["nonbonded"]
    # NAMD's logs print an Ewald coefficient of 0.257952 per angstrom for a cutoff of 12.
    assert nonbonded["ewald_alpha"] == pytest.approx(2.57952, abs=1e-5)
    assert (nonbonded["pme_grid"], nonbonded["pme_order"], nonbonded["dispersion_correction"]) == ([32] * 3, 4, False)
    assert (nonbonded["coulomb14_scale"], settings["input"]["constraints"]) == (1.0, "none")  # The files say 0.9.


def test_the_switch_is_charmm_s(workflow):
    start = MINIMAL.replace("switching off", "cutoff 12\nswitchDist 10")
    for lines, modifier in ("", "charmm-switch"), ("vdwForceSwitching yes", "charmm-force-switch"):
        run = read_run_input(workflow(lines, start)["run_input"])
        assert (run.lj_modifier(), run.lj_switch()) == (modifier, 1.0)


def test_the_grid_has_the_sizes_that_namd_chooses(workflow):
    run = read_run_input(workflow("PMEGridSizeZ 50")["run_input"])
    sizes = [run.pme_points(0, length) for length in (4.8, 4.81, 5.7, 6.5, 7.3, 9.7, 10.9, 12.1)]
    assert (sizes, run.pme_points(2, 4.0)) == ([48, 54, 60, 72, 80, 108, 112, 128], 50)


@pytest.mark.parametrize(
    "lines",
    [
        "CUTOFF\t=\t12.0 # in angstroms [sic",
        "cutoff=12",
        'set c 1; set d "${c}2"\r\nCutoff \\\r\n $::d;# a comment; cutoff 9',
        "# cutoff 9 \\\n cutoff 10\ncutoff {12}",
        "if {0} {\n cutoff 9\n constraints on\n} elseif 1 then {\n cutoff 12\n} else {cutoff 10}",
        "if {0} {cutoff 9} else {cutoff 12}",
        "source more.tcl\ncutoff $c",
        "cutoff 12\nexit\ncutoff 9",
        'cutoff 12\nproc first {file} {\n set f [open "$file"]\n gets $f line\n}\nfirsttimestep [first a.xsc]',
        "cutoff 12\nlangevin on\nfor {set t 0} {$t < 300} {incr t} {\n langevinTemp $t\n run 10\n}",
        'exec tr "\\[:upper:\\]" "\\[:lower:\\]" < a.str | sed -e "s/ =//g" > b.str\ncutoff 12\ncolvars off',
    ],
)
def test_plain_tcl_is_followed_and_other_tcl_passed_over(lines, workflow, tmp_path):
    (tmp_path / "more.tcl").write_text("set c 12")
    assert job_of(workflow(lines)).schema.identity == job_of(workflow()).schema.identity


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("cutoff [expr 10 + 2]", r"cutoff depends on the Tcl in '\[expr 10 \+ 2\]' on line 9 of run.conf"),
        ("set c [expr 12]\ncutoff $c", "cutoff depends on the Tcl in .* on line 9"),
        ("cutoff $env(CUTOFF)", r"cutoff depends on \$env\(CUTOFF\) on line 9"),
        ("set c 10\nincr c 2\ncutoff $c", "cutoff depends on the Tcl command 'incr' on line 10"),
        ("set c 10\nif {$a} {set c 12}\ncutoff $c", "cutoff depends on the Tcl command 'if'"),
        ("set c 10\nputs [set c 12]\ncutoff $c", "cutoff depends on the Tcl"),
        ("switch $a {\n b {cutoff 12}\n}", "cutoff depends on the Tcl command 'switch'"),
        ("eval cutoff 12", "cutoff depends on the Tcl command 'eval'"),
        ("set c 1\n" + "set c $c$c\n" * 40 + "cutoff $c", "cutoff depends on a value of more than"),
        ("cutoff 12\nrun 10\ncutoff 10", "cutoff changes from 12 to 10"),
        ("", "lacks the keyword cutoff"),
    ],
)
def test_a_value_that_depends_on_more_is_refused_unless_the_workflow_gives_it(lines, cause, workflow):
    with pytest.raises(InputError, match=f"run.conf: {cause}.*give 'nonbonded.cutoff'"):
        job_of(workflow(lines))
    assert settings_of(workflow(lines, nonbonded={"cutoff": 1.1}))["nonbonded"]["lj_cutoff"] == 1.1


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("GBIS on", r"implicit solvent \(GBIS on\)"),
        ("alch yes", r"alchemy \(alch on\)"),
        ("constraints on", r"position restraints \(constraints on\).*position-restraints"),
        ("if {$pull} {colvars on}", "colvars, which depends on the Tcl command 'if'"),
        ("fixedAtoms on", "fixedAtoms without fixedAtomsForces"),
        ("nonbondedScaling 0.5", "nonbondedScaling 0.5"),
        ("LJcorrectionAlt on", "LJcorrectionAlt"),
        ("rigidBonds some", "rigidBonds is 'some'"),
        ("amber on", "is the input of a run with an Amber topology"),
        ("source absent.tcl", "absent.tcl on line 10 of run.conf, which is missing"),
        ("source run.conf", "sources itself"),
        ("eval $command", "has a command that depends on"),
        ("if {1} {\n run 10", "on line 10 that is never closed"),
        ("parameters [glob *.str]", "parameters depends on .*give 'parameter_files'"),
        ("Info: NAMD 3.0 for Linux", "is NAMD's log"),
    ],
)
def test_what_mdflow_cannot_follow_is_refused_by_name(lines, cause, workflow):
    with pytest.raises(InputError, match=f"run.conf: .*{cause}"):
        job_of(workflow(f"cutoff 12\n{lines}"))


def test_the_temperature_constraints_and_sourced_files_are_recorded(workflow, tmp_path):
    (tmp_path / "heat.tcl").write_text("set t 310\nlangevin on\nlangevinTemp $t\nrigidBonds water")
    schema = job_of(workflow("cutoff 12\nsource heat.tcl", pressure={})).schema
    assert (schema.settings["pressure"]["temperature"], schema.settings["input"]["constraints"]) == (310, "water")
    names = [entry["file"].removeprefix(f"{tmp_path}/") for entry in schema.inputs[2:]]
    assert names == ["toppar/toy.prm", "toppar/solvent.str", "run.conf", "heat.tcl"]


def test_the_dielectric_and_the_mixing_rule_are_the_configuration_s(workflow, tmp_path):
    values = results_of(workflow("cutoff 12\ndielectric 2\nvdwGeometricSigma on\noneFourScaling 0.9"), "cpu").values
    (options := tmp_path / "options.prm").write_text("NONBONDED EPS 2 GEOM")
    by_hand = workflow(parameter_files=[tmp_path / "toppar.str", options])
    del by_hand["run_input"]
    nonbonded = {"method": "pme", "cutoff": 1.2, "lj_modifier": "none", "ewald_alpha": 2.579516, "pme_order": 4}
    by_hand |= {"nonbonded": nonbonded | {"pme_grid": [32] * 3}, "input": {"constraints": "none"}}
    assert_allclose(values["energy"], results_of(by_hand, "cpu").values["energy"], rtol=1e-5)


def test_the_tail_is_that_of_the_mean_pair(workflow):
    job = job_of(keys := workflow("cutoff 12\nLJcorrection yes"))
    options = TopologyOptions(True, parameter_files=[keys["topology"].parent / "toppar.str"])
    field = read_topology(keys["topology"], options).force_field
    atoms = len(field.lj_types)
    c6, c12 = field.lj_table[*field.lj_types[np.array(np.triu_indices(atoms, 1))]].mean(axis=0)
    expected = 2 * math.pi * atoms**2 / np.linalg.det(job.first_box) * (c12 / (9 * 1.2**9) - c6 / (3 * 1.2**3))
    assert_allclose(term(results_of(keys, "cpu").values, "dispersion_correction"), expected, rtol=1e-9)


def test_with_an_amber_topology_namd_s_own_one_four_scales_hold(tmp_path):
    files = {"topology": DATA / "amber/opc/system.prmtop", "trajectory": DATA / "amber/opc/traj.nc", "energy": {}}
    start = "amber on\nparmfile system.prmtop\nexclude scaled1-4\ncutoff 7\nswitching off\nPME on\nPMEGridSpacing 1\n"
    with np.load(DATA / "amber/opc/expected.npz") as sander:
        for lines, coulomb, lj in ("1-4scaling 0.833333333", 1, 1), ("scnb 4", 1.2, 0.5):
            (path := tmp_path / "run.conf").write_text(start + lines)
            values = results_of(files | {"run_input": path}, "cpu").values
            assert_allclose(term(values, "coulomb14"), coulomb * sander["coulomb14"], rtol=4e-5)
            assert_allclose(term(values, "lj14"), lj * sander["lj14"], rtol=1e-6)
