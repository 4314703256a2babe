"""GRO and PDB files as topologies, and the keys that only some formats take."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from mdflow import InputError
from mdflow.io.topology import read_topology
from tests.helpers.support import DEMO, DEMO_ATOMS, demo, frames_of, job_of, results_of, warnings_of


def pdb_line(name, residue, number, element="", chain="A"):
    return f"ATOM  ***** {name:<4} {residue:<4}{chain}{number:>5}   {0:8.3f}{0:8.3f}{0:8.3f}{'':22}{element:>2}\n"


@pytest.fixture(params=[".gro", ".pdb"])
def structure(request, tmp_path):
    """Return the demo's structure, as MDAnalysis writes it in each format."""
    import MDAnalysis

    path, positions = tmp_path / f"start{request.param}", frames_of(DEMO / "traj.xtc", atoms=DEMO_ATOMS).positions[0]
    atoms = read_topology(DEMO / "topol.tpr").atoms
    first = np.unique(atoms.residues, return_index=True)[1]
    universe = MDAnalysis.Universe.empty(len(atoms), len(first), atom_resindex=atoms.residues, trajectory=True)
    labels = {"names": atoms.names, "resnames": atoms.residue_names[first], "resids": atoms.residue_numbers[first]}
    for name, values in labels.items():
        universe.add_TopologyAttr(name, values.tolist())
    universe.atoms.positions, universe.dimensions = 10 * positions, [30, 30, 30, 90, 90, 90]
    with warnings.catch_warnings(action="ignore"):
        universe.atoms.write(path)
    return path


def test_names_and_masses_are_the_tprs(structure):
    structure.write_bytes(b"\xef\xbb\xbf" + structure.read_bytes().replace(b"\n", b"\r\n"))
    atoms, expected = read_topology(structure).atoms, read_topology(DEMO / "topol.tpr").atoms
    for name in ("names", "residue_names", "residue_numbers", "residues", "atomic_numbers"):
        assert_array_equal(getattr(atoms, name), getattr(expected, name))
    assert_allclose(atoms.masses, expected.masses, atol=0.01)


def test_residues_are_made_whole_and_energies_refused(structure, device):
    keys = {"trajectory": DEMO / "traj.xtc", "positions": {"pbc": "whole"}, "store": {"atoms": "resname SOL"}}
    values, expected = (
        results_of(keys | {"topology": path}, device).values for path in (structure, DEMO / "topol.tpr")
    )
    assert_allclose(values["positions"], expected["positions"], atol=1e-9)
    assert "guessed from the names" in warnings_of(keys | {"topology": structure})[0]
    with pytest.raises(InputError, match=rf"start\{structure.suffix}: holds no force field"):
        job_of(demo(topology=structure))


def test_a_file_cut_within_an_atom_is_refused(structure):
    text = structure.read_text()
    structure.write_text(text[: text.index("SOL") + 10])
    with pytest.raises(InputError, match=f"{structure.name}: is cut short"):
        read_topology(structure)


@pytest.mark.parametrize("beyond", [["A000 ", "A001 "], ["2710 ", "2711 "], ["10000", "10001"]])
def test_a_pdbs_large_numbers_codes_models_and_ions(beyond, tmp_path):
    lines = [pdb_line(name, "ALA", number) for number in ("5 ", "5A") for name in ("N", "CA")]
    lines += [pdb_line("CA", "CA", "5 ", chain="B"), pdb_line("X1", "LIG", "6 ", "BR"), pdb_line("SOD", "SOD", "7 ")]
    lines += [pdb_line("OH2", "TIP3", number) for number in ("9999 ", *beyond)]
    (tmp_path / "odd.pdb").write_text(f"MODEL 1\n{''.join(lines)}ENDMDL\n" * 2)
    atoms = read_topology(tmp_path / "odd.pdb").atoms
    assert atoms.residue_numbers.tolist() == [5, 5, 5, 5, 5, 6, 7, 9999, 10000, 10001]
    assert atoms.residues.tolist() == [0, 0, 1, 1, 2, 3, 4, 5, 6, 7]
    assert atoms.atomic_numbers.tolist() == [7, 6, 7, 6, 20, 35, 11, 8, 8, 8]
    assert atoms.residue_names[-1] == "TIP3"


def test_a_pdbs_stars_and_ter_records_end_residues(tmp_path):
    lines = [pdb_line(name, "HOH", number) for number in ("9999 ", "**** ", "**** ") for name in ("O", "H1")]
    lines += [pdb_line("NA", "NA", "**** "), *2 * [pdb_line("CL", "CL", "1 "), "TER\n"]]
    lines += [pdb_line("CA", "GLY", "1 "), *(pdb_line("CA", "CA", "2 ", chain=chain) for chain in "AB")]
    (tmp_path / "odd.pdb").write_text("".join(lines))
    atoms = read_topology(tmp_path / "odd.pdb").atoms
    assert atoms.residues.tolist() == [0, 0, 1, 1, 2, 2, 3, 4, 5, 6, 7, 8]
    assert atoms.residue_numbers.tolist() == [9999, 9999, 10000, 10000, 10001, 10001, 10002, 1, 1, 1, 2, 2]
    assert atoms.atomic_numbers[6:].tolist() == [11, 17, 17, 6, 20, 20]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"structure": "start.pdb"}, r"'structure'.*\.xml"),
        ({"parameter_files": "a.prm"}, r"'parameter_files'.*\.psf"),
        ({"input": {"constraints": "none"}}, r"'input\.constraints'.*\.prmtop"),
        ({"parameters": {}}, r"'parameters'.*\.gsd"),
        ({"nonbonded": {"exclusions": []}}, r"'nonbonded\.exclusions'.*\.gsd"),
    ],
)
def test_a_key_for_another_format_is_refused(keys, cause):
    with pytest.raises(InputError, match=rf"topol\.tpr: takes no {cause}"):
        job_of(demo(**keys))
