"""Parameter files that read others, as `toppar.str` does, and globs in `parameter_files`."""

import pytest
from numpy.testing import assert_array_equal

from mdflow import InputError
from tests.helpers.runs import fill_namd_folder
from tests.helpers.support import job_of
from tests.io.topology.test_charmm_conflicts import energies, field_of, with_file

SCRIPT = """* Reads the force field
*
open read card unit 20 name toppar/toy.prm
read para card unit 20 flex
stream toppar/solvent.str
"""


@pytest.fixture
def folder(tmp_path):
    fill_namd_folder(tmp_path, log=False)
    return tmp_path


def schema_of(folder, *names):
    """Return the schema of a job in the folder, from a workflow file with these `parameter_files`."""
    (path := folder / "workflow.toml").write_text(
        f"topology = 'step3_input.psf'\ntrajectory = 'step5_production.dcd'\nparameter_files = {list(names)}\n"
        "[nonbonded]\nmethod = 'none'\n[energy]"
    )
    return job_of(path).schema


@pytest.mark.parametrize(
    "text",
    [
        "toppar/toy.prm\ntoppar/solvent.str",
        "\ufeff! A list\r\n\r\n./toppar/toy.prm \t! the solute\r\n# unused.prm\r\n  toppar/solvent.str\r\n",
        SCRIPT,
        SCRIPT.upper(),
        'set dir = toppar\nread param card flex -\n name "@dir/toy.prm"\nSTRE @{dir}/solvent.str\nreturn',
        "open unit 9 read form name toppar/toy.prm\nstream unit 9\nopen write unit 9 name out.psf\nstream inner.str",
    ],
)
def test_both_forms_give_the_energies_of_the_files_themselves(text, folder):
    (folder / "inner.str").write_text("stream toppar/solvent.str")
    (folder / "toppar.str").write_bytes(text.encode())
    assert_array_equal(energies(folder, [folder / "toppar.str"]), energies(folder))


def test_a_script_s_own_parameters_keep_their_place_among_the_files(folder):
    block = "read para card flex append\nBONDS\nCQ XQ 100.0 1.75\nEND\n"
    changed = energies(folder, with_file(folder, block))
    assert (changed != energies(folder)).any()
    assert_array_equal(energies(folder, with_file(folder, SCRIPT + block, [])), changed)
    assert_array_equal(energies(folder, with_file(folder, block + SCRIPT, [])), energies(folder))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("toppar/toy.prm\ntoppar/absent.str", r"more\.str: line 2: reads .*absent\.str, which does not exist"),
        ("stream more.str", "reads itself"),
        ("stream @dir/solvent.str", "line 1: reads a file that no plain SET or OPEN names"),
        ("set dir toppar\nif @a eq 1 set dir old\nstream @dir/solvent.str", "line 3: reads a file that no plain"),
        ("read para card unit 20", "line 1: reads a file that no plain SET or OPEN names"),
        ("stream step3_input.psf", "is a PSF file, not a CHARMM parameter file"),
        ("Some notes on bonds", "is not a CHARMM parameter, stream or topology file"),
    ],
)
def test_a_file_that_cannot_be_followed_is_refused(text, cause, folder):
    with pytest.raises(InputError, match=cause):
        field_of(folder, with_file(folder, text, []))


@pytest.mark.parametrize("text", ["* A ligand\n*\n\nBONDS\n\nANGLES\n\nDIHEDRALS\n\nIMPROPERS\n\nEND\n", "! Nothing\n"])
def test_a_file_with_empty_sections_adds_nothing(text, folder):
    assert_array_equal(energies(folder, with_file(folder, text)), energies(folder))


def test_a_file_that_is_read_belongs_to_the_job(folder):
    before = schema_of(folder, "toppar.str")
    assert [entry["file"] for entry in before.inputs[2:]] == ["toppar.str", "toppar/toy.prm", "toppar/solvent.str"]
    with (folder / "toppar" / "solvent.str").open("a") as file:
        file.write("! A change\n")
    assert schema_of(folder, "toppar.str").identity != before.identity


def test_a_glob_stands_for_its_files_in_order_of_name(folder):
    assert schema_of(folder, "toppar/*").settings["parameter_files"] == ["toppar/solvent.str", "toppar/toy.prm"]
    assert (
        schema_of(folder, "**/*.prm", "toppar/s*.str").identity
        == schema_of(folder, "toppar/toy.prm", "toppar/solvent.str").identity
    )
    (folder / "toppar.str").rename(folder / "toppar[1].str")
    assert schema_of(folder, "toppar[1].str").settings["parameter_files"] == ["toppar[1].str"]
    with pytest.raises(InputError, match=r"'toppar/\*\.par' in 'parameter_files' matches no file"):
        schema_of(folder, "toppar/*.par")
