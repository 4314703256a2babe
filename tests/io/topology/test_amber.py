"""Amber topologies against sander and OpenMM, and the constraints that they do not record."""

import re
import shlex

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mdflow
from mdflow import InputError
from mdflow.io.topology import read_topology
from mdflow.io.topology.options import TopologyOptions
from mdflow.model.forms import COULOMB_CONSTANT
from tests.helpers.peers import assert_agrees, term, workflow_in
from tests.helpers.support import DATA, frames_of, job_of, results_of, shell, warnings_of

CASES, WATER = DATA / "amber", DATA / "water"
SANDER_COULOMB = 18.2223**2 * 0.4184 / COULOMB_CONSTANT
WATER_RUN = {
    "topology": WATER / "topol.tpr",
    "trajectory": WATER / "traj.xtc",
    "energy": {},
    "pressure": {"rounding_correction": False},  # In so small a box, measuring the bias takes a thousand trials.
}
AS_PRMTOP = WATER_RUN | {
    "topology": WATER / "system.prmtop",
    "nonbonded": {
        "method": "pme",
        "cutoff": 0.7,
        "pme_grid": [20, 20, 20],
        "pme_order": 4,
        "dispersion_correction": False,
    },
    "pressure": {"temperature": 300, "rounding_correction": False},
}


def edited(tmp_path, edit, case="vacuum"):
    path = tmp_path / "edited.parm7"
    path.write_bytes(edit((CASES / case / "system.prmtop").read_text()).encode())
    return workflow_in(CASES / case, topology=path)


def section(flag, layout, data):
    return f"%FLAG {flag}\n%COMMENT added\n%FORMAT({layout})\n{data}\n"


def without(text, *flags):
    return re.sub(rf"%FLAG (?:{'|'.join(flags)}) .*?(?=%FLAG|\Z)", "", text, flags=re.DOTALL)


def with_pointer(text, index):
    head, tail = text.split("%FORMAT(10I8)", 1)
    lines = tail.split("\n")
    row, column = 1 + index // 10, 8 * (index % 10)
    lines[row] = f"{lines[row][:column]}{1:8}{lines[row][column + 8 :]}"
    return head + "%FORMAT(10I8)" + "\n".join(lines)


@pytest.mark.parametrize("case", ["opc", "tip5p", "vacuum"])
def test_agrees_with_sander(case, device, precision):
    workflow, expected = workflow_in(CASES / case), np.load(CASES / case / "expected.npz")
    values = results_of(workflow, device, precision).values
    # sander rounds a phase of 3.141594 to pi, and places extra points by unit vectors; the frames are float32.
    atol = 2e-3 if precision == "double" else 2e-2
    for key, names in {
        "dihedral": ["dihedral", "improper"],
        **{key: [key] for key in ("bond", "angle", "cmap")},
    }.items():
        assert_allclose(term(values, *names), expected[key], rtol=0, atol=atol)
    assert_allclose(term(values, "lj14"), expected["lj14"], rtol=0, atol=atol)
    assert_allclose(term(values, "lj_sr"), expected["lj_sr"], rtol=0, atol=atol)
    assert_allclose(SANDER_COULOMB * term(values, "coulomb14"), expected["coulomb14"], rtol=0, atol=atol)
    assert_allclose(SANDER_COULOMB * term(values, "coulomb_sr", "coulomb_recip"), expected["electrostatics"], rtol=2e-6)

    # Within a water with extra points, sander divides the force among the atoms differently.
    atoms = read_topology(workflow["topology"]).atoms
    bodies = np.where(atoms.residue_names == "WAT", len(atoms) + atoms.molecules, np.arange(len(atoms)))
    members = np.unique(bodies)[:, None] == bodies
    assert_allclose(members @ values["forces"], members @ expected["forces"], rtol=0, atol=0.3)


def test_forces_follow_openmm():
    from openmm import app

    folder = CASES / "vacuum"
    system = app.AmberPrmtopFile(str(folder / "system.prmtop")).createSystem()
    frames, values = frames_of(folder / "traj.nc", atoms=95), results_of(workflow_in(folder), "cpu").values
    assert_agrees(values, system, frames.positions, frames.box)
    assert 0 < term(values, "improper").min() < 0.2 * term(values, "dihedral").min()


@pytest.mark.parametrize("case", ["opc", "tip5p"])
def test_the_dispersion_correction_is_sanders_and_is_on_by_default(case):
    workflow, expected = workflow_in(CASES / case, virial={}), np.load(CASES / case / "expected.npz")
    without = results_of(workflow, "cpu").values
    del workflow["nonbonded"]["dispersion_correction"]
    values, tail = results_of(workflow, "cpu").values, expected["sander_dispersion_correction"]
    assert_allclose(term(values, "dispersion_correction"), tail, rtol=0, atol=1e-3)
    assert_allclose(values["virial"] - without["virial"], np.multiply.outer(2 * tail, np.eye(3)), rtol=0, atol=2e-3)


def test_a_switch_leaves_the_dispersion_correction_open():
    workflow = workflow_in(CASES / "opc", nonbonded={"lj_modifier": "force-switch", "lj_switch": 0.6})
    del workflow["nonbonded"]["dispersion_correction"]
    with pytest.raises(InputError, match=r"records no nonbonded dispersion_correction.*dispersion_correction=false"):
        job_of(workflow)


def test_an_alpha_in_angstroms_is_refused():
    with pytest.raises(InputError, match=r"ewald_alpha' is 0\.48 1/nm.*1/angstrom, give 4\.8"):
        job_of(workflow_in(CASES / "opc", nonbonded={"ewald_alpha": 0.48}))


@pytest.mark.parametrize("constraints", ["water", "h-bonds", "all-bonds"])
@pytest.mark.parametrize("rigid_water", [False, True])
def test_rigid_water_has_the_same_pressure_as_from_a_tpr(constraints, rigid_water, device):
    expected = results_of(WATER_RUN | {"input": {"rigid_water": rigid_water}}, device).values
    values = results_of(AS_PRMTOP | {"input": {"constraints": constraints, "rigid_water": rigid_water}}, device).values
    # The prmtop's charges have nine digits.
    for name in ("pressure", "virial", "constraint_virial", "kinetic_tensor", "potential"):
        assert_allclose(values[name], expected[name], rtol=0, atol=1e-3)


def test_with_the_wrong_constraints_that_pressure_is_far_off():
    flexible = results_of(AS_PRMTOP | {"input": {"constraints": "none"}}, "cpu").values["pressure"]
    assert np.abs(flexible - results_of(WATER_RUN, "cpu").values["pressure"]).max() > 1000


@pytest.mark.parametrize(("choice", "name"), [("water", None), ("h-bonds", "HBonds"), ("all-bonds", "AllBonds")])
def test_constraints_are_those_that_openmm_makes(choice, name):
    from openmm import app

    path = CASES / "opc" / "system.prmtop"
    system = app.AmberPrmtopFile(str(path)).createSystem(constraints=name and getattr(app, name))
    listed = map(system.getConstraintParameters, range(system.getNumConstraints()))
    expected = sorted((*sorted(pair), length._value) for *pair, length in listed)

    own = read_topology(path, TopologyOptions(constraints=choice)).constraints
    pairs = np.concatenate([own.pairs, own.waters[:, [0, 1, 0, 2, 1, 2]].reshape(-1, 2)])
    lengths = np.append(own.lengths, own.water_lengths[:, [0, 0, 1]])
    assert_allclose(sorted(np.column_stack([np.sort(pairs), lengths]).tolist()), expected)
    assert len(own.waters) == (read_topology(path).atoms.names == "EPW").sum()


def test_velocities_go_unused_and_a_temperature_is_needed():
    workflow = workflow_in(CASES / "opc", pressure={}, input={"constraints": "h-bonds"})
    with pytest.raises(InputError, match=r"no time step or temperature.*pressure\.temperature"):
        job_of(workflow)
    workflow["pressure"] = {"temperature": 300}
    assert "velocities go unused" in warnings_of(workflow)[0]
    values = results_of(workflow, "cpu").values
    assert not values["has_velocities"].any()
    assert np.isfinite(values["pressure"]).all()


@pytest.mark.parametrize(("case", "method"), [("opc", "pme"), ("vacuum", "none")])
def test_the_command_says_which_keys_to_set(case, method, tmp_path):
    words = "run", CASES / case / "system.prmtop", CASES / case / "traj.nc", "-o", tmp_path / "out.zarr"
    refused = shell(*words)
    assert refused.returncode == 2
    assert shell(*words, *shlex.split(refused.stderr[refused.stderr.index("--set") :])).returncode == 0
    assert mdflow.open(tmp_path / "out.zarr").attrs["settings"]["nonbonded"]["method"] == method


@pytest.mark.filterwarnings("ignore::UserWarning:MDAnalysis")
def test_names_are_the_files_own():
    import MDAnalysis

    path = CASES / "opc" / "system.prmtop"
    atoms, expected = read_topology(path).atoms, MDAnalysis.Universe(path).atoms
    for own, theirs in (("names",) * 2, ("types",) * 2, ("residue_names", "resnames"), ("residue_numbers", "resids")):
        assert_array_equal(getattr(atoms, own), getattr(expected, theirs))
    assert_array_equal(atoms.molecules, expected.fragindices)


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: re.sub(" +\n", "\n", text).rstrip(),
        lambda text: text + section("LENNARD_JONES_CCOEF", "5E16.8", f"{0:16.8E}"),
        lambda text: without(text, "ATOMIC_NUMBER", "RADIUS_SET", "RADII", "SCREEN", "IPOL"),
    ],
)
def test_a_file_saved_otherwise_gives_the_same(edit, tmp_path):
    expected = results_of(workflow_in(CASES / "vacuum"), "cpu").values["energy"]
    assert_array_equal(results_of(edited(tmp_path, edit), "cpu").values["energy"], expected)


def test_an_old_file_has_ambers_usual_scaling(tmp_path):
    from openmm import app

    workflow = edited(tmp_path, lambda text: without(text, "SCEE_SCALE_FACTOR", "SCNB_SCALE_FACTOR"))
    frames, system = frames_of(workflow["trajectory"], atoms=95), app.AmberPrmtopFile(str(workflow["topology"]))
    assert_agrees(results_of(workflow, "cpu").values, system.createSystem(), frames.positions, frames.box)


def test_the_terms_that_chamber_adds(tmp_path):
    from openmm import app

    def chamber(text):
        tables = re.findall(r"%FLAG LENNARD_JONES_.COEF.*?(?=%FLAG)", text, re.DOTALL)
        text += "".join(table.replace("JONES", "JONES_14").replace("E+0", "E-0") for table in tables)
        integers = {
            "UREY_BRADLEY_COUNT": [1, 1],
            "UREY_BRADLEY": [1, 7, 1],
            "NUM_IMPROPERS": [1],
            "NUM_IMPR_TYPES": [1],
        }
        reals = {"UREY_BRADLEY_FORCE_CONSTANT": 20, "UREY_BRADLEY_EQUIL_VALUE": 2.1, "IMPROPER_FORCE_CONSTANT": 40}
        for flag, values in (integers | {"IMPROPERS": [5, 1, 7, 6, 1]}).items():
            text += section(f"CHARMM_{flag}", "10I8", "".join(f"{value:8}" for value in values))
        for flag, value in (reals | {"IMPROPER_PHASE": 0.4}).items():
            text += section(f"CHARMM_{flag}", "5E16.8", f"{value:16.8E}")
        return text.replace("%FLAG TITLE", "%FLAG CTITLE")

    workflow = edited(tmp_path, chamber)
    frames, system = frames_of(workflow["trajectory"], atoms=95), app.AmberPrmtopFile(str(workflow["topology"]))
    assert_agrees(results_of(workflow, "cpu").values, system.createSystem(), frames.positions, frames.box)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda text: text + section("LENNARD_JONES_CCOEF", "5E16.8", f"{9:16.8E}"), "12-6-4"),
        (lambda text: without(text, "IPOL") + section("IPOL", "1I8", f"{1:8}"), "polarisation"),
        (lambda text: without(text, "HBOND_ACOEF") + section("HBOND_ACOEF", "5E16.8", f"{9:16.8E}"), "10-12"),
        (lambda text: text + section("AMOEBA_FORCEFIELD", "1I8", f"{1:8}"), "AMOEBA"),
        (lambda text: with_pointer(text, 9), "LES"),
        (lambda text: with_pointer(text, 20), "perturbation"),
        (lambda text: with_pointer(text, 29), "solvent cap"),
        (lambda text: text.replace("  1.00800000E+00", "  0.00000000E+00", 1), "extra points"),
        (lambda text: text.replace("  1.00800000E+00", "             nan", 1), "a mass that is"),
        (lambda text: text.replace("  1.00800000E+00", " 1.008", 1), "MASS is not numbers"),
        (lambda text: re.sub(r"(SCEE.*\n.*\n).*\n", r"\1", text), "SCEE_SCALE_FACTOR has"),
        (lambda text: without(text, "CHARGE"), "no section CHARGE"),
        (lambda text: with_pointer(text, 2), "BONDS_INC_HYDROGEN has"),
        (lambda text: text[400:], "is not an Amber topology"),
        (lambda text: "", "is empty"),
    ],
)
def test_refusals(edit, cause, tmp_path):
    with pytest.raises(InputError, match=rf"edited\.parm7: .*{cause}"):
        job_of(edited(tmp_path, edit))


def test_a_file_cut_within_any_section_is_refused(tmp_path):
    text = (CASES / "opc" / "system.prmtop").read_text()
    ends = [found.end() for found in re.finditer(r"%FORMAT.*\n[^%].*\n(?=[^%])", text)]
    assert len(ends) > 30
    for end in ends:
        with pytest.raises(InputError, match=r"edited\.parm7: .*cut short"):
            job_of(edited(tmp_path, lambda text, end=end: text[:end], "opc"))
