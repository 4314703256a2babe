"""`[interactions]` and `[per_atom]` as a workflow states them and a store holds them."""

import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import xarray as xr

import mdflow
from mdflow.analyses.interactions.groups import residue_labels, select_sides
from mdflow.io.topology import read_topology
from mdflow.io.topology.assembly import Labels, assemble
from mdflow.model.forms import TERMS
from tests.helpers.peers import term, workflow_in
from tests.helpers.support import (
    DATA,
    DEMO,
    DEMO_ATOMS,
    UNCHECKED,
    demo,
    evaluator,
    frames_of,
    job_of,
    results_of,
    shell,
    write_trr,
)

RESIDUES = ["ASP1", "GLY2", "ARG3", "THR4", "LEU5", "SER6", "ASP7", "TYR8"]
MATRIX = {"electrostatics": "real-space", "groups": {"water": "resname SOL"}, "residues": "protein"}


def workflow(interactions, **keys):
    files = {"topology": DEMO / "topol.tpr", "trajectory": DEMO / "traj.xtc", "frames": {"stop": 3}}
    return files | {"interactions": interactions} | keys


def names(interactions):
    return [values.tolist() for values in job_of(workflow(interactions)).schema.labels.values()][:2]


def test_the_residue_matrix_is_that_of_gromacs(device, precision):
    found = results_of(workflow(MATRIX), device, precision).values["interaction"][..., :2]
    with np.load(DATA / "gromacs" / "demo-groups.npz") as expected:
        assert names(MATRIX) == 2 * [expected["groups"].tolist()]
        # As in test_demo.py: the self terms of the water set the error in mixed precision, and else GROMACS's erfc.
        allowed = 1e-4 if precision == "double" else np.where(np.arange(100).reshape(10, 10, 1), 3e-3, 0.1)
        assert (np.abs(found - expected["interaction"]) < allowed).all()


@pytest.mark.parametrize(
    "case", ["sites-nonlinear", "sites-nested", "two-cutoffs", "far-exclusion-pme", "bonded-forms"]
)
def test_entries_add_up_to_the_terms(case, device):
    files = {"topology": DATA / "gromacs" / case / "topol.tpr", "trajectory": DATA / "gromacs" / case / "traj.trr"}
    asked = {"interactions": {"electrostatics": "ewald", "residues": "index 3:40"}}
    matrix = results_of(files | asked, device).values["interaction"]
    together = results_of(files | asked | {"energy": {}}, device).values
    np.testing.assert_array_equal(together["interaction"], matrix)
    expected = [("lj_sr",), ("coulomb_sr", "coulomb_recip"), ("lj14",), ("coulomb14",)]
    found = matrix[:, *np.triu_indices(matrix.shape[1])].sum(axis=1)
    np.testing.assert_allclose(found.T, [term(together, *terms) for terms in expected], rtol=0, atol=1e-6)


def test_a_protein_against_its_own_residues(device):
    """The reference is the whole Coulomb energy with all charges turned off but those of the groups in question."""
    system, frames = read_topology(DEMO / "topol.tpr"), frames_of(DEMO / "traj.xtc", atoms=DEMO_ATOMS, stop=1)
    field, residues = system.force_field, system.atoms.residues

    def coulomb(atoms):
        energy = evaluator(replace(field, charges=field.charges * atoms), "cpu")(frames.positions, frames.box).energy
        return energy[0, TERMS.index("coulomb_sr")] + energy[0, TERMS.index("coulomb_recip")]

    keys = {"electrostatics": "ewald", "groups": {"peptide": "protein"}, "against": {"residues": "protein"}}
    found = results_of(workflow(keys), device).values["interaction"][0, 0, :, 1]
    peptide = residues < 8
    expected = [coulomb(peptide) - coulomb(peptide & (residues != number)) for number in range(8)]
    np.testing.assert_allclose(found[:8], expected, rtol=0, atol=1e-6)
    assert found[8] == pytest.approx(coulomb(residues >= 0) - coulomb(peptide) - coulomb(~peptide), abs=1e-5)


@pytest.mark.parametrize("electrostatics", ["real-space", "shifted", "direct"])
def test_a_vacuum_gives_the_plain_coulomb_energy(electrostatics, device):
    keys = {"electrostatics": electrostatics, "residues": "protein", "against": {}}
    vacuum = {
        "frames": {"stop": 1},
        "nonbonded": {"method": "none"},
        "input": {"use_box": False, "check_frames": False},
    }
    found = results_of(workflow(keys, **vacuum), device).values["interaction"][0, :, 0, 1]
    system, (x,) = read_topology(DEMO / "topol.tpr"), frames_of(DEMO / "traj.xtc", atoms=DEMO_ATOMS, stop=1).positions
    q, x = system.force_field.charges, x.astype(float)
    pairs = 138.935457644 * np.outer(q[:123], q[123:]) / np.linalg.norm(x[:123, None] - x[123:], axis=-1)
    np.testing.assert_allclose(found, np.bincount(system.atoms.residues[:123], pairs.sum(axis=1)), rtol=0, atol=1e-6)


@pytest.mark.parametrize(
    ("keys", "rows", "columns"),
    [
        ({"groups": {"b": "resid 2", "a": "not resid 2"}}, ["b", "a"], ["b", "a"]),
        ({"residues": "resid 3 1 and name CA"}, ["ASP1", "ARG3", "rest"], ["ASP1", "ARG3", "rest"]),
        ({"residues": "resid 3", "against": {"residues": "protein"}}, ["ARG3"], [*RESIDUES, "rest"]),
        ({"groups": {"a": "protein"}, "against": {"groups": {"a": "not protein"}}}, ["a"], ["a"]),
        ({"groups": {'<b>=1+1,"é': "protein"}, "against": {}}, ['<b>=1+1,"é'], ["rest"]),
    ],
)
def test_rows_and_columns(keys, rows, columns):
    assert names({"electrostatics": "direct"} | keys) == [rows, columns]


@pytest.mark.parametrize(
    ("labels", "bonds", "expected"),
    [
        ({"insertion_codes": ["", "A", "B"]}, [], ["ALA12", "ALA12A", "ALA12B"]),
        ({"residue_numbers": [12, 13, 12], "chains": ["A", "A", "B"]}, [], ["A:ALA12", "ALA13", "B:ALA12"]),
        ({"segments": ["P1", "P2", "P3"], "chains": "P"}, [], ["P1:ALA12", "P2:ALA12", "P3:ALA12"]),
        ({"residue_numbers": [12, 13, 12]}, [(0, 1)], ["mol0:ALA12", "ALA13", "mol1:ALA12"]),
        ({"residue_numbers": [12, 13, 12]}, [(0, 1), (1, 2)], ["res1:ALA12", "ALA13", "res3:ALA12"]),
        ({"residue_names": ["A1", "A", "G"], "residue_numbers": [2, 12, 1]}, [], ["mol0:A12", "mol1:A12", "G1"]),
    ],
)
def test_labels_that_collide_get_a_prefix(labels, bonds, expected):
    given = Labels(**{"residue_names": "ALA", "residue_numbers": 12} | labels)
    system = assemble(given, np.ones(3), None, np.array(bonds, int).reshape(-1, 2))
    assert residue_labels(system, np.arange(3)) == expected


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"residues": "protein"}, "uses PME, so give 'interactions.electrostatics'"),
        ({"electrostatics": "ewald"}, "has no group"),
        (MATRIX | {"groups": {"rest": "resname SOL"}}, "'rest' names the atoms in no group"),
        (MATRIX | {"groups": {"ASP1": "resname SOL"}}, "'ASP1' has a residue's label"),
        (MATRIX | {"groups": {" ": "resname SOL"}}, "is blank"),
        (MATRIX | {"groups": {"a\udcff": "resname SOL"}}, "is not UTF-8"),
        (MATRIX | {"groups": {"tip": "resid 8"}}, "'tip' and 'TYR8' share atoms"),
        (MATRIX | {"against": {"groups": {"a": "all", "b": "resid 1"}}}, r"against\]: the groups 'a' and 'b' share"),
        (MATRIX | {"groups": {"water": "resname TIP3"}}, "'interactions.groups.water': .*'resname TIP3'.* no atom"),
        (MATRIX | {"against": {"residue": "protein"}}, "did you mean 'interactions.against.residues'"),
        ({"electrostatics": "direct", "residues": "all", "against": {}}, "leave no atom for rest"),
    ],
)
def test_refusals(keys, cause):
    with pytest.raises(mdflow.InputError, match=cause):
        job_of(workflow(keys))


def test_a_label_means_one_residue_on_both_sides():
    labels = Labels(residue_names="ALA", residue_numbers=[1, 2, 1, 3], chains=list("AABB"))
    setup = SimpleNamespace(origin="", system=assemble(labels, np.ones(4), None, None), select=lambda key, atoms: atoms)
    rows, columns = select_sides({"a": {"residues": np.array([2])}, "b": {"residues": np.array([0, 1, 3])}}, setup)
    assert (rows.names, columns.names) == (["B:ALA1"], ["A:ALA1", "ALA2", "ALA3"])


def test_the_size_is_estimated_from_wrapped_atoms(tmp_path):
    frames = frames_of(DEMO / "traj.xtc", atoms=DEMO_ATOMS, stop=1)
    far = frames.positions + np.random.default_rng(1).integers(-9, 9, (DEMO_ATOMS, 3)) @ frames.box
    near, scattered = (
        job_of(workflow({"electrostatics": "direct", "residues": "all"}, trajectory=path)).plan.variables[0]
        for path in (DEMO / "traj.xtc", write_trr(tmp_path / "far.trr", far, frames.box, real=">f8"))
    )
    assert scattered.compressed_bytes == pytest.approx(near.compressed_bytes, rel=0.01)


def test_too_many_entries_are_refused(monkeypatch):
    monkeypatch.setattr("mdflow.analyses.interactions.MAX_ENTRIES", 99)
    with pytest.raises(mdflow.InputError, match="10 rows and 10 columns"):
        job_of(workflow(MATRIX))


def test_without_pme_real_space_is_the_default():
    plain, ewald = (
        job_of(workflow({"residues": "protein"} | keys, nonbonded={"method": "reaction-field"})).schema
        for keys in ({}, {"electrostatics": "ewald"})
    )
    assert (plain.settings["interactions"]["electrostatics"], plain.warnings) == ("real-space", ())
    assert "does not use PME" in ewald.warnings[0].message


def test_the_identity_depends_on_the_names_atoms_and_order_of_the_groups():
    def identity(**groups):
        return json.dumps(job_of(workflow({"electrostatics": "direct", "groups": groups})).schema.identity)

    first = identity(a="protein", b="resname SOL")
    assert first == identity(a="resid 1:8", b="name OW HW1 HW2")
    others = identity(b="resname SOL", a="protein"), identity(c="protein", b="resname SOL")
    assert first not in (*others, identity(a="resid 1:7", b="resname SOL"))


def test_a_sparse_matrix_is_stored_compressed(device, tmp_path):
    job = workflow({"electrostatics": "real-space", "residues": "resid 1:300"}, frames={"stop": 30})
    whole = mdflow.run(job, output=tmp_path / "whole.zarr", device=device)
    assert whole.interaction.dims == ("frame", "group_a", "group_b", "kind")
    assert whole.kind.values.tolist() == ["lj", "coulomb", "lj14", "coulomb14"]
    mdflow.run(job, output=tmp_path / "parts.zarr", device=device, chunk_frames=7)
    np.testing.assert_array_equal(xr.open_zarr(tmp_path / "parts.zarr").interaction, whole.interaction)

    on_disk = sum(
        file.stat().st_size for file in (tmp_path / "whole.zarr" / "interaction").rglob("*") if file.is_file()
    )
    assert on_disk < whole.interaction.nbytes / 5
    assert 0.5 < 30 * job_of(job).plan.variables[0].compressed_bytes / on_disk < 2
    assert f"interaction takes {on_disk // 30:,} bytes a frame" in shell("info", tmp_path / "whole.zarr").stdout


def test_a_clash_warns(device, tmp_path):
    frames = frames_of(DEMO / "traj.xtc", atoms=DEMO_ATOMS, stop=2)
    frames.positions[1, 123] = frames.positions[1, 0]
    results = results_of(
        workflow(MATRIX, trajectory=write_trr(tmp_path / "t.trr", frames.positions, frames.box), **UNCHECKED), device
    )
    assert np.argwhere(np.isnan(results.values["interaction"][..., 0])).tolist() == [[1, 0, 1], [1, 1, 0]]
    assert [warning.code for warning in results.warnings] == ["overflow"]


def test_stored_atom_shares_add_up_to_the_totals(device, precision, tmp_path):
    job, options = demo(frames={"stop": 2}, per_atom={}), {"device": device, "precision": precision}
    every = mdflow.run(job, output=tmp_path / "all.zarr", **options)
    assert every.atom_virial.dims == ("frame", "atom", "i", "j")
    assert every.atom_energy.dtype == every.atom_virial.dtype == {"mixed": np.float32, "double": np.float64}[precision]
    # Each of 2,177 shares of some tens of kJ/mol is rounded to float32, as are the terms that make it up.
    allowed = 0.02 if precision == "mixed" else 1e-5
    np.testing.assert_allclose(every.atom_energy.astype(float).sum("atom"), every.potential, rtol=0, atol=allowed)
    np.testing.assert_allclose(every.atom_virial.astype(float).sum("atom"), every.virial, rtol=0, atol=allowed)
    some = mdflow.run(job | {"store": {"atoms": "name CA"}}, output=tmp_path / "some.zarr", **options)
    np.testing.assert_array_equal(some.atom_energy, every.atom_energy.sel(atom=some.atom))


def test_the_fingerprint_example_runs_as_shipped(device, tmp_path):
    run = shell("run", DEMO.parent / "fingerprint" / "workflow.toml", "-o", tmp_path / "out.zarr", "--device", device)
    assert (run.returncode, run.stderr) == (0, "")
    assert "bytes a frame" in run.stdout
    row = mdflow.open(tmp_path / "out.zarr").interaction.sel(group_a="ARG3", kind="coulomb").mean("frame")
    assert row.group_b.values.tolist() == ["water", "ions", *RESIDUES]
    assert row.sel(group_b="ASP7") < 0


@pytest.mark.parametrize("tiles", [None, (2, 1, 1)], ids=["whole", "tiles"])
def test_shifted_is_cpptrajs_lie(tiles, device, precision, tmp_path):
    """The numbers are from cpptraj 7.6.2, in kcal/mol: `lie L :1-3 :WAT,Na+,Cl- cutvdw 7 cutelec 7`."""
    keys = {"electrostatics": "shifted", "groups": {"solute": "resid 1:3"}, "against": {}}
    job = workflow_in(DATA / "amber" / "opc", interactions=keys)
    found = mdflow.run(job, output=tmp_path / "out.zarr", device=device, precision=precision, tiles=tiles).interaction
    expected = {"coulomb": [-42.1418, -41.1039, -30.0108], "lj": [-6.8103, -11.1478, -16.8512]}
    for kind, values in expected.items():
        # cpptraj's Coulomb constant is smaller by 3.5e-5 of itself.
        np.testing.assert_allclose(found.sel(kind=kind).squeeze() / 4.184, values, rtol=5e-5)
