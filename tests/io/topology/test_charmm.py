"""PSF files with their parameters, against OpenMM where it reads them as CHARMM does, and otherwise by hand."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from mdflow import InputError
from mdflow.io.topology import read_topology
from mdflow.io.topology.options import TopologyOptions
from tests.helpers import toy_charmm as toy
from tests.helpers.peers import NO_BOX, assert_agrees, evaluated, in_openmm, term
from tests.helpers.support import SKEWED, job_of, write_trr

GROUPS = {"bond": {0}, "angle": {1, 3}, "dihedral": {2}, "improper": {4}, "cmap": {5}}
PME = {"method": "pme", "cutoff": 1.0, "lj_modifier": "potential-switch", "lj_switch": 0.7}


def in_vacuum(tmp_path, psf=None, files=toy.FILES, **options):
    keys = {"parameter_files": files, "nonbonded": {"method": "none"}}
    return evaluated(toy.write_psf(tmp_path, psf), toy.positions(), NO_BOX, **keys | options)


def edited(tmp_path, old, new, which=0):
    files, text = list(toy.FILES), toy.FILES[which].read_text()
    assert old in text
    files[which] = tmp_path / f"edited{files[which].suffix}"
    files[which].write_bytes(text.replace(old, new).encode("latin-1"))
    return files


def test_every_term_in_a_vacuum(device, precision, tmp_path):
    values, system = in_vacuum(tmp_path, device=device, precision=precision), toy.openmm_system(tmp_path / "toy.psf")
    atol = 1e-4 if precision == "double" else 2e-3
    assert_agrees(values, system, toy.positions(), NO_BOX, atol)
    for name, groups in GROUPS.items():
        assert_allclose(
            term(values, name), in_openmm(system, toy.positions(), NO_BOX, groups)[0], rtol=0, atol=10 * atol
        )


def test_with_pme_and_a_switch(device, tmp_path):
    from openmm import app

    psf, keys = toy.write_psf(tmp_path), PME | {"ewald_alpha": 3.0, "pme_grid": [24, 25, 20]}
    # OpenMM leaves a lone pair's 1-4 pairs in the mesh, as mdflow does.
    system = toy.openmm_system(psf, box=SKEWED, nonbondedMethod=app.PME, nonbondedCutoff=1.0, switchDistance=0.7)
    system.getForce(6).setPMEParameters(3.0, 24, 25, 20)
    values = evaluated(psf, toy.positions(), SKEWED, device, parameter_files=toy.FILES, nonbonded=keys)
    assert_agrees(values, system, toy.positions(), SKEWED)


def test_files_in_any_order_and_as_people_save_them(tmp_path):
    expected, text = in_vacuum(tmp_path)["energy"], toy.psf_text()
    numbered = toy.psf_text({"CQ": "1", "CR": "2", "HW": "11"})
    variants = [
        {"files": toy.FILES[::-1]},
        {"files": edited(tmp_path, "\n", "\r\n", 1)},
        {"files": edited(tmp_path, "a comment", "1.3 \xc5, from M\xfcller -")},
        {"psf": "\ufeff" + text.replace("\n", "\r\n")},
        {"psf": text.replace(" PEP  ", "      ").replace("* toy", "* toy ! no section\n\n REMARKS 3 words")},
        {"psf": text.replace(" CQ ", " cq ").replace(" CB  ", " DB  ")},
        {"psf": numbered},
    ]
    for variant in variants:
        assert_allclose(in_vacuum(tmp_path, **variant)["energy"], expected, rtol=1e-12)
    lower = tmp_path / "PAR.TXT"
    lower.write_text(toy.FILES[0].read_text().lower().replace("mass", "! mass"))
    assert_array_equal(in_vacuum(tmp_path, files=[lower, toy.FILES[1]])["energy"], expected)


def test_multiplicity_decides_the_form_in_both_sections(tmp_path):
    from MDAnalysis.lib.distances import calc_dihedrals

    phi, plain = calc_dihedrals(*toy.positions()[:, [4, 3, 11, 6]].transpose(1, 0, 2)), in_vacuum(tmp_path)
    harmonic = 4.184 * 19 * np.angle(np.exp(1j * (phi - np.radians(175)))) ** 2
    values = in_vacuum(tmp_path, files=edited(tmp_path, "19.0 0 175.0", "19.0 2 175.0"))
    change = 4.184 * 19 * (1 + np.cos(2 * phi - np.radians(175))) - harmonic
    assert_allclose(term(values, "improper") - term(plain, "improper"), change, atol=1e-3)

    phi = calc_dihedrals(*toy.positions()[:, [5, 3, 4, 6]].transpose(1, 0, 2))
    values = in_vacuum(tmp_path, files=edited(tmp_path, "2.6 2 180.0", "2.6 0 0.0"))
    change = 4.184 * 2.6 * (phi**2 - 1 + np.cos(2 * phi))
    assert_allclose(term(values, "dihedral") - term(plain, "dihedral"), change, atol=1e-3)


def test_geometric_radii_and_named_exclusions(tmp_path):
    def field(psf=None, files=toy.FILES):
        return read_topology(toy.write_psf(tmp_path, psf), TopologyOptions(True, parameter_files=files)).force_field

    geometric = field(files=edited(tmp_path, "cdiel", "cdiel geom"))
    c6, c12 = geometric.lj_table[geometric.lj_types[0], geometric.lj_types[6]]
    assert (2 * c12 / c6) ** (1 / 6) == pytest.approx(0.2 * np.sqrt(2.0 * 0.9))

    head, tail = toy.psf_text().split(f"{0:10} !NNB\n")
    named = field(f"{head}{1:10} !NNB\n 30\n{' 0' * 28} 1 1\n{tail[tail.index(chr(10) * 2, 1) :]}").exclusions
    assert named.indices[named.offsets[28] :].tolist() == [29, 28]


def test_constraints_and_whole_molecules(tmp_path):
    system = read_topology(
        toy.write_psf(tmp_path), TopologyOptions(True, parameter_files=toy.FILES, constraints="h-bonds")
    )
    assert system.constraints.pairs.tolist() == [[4, 6], [2, 17]]
    assert system.constraints.waters.tolist() == [[18, 19, 20], [21, 22, 23], [24, 25, 26]]
    # The third water has no bond between its hydrogens.
    assert_allclose(system.constraints.water_lengths, [[0.09572, 0.15139]] * 3, atol=1e-6)
    assert np.bincount(read_topology(tmp_path / "toy.psf").atoms.molecules).tolist() == [18, 3, 3, 4, 1, 1]


def test_a_bare_psf_keeps_its_insertion_codes(tmp_path):
    workflow = {"topology": toy.write_psf(tmp_path), "positions": {}}
    workflow["trajectory"] = write_trr(tmp_path / "traj.trr", toy.positions(), SKEWED)
    selections = {"resid 7": range(10), "resid 7A": range(10, 18), "segid IONS and prop charge > 0": [28]}
    for selection, atoms in selections.items():
        assert job_of(workflow | {"store": {"atoms": selection}}).schema.stored_atoms.tolist() == list(atoms)
    with pytest.raises(InputError, match=r"toy\.psf: holds no parameters.*parameter_files"):
        job_of(workflow | {"energy": {}})


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (
            "CQ XQ 230.0 1.75",
            "",
            r"toy\.psf: needs parameters that are not in edited\.prm, solvent\.str.*: bond CQ XQ$",
        ),
        ("XQ CQ OQ 61.0 120.0", "", "angle OQ CQ XQ$"),
        ("X  CR CR X ", "!", "dihedral CQ CR CR CR; "),
        ("OQ X  X  CQ", "!", "improper CQ CR NQ OQ$"),
        ("CR CQ NQ 4", "CR CQ OQ 4", "cmap CQ NQ CR CQ NQ CR CQ NQ$"),
        ("XQ  0.0 -0.25 1.95", "", "nonbonded XQ$"),
        ("230.0 1.75", "230,0 1.75", r"edited\.prm: line 21 is not an entry of BOND: 'CQ XQ 230,0 1.75'"),
        (" 1.2  0.0 -0.8  0.4", "", r"edited\.prm: line \d+ is not an entry of CMAP"),
        ("nbxmod 5", "nbxmod 3", "NBXMOD 3"),
        ("END", "END\nstream more.str", r"line \d+: reads .*more\.str, which does not exist"),
        ("A", "\0", "is not a CHARMM parameter file"),
    ],
)
def test_faults_in_the_parameters(old, new, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        in_vacuum(tmp_path, files=edited(tmp_path, old, new))


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda text: text.replace("XPLOR", "DRUDE"), "Drude"),
        (lambda text: text[: text.index("!NCRTERM") - 11], "no section !NCRTERM"),
        (lambda text: text[:-15], "!NCRTERM is not a list of 8"),
        (lambda text: text[:1000], "counts 30 atoms"),
        (lambda text: text.replace("-0.450000", "*********"), "not an atom's line"),
        (lambda text: text.replace("bonds\n         1", "bonds\n        99"), "an atom of !NBOND is out of range"),
        (lambda text: text.replace("!NUMLP", "!OTHER"), "atom 15 has no mass"),
        (lambda text: text.replace("0.35000", "0.00000"), "lone pair at atom 16"),
        (lambda text: text[3:], "is not a PSF file"),
    ],
)
def test_faults_in_the_psf(edit, cause, tmp_path):
    with pytest.raises(InputError, match=rf"toy\.psf: .*{cause}"):
        in_vacuum(tmp_path, psf=edit(toy.psf_text()))


def test_a_psf_needs_the_runs_switch(tmp_path):
    """CHARMM and NAMD both switch Lennard-Jones off smoothly, each in its own way, so there is no default."""
    keys = {"parameter_files": toy.FILES, "nonbonded": {"method": "pme", "cutoff": 1.0}}
    with pytest.raises(InputError, match=r"records no nonbonded lj_modifier or lj_switch.*lj_switch=0\.8$"):
        evaluated(toy.write_psf(tmp_path), toy.positions(), SKEWED, **keys)
