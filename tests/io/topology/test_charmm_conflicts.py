"""Where CHARMM's files leave a parameter open, mdflow takes the engines' choice or refuses."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from mdflow import InputError
from mdflow.io.topology import read_topology
from mdflow.io.topology.options import TopologyOptions
from tests.helpers import toy_charmm as toy
from tests.helpers.peers import NO_BOX, term
from tests.helpers.support import demo, job_of, write_trr
from tests.io.topology.test_charmm import edited, in_vacuum

NUMBERS = {"CQ": 1, "CR": 2, "NQ": 3, "OQ": 4, "HQ": 5, "XQ": 6, "LPQ": 7, "HW": 11, "OW": 12, "SQ": 13, "AQ": 14}


def with_file(tmp_path, text, files=toy.FILES, name="more.str"):
    (tmp_path / name).write_text(text)
    return [*files, tmp_path / name]


def energies(tmp_path, files=toy.FILES, **options):
    return in_vacuum(tmp_path, files=files, **options)["energy"]


def field_of(tmp_path, files, psf=None):
    return read_topology(toy.write_psf(tmp_path, psf), TopologyOptions(True, parameter_files=files)).force_field


def test_files_that_disagree_on_e14fac_need_the_key(tmp_path):
    files, plain = edited(tmp_path, "e14fac 0.9", "e14fac 0.5"), in_vacuum(tmp_path)
    cause = r"E14FAC 0\.5 on line \d+ of .*edited\.prm and E14FAC 0\.9 on line \d+ of .*solvent\.str.*coulomb14_scale"
    with pytest.raises(InputError, match=cause):
        in_vacuum(tmp_path, files=files)
    for scale in (0, 0.5):
        values = in_vacuum(tmp_path, files=files, nonbonded={"method": "none", "coulomb14_scale": scale})
        assert_allclose(term(values, "coulomb14"), term(plain, "coulomb14") * scale / 0.9, rtol=1e-9)
        assert_array_equal(term(values, "coulomb_sr", "lj14"), term(plain, "coulomb_sr", "lj14"))


def test_a_file_that_states_no_e14fac_does_not_conflict(tmp_path):
    assert_array_equal(energies(tmp_path, edited(tmp_path, " e14fac 0.9", "", 1)), energies(tmp_path))


def test_the_key_is_recorded_only_when_given_and_is_only_for_a_psf(tmp_path):
    workflow = {"topology": toy.write_psf(tmp_path), "parameter_files": toy.FILES, "energy": {}}
    workflow["trajectory"] = write_trr(tmp_path / "traj.trr", toy.positions(), NO_BOX)
    plain, scaled = (
        job_of(workflow | {"nonbonded": {"method": "none"} | keys}).schema for keys in ({}, {"coulomb14_scale": 0.5})
    )
    assert "coulomb14_scale" not in plain.settings["nonbonded"]
    assert scaled.settings["nonbonded"] == plain.settings["nonbonded"] | {"coulomb14_scale": 0.5}
    assert scaled.warnings == plain.warnings
    with pytest.raises(InputError, match=r"takes no 'nonbonded\.coulomb14_scale'.*\.psf"):
        job_of(demo(nonbonded={"coulomb14_scale": 0.5}))


@pytest.mark.parametrize(
    ("old", "new", "cause", "usual"),
    [
        ("cdiel", "rdiel", r"RDIE on line \d+ of .*edited\.prm, a distance-dependent", "CDIE"),
        ("eps 1.0", "eps 4.0", r"EPS 4 on line \d+ of .*edited\.prm", "EPS 1"),
        ("eps 1.0", "eps 0.0", "EPS 0 .* must be positive", "EPS 1"),
        ("nbxmod 5", "nbxmod 3", r"NBXMOD 3 on line \d+ of .*edited\.prm", "NBXMOD 5"),
        ("cdiel", "cdiel geom", r"GEOM on .*edited\.prm and ARIT on .*more\.str", "ARIT"),
    ],
)
def test_other_options_are_refused_until_the_run_states_its_own(old, new, cause, usual, tmp_path):
    later = "NONBONDED nbxmod 5 cdiel eps 1.0 arithmetic\nZQ 0.0 -0.1 1.0\n"
    files = with_file(tmp_path, later, edited(tmp_path, old, new))
    with pytest.raises(InputError, match=f"{cause}.*'NONBONDED {usual}'"):
        field_of(tmp_path, files)
    files = with_file(tmp_path, f"NONBONDED {usual}\n", files, "run.prm")
    assert_array_equal(energies(tmp_path, files), energies(tmp_path))


def test_the_runs_own_eps_divides_all_coulomb_terms(tmp_path):
    plain, values = in_vacuum(tmp_path), in_vacuum(tmp_path, files=with_file(tmp_path, "NONBONDED EPS 4"))
    for name, factor in {"coulomb_sr": 0.25, "coulomb14": 0.25, "lj_sr": 1, "lj14": 1}.items():
        assert_allclose(term(values, name), factor * term(plain, name), rtol=0, atol=1e-6)


def test_a_negative_nbxmod_is_refused_only_with_named_exclusions(tmp_path):
    files = edited(tmp_path, "nbxmod 5", "nbxmod -5")
    assert_array_equal(energies(tmp_path, files), energies(tmp_path))
    head, tail = toy.psf_text().split(f"{0:10} !NNB\n")
    with pytest.raises(InputError, match="NBXMOD -5"):
        field_of(tmp_path, files, f"{head}{1:10} !NNB\n 30\n{' 0' * 28} 1 1\n{tail[tail.index(chr(10) * 2, 1) :]}")


def test_adjoining_dihedral_lines_that_differ_are_refused_until_restated(tmp_path):
    line = "OQ CQ NQ HQ  2.6 2 180.0"
    files = edited(tmp_path, line, f"HQ NQ CQ OQ 1.0 2 180.0\n! a comment\n{line}")
    with pytest.raises(InputError, match=r"dihedral HQ NQ CQ OQ, and lines 43 and 45 of .*edited\.prm.*multiplicity 2"):
        field_of(tmp_path, files)
    assert_array_equal(energies(tmp_path, with_file(tmp_path, f"DIHEDRALS\n{line}", files)), energies(tmp_path))


@pytest.mark.parametrize(
    "lines",
    [
        "OQ CQ NQ HQ 2.6 2 180.0\nOQ CQ NQ HQ 2.60 2 180",
        "X CR CQ X 0.2 1 20.0",
        "SQ CQ NQ SQ 1.0 2 0.0\nSQ CQ NQ SQ 2.0 2 0.0",
        "X CR CQ X 0.2 1 20.0\nX CR CQ X 0.4 2 -35.0\nX CR CQ X 0.0 0 0.0",
    ],
)
def test_repeated_and_unused_dihedral_lines_change_nothing(lines, tmp_path):
    assert_array_equal(energies(tmp_path, with_file(tmp_path, f"DIHEDRALS\n{lines}")), energies(tmp_path))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("OQ CQ NQ HQ  2.6 2 180.0", "OQ CQ NQ HQ 1.1 2 170.0"),
        ("OQ CQ NQ HQ  2.6 2 180.0", "OQ CQ NQ HQ 0.0 2 180.0\nOQ CQ NQ HQ 1.1 3 0.0"),
        ("X  CR CQ X   0.4 2 -35.0", "X CR CQ X 0.9 2 0.0"),
        ("X  CR CQ X   0.2 1  20.0\nX  CR CQ X   0.4 2 -35.0", "X CR CQ X 0.7 1 0.0\nX CR CQ X 0.9 2 0.0"),
    ],
)
def test_a_later_file_overrides_a_dihedral(old, new, tmp_path):
    overridden = energies(tmp_path, with_file(tmp_path, f"DIHEDRALS\n{new}"))
    assert_array_equal(overridden, energies(tmp_path, edited(tmp_path, old, new)))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            "DIHE\nOQ CQ NQ HQ 1.0 3 0.0",
            r"line 2 of .*more\.str defines it again without the multiplicity 2 of line 43",
        ),
        ("DIHE\nX CR CQ X 0.7 1 0.0", "dihedral X CQ CR X.*without the multiplicity 2"),
        ("DIHE\nOQ CQ NQ HQ 2.6 2 180.0\nOQ CQ NQ HQ -1.0 0 0.0", "line 3 .* multiplicity 0 after others"),
        ("DIHE\nX CR CR CQ 1.0 3 0.0", "dihedral .*which the wildcards on .* both match"),
        ("NBFIX\nSQ X -0.1 3.0", "NBFIX SQ X on line 2"),
        ("NBFIX\nSQ O* -0.1 3.0", r"NBFIX O\* SQ on line 2"),
        ("NONBONDED\nOQ 0.84 6.0 1.6", "type OQ.*Slater-Kirkwood"),
    ],
)
def test_lines_that_the_engines_read_differently_are_refused(text, cause, tmp_path):
    with pytest.raises(InputError, match=rf"toy\.psf: .*{cause}"):
        field_of(tmp_path, with_file(tmp_path, text))


@pytest.mark.parametrize("backwards", [False, True])
@pytest.mark.parametrize("best", range(5))
def test_improper_wildcards_follow_the_order_in_charmms_manual(best, backwards, tmp_path):
    order = ["CQ CR NQ OQ", "CQ X X OQ", "X CR NQ OQ", "X CR NQ X", "X X NQ OQ"]
    lines = [f"{' '.join(types.split()[:: -1 if backwards else 1])} {10 + k} 0 0.0" for k, types in enumerate(order)]
    files = edited(tmp_path, "OQ X  X  CQ 110.0 0   0.0", "\n".join(lines[best:][:: -1 if backwards else 1]))
    (group,) = (g for g in field_of(tmp_path, files).bonded if (g.form, g.term) == ("harmonic_improper", "improper"))
    assert group.parameters[0, 1] == pytest.approx(2 * 4.184 * (10 + best))


def test_improper_wildcards_of_equal_rank_are_refused(tmp_path):
    files = edited(tmp_path, "OQ X  X  CQ 110.0 0   0.0", "X CR NQ OQ 10.0 0 0.0\nCQ CR NQ X 20.0 0 0.0")
    with pytest.raises(InputError, match=r"improper CQ CR NQ OQ, which the wildcards on .* both match"):
        field_of(tmp_path, files)


SKIPPING = [
    "if @a eq 1 then\nread para card flex append\n{}\nEND\nendif",
    "if @a eq 1 goto after\nread para card flex append\n{}\nEND\nlabel after",
    "if @a eq 1 if @b ne 2 read para card flex append\n{}\nEND",
    "if @a .eq. 1 then return\nread para card flex append\n{}\nEND",
    "return\nread para card flex append\n{}\nEND",
]


@pytest.mark.parametrize("script", SKIPPING)
@pytest.mark.parametrize(
    "block", ["BONDS\nCQ XQ 100.0 1.75", "NBFIX\nSQ OW -0.1 3.0", "DIHE\nCQ CR CR CR 1.0 3 0.0", "NONBONDED GEOM"]
)
def test_a_block_that_may_be_skipped_must_not_change_a_parameter_in_use(script, block, tmp_path):
    with pytest.raises(InputError, match=r"more\.str.* the command on line 1 "):
        field_of(tmp_path, with_file(tmp_path, script.format(block)))


@pytest.mark.parametrize("script", SKIPPING)
def test_a_block_that_may_be_skipped_may_repeat_or_supply_parameters(script, tmp_path):
    block = "BONDS\nCQ XQ 230.0 1.75\nCR CR 210.0 1.53\nSQ SQ 1.0 1.0\nNBFIX\nSQ ZQ -0.1 3.0\nSQ Z* -0.1 3.0"
    files = with_file(tmp_path, script.format(block), edited(tmp_path, "CQ XQ 230.0 1.75", ""))
    assert_array_equal(energies(tmp_path, files), energies(tmp_path))


@pytest.mark.parametrize(
    "script",
    [*SKIPPING[:3], 'if "@N" ne "?NATC" if @n ne 0 set app append', "label top\nincr i\nif @i lt 3 goto top"],
)
def test_a_block_after_the_conditions_counts(script, tmp_path):
    text = script.format("BONDS\nCQ XQ 1.0 1.0") + "\nread para card flex append\nBONDS\nCQ XQ 100.0 1.75\nEND\nreturn"
    found = energies(tmp_path, with_file(tmp_path, text))
    assert_array_equal(found, energies(tmp_path, edited(tmp_path, "230.0 1.75", "100.0 1.75")))


def test_a_section_after_end_counts_as_in_namd(tmp_path):
    files = edited(tmp_path, "read para card flex append\n* a second block\n*\n", "nbonds cutnb 14.0 eps 2\n", 1)
    assert_array_equal(energies(tmp_path, files), energies(tmp_path))


def test_a_conditional_stream_may_not_change_a_parameter(tmp_path):
    (tmp_path / "other.str").write_text("BONDS\nCQ XQ 100.0 1.75")
    with pytest.raises(InputError, match=r"other\.str changes unless the command on line 3 of more\.str skips it"):
        field_of(tmp_path, with_file(tmp_path, "read para card\nEND\nif @a eq 1 stream other.str"))
    files = with_file(tmp_path, "if @a eq 1 stream other.str\nstream other.str")
    assert_array_equal(energies(tmp_path, files), energies(tmp_path, edited(tmp_path, "230.0 1.75", "100.0 1.75")))


def numbered_psf(hydrogen=1.008, taken_above=None):
    """Return a PSF with numbered types, whose hydrogens have the mass `hydrogen`.

    Any mass above `taken_above` is taken from their heavy atoms, as in hydrogen mass repartitioning.
    """
    masses = np.array([toy.MASSES[kind[0]] for *_, kind, _ in toy.ATOMS])
    for heavy, light in toy.BONDS:
        if toy.ATOMS[light][-2][0] == "H":
            masses[light] = hydrogen
            masses[heavy] -= hydrogen - (taken_above or hydrogen)
    lines = toy.psf_text({name: str(number) for name, number in NUMBERS.items()}).split("\n")
    for row, mass in enumerate(masses, 6):
        lines[row] = f"{lines[row][:-26]}{mass:14.4f}{0:12}"
    return "\n".join(lines)


@pytest.mark.parametrize("masses", [(), (2.014,), (3.024, 1.008), (4.0, 1.008), (4.028, 2.014)])
def test_numbered_types_allow_for_deuterium_and_repartitioning(masses, tmp_path):
    assert_allclose(energies(tmp_path, psf=numbered_psf(*masses)), energies(tmp_path), rtol=1e-12)


@pytest.mark.parametrize("masses", [(), (3.024, 1.008)])
@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("1 CQ  12.011", "1 NQ 14.007", r"atom 0 has type 1 and mass 12\.011, but line 5 of .*edited\.prm .* NQ"),
        ("3 NQ  14.007", "3 CQ 12.011", "atom 1 has type 3"),
        ("5 HQ   1.008", "5 CR 12.011", "has type [25]"),
        ("7 LPQ  0.0", "7 HQ 1.008", "atom 15 has type 7 and mass 0"),
        ("6 XQ  35.45", "6 HQ 1.008", "atom 14 has type 6"),
        ("MASS  2 CR", "MASS -1 CR", r"numbered type 2, which no MASS line names \(line 6 .* MASS -1"),
        ("MASS  5 HQ", "MASS 11 HQ", r"type 11, which is HQ on .*edited\.prm and HW on .*solvent\.str"),
    ],
)
def test_another_numbering_is_refused(old, new, cause, masses, tmp_path):
    files = edited(tmp_path, old, new)
    with pytest.raises(InputError, match=f"{cause}.*XPLOR"):
        field_of(tmp_path, files, numbered_psf(*masses))
    assert field_of(tmp_path, files)  # Named types need no MASS lines.


def test_a_type_whose_name_is_a_number_is_not_looked_up(tmp_path):
    found = energies(tmp_path, edited(tmp_path, "XQ", "3"), psf=toy.psf_text({"XQ": "3"}))
    assert_allclose(found, energies(tmp_path), rtol=1e-12)
