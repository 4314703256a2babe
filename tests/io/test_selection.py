"""Selections, against MDAnalysis's own reading of the same TPR, and index files."""

import subprocess
import sys
import tracemalloc
import warnings
from functools import cache
from pathlib import Path

import MDAnalysis
import numpy as np
import pytest
from MDAnalysis.topology.TPRParser import TPRParser

from mdflow.io.selection import Selector
from mdflow.io.topology import read_topology
from mdflow.model.errors import InputError

pytestmark = pytest.mark.filterwarnings("error")

ROOT = Path(__file__).parents[2]
PLAIN = ROOT / "tests" / "data" / "tpr" / "plain-2022.tpr"
DEMO = ROOT / "workflows" / "demo" / "topol.tpr"
TOPOLOGIES = (PLAIN, PLAIN.with_name("plain-2022-double.tpr"), DEMO)
SELECTIONS = (
    "all",
    "protein",
    "backbone or name C1",
    "not nucleic",
    "resname SOL and not name H*",
    "name C? [OH]W*",
    "resnum 2:4 6",
    "index 3 to 9",
    "bynum 1 4-6",
    "id 2:5",
    "type O*",
    "element O",
    "segid seg_1_*",
    "chainid Chain A Protein*",
    "moltype Water SOL",
    "molnum 1 3",
    "mass 12 to 14.5",
    "mass 16 1.008",
    "charge -1 to -0.3",
    "prop charge > 0.4",
    "prop abs charge <= 0.3",
    "prop mass > 1.008",
    "byres name C2 CA",
    "same residue as index 4",
    "same segment as index 13",
    "same type as index 5",
    "same moltype as index 0",
    "same fragment as index 1 30",
    "bonded index 5",
    "bonded bonded index 0",
    "name OW and not (bonded name HW1 and index 0:14)",
)
CLEAN = "[ first ]\n1 2 3\n4\n[ second one ]\n55 7\n"


@cache
def load(path):
    return read_topology(path)


@cache
def selector(path):
    return Selector(load(path), path, None)


@cache
def reference(path):
    return MDAnalysis.Universe(TPRParser(str(path)).parse(), to_guess=())


@pytest.fixture
def indexed(tmp_path):
    def make(content):
        path = tmp_path / "groups.ndx"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return Selector(load(PLAIN), PLAIN, path)

    return make


def assert_refused(action, argument, *words):
    with pytest.raises(InputError) as caught:
        action(argument)
    (message,) = str(caught.value).splitlines()
    assert all(word in message for word in words), message


@pytest.mark.parametrize("path", TOPOLOGIES, ids=lambda path: path.stem)
@pytest.mark.parametrize("text", SELECTIONS)
def test_same_atoms_as_mdanalysis(path, text):
    found = selector(path)(text)
    with warnings.catch_warnings(action="ignore"):
        assert found.tolist() == reference(path).select_atoms(text).indices.tolist()
    assert found.dtype == np.int32


def test_resid_is_the_files_own_number():
    assert selector(PLAIN)("resid 9").tolist() == [3, 4, 5, 9, 10, 11, 21, 22, 23]
    assert selector(PLAIN)("resid 14:999999999999").tolist() == list(range(41, 55))


def test_resid_heeds_insertion_codes(tmp_path):
    path, number = tmp_path / "codes.tpr", (9).to_bytes(4)
    path.write_bytes(PLAIN.read_bytes().replace(number + b" ", (7).to_bytes(4) + b"A"))
    assert selector(path)("molnum 0 and resid 7").tolist() == [0, 1, 2]
    assert selector(path)("molnum 0 and resid 7A").tolist() == [3, 4, 5]


@pytest.mark.parametrize(
    "part",
    [
        "around 3 name OW",
        "sphzone 3 protein",
        "sphlayer 1 3 protein",
        "isolayer 1 3 protein",
        "cyzone 3 1 -1 protein",
        "cylayer 1 3 1 -1 protein",
        "point 0 0 0 3",
        "prop x<3",
        "prop abs y > 3",
        "prop 3 > z",
        "same x as index 0",
    ],
)
@pytest.mark.parametrize("form", ["{}", "all or name NONE and not ({})", "bonded same fragment as ({}) or all"])
def test_coordinates_are_refused_anywhere_without_a_frame(form, part):
    text = form.format(part)
    assert_refused(selector(PLAIN), text, repr(text), PLAIN.name, "depends on coordinates")


def test_an_axis_may_be_a_name():
    assert selector(PLAIN)("name x A").tolist() == [27, 41]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        (" \n", "is empty"),
        ("name\nNONE", "matches no atom"),
        ("bonded name V", "matches no atom"),
        ("protein and", "ends too early"),
        ("(protein", "ends too early"),
        ("prop mass >", "ends too early"),
        ("protein)", "')'"),
        ("resid a", "value: a"),
        ("Membrane", "no `index` file, and the default groups are System, "),
        ("tempfactor 1", "tempfactor"),
        ("prop name > 1", "cannot be evaluated"),
        pytest.param("not " * 2000 + "all", "recursion", id="deep"),
    ],
)
def test_refusals(text, cause):
    assert_refused(selector(PLAIN), text, repr(text), PLAIN.name, cause)


@pytest.mark.parametrize("text", ["Nucleic_acid", "nucleic"])
def test_the_nearest_group_is_named(indexed, text):
    assert_refused(indexed(CLEAN + "[ Nucleic ]\n1"), text, "groups.ndx is 'Nucleic'")


def test_a_group_comes_before_a_selection(indexed):
    select = indexed("[ protein ]\n30 20 30\n")
    assert (select("protein").tolist(), select("protein").dtype) == ([19, 29], np.int32)
    assert select("index 3").tolist() == [3]


def test_groups_do_not_import_mdanalysis(tmp_path):
    (tmp_path / "a.ndx").write_text(CLEAN)
    script = f"""
import sys, pathlib, mdflow.io.selection as s, mdflow.io.topology as t
path = pathlib.Path({str(PLAIN)!r})
s.Selector(t.read_topology(path), path, pathlib.Path(sys.argv[1]))("first")
s.Selector(t.read_topology(path), path, None)("non-Water")
assert "MDAnalysis" not in sys.modules"""
    subprocess.run([sys.executable, "-c", script, tmp_path / "a.ndx"], cwd=ROOT, check=True)


UNTIDY = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "mark": "\ufeff" + CLEAN,
    "tabs": CLEAN.replace("[ ", "\t[").replace("2 ", "2\t"),
    "blank": "\n" + CLEAN.replace("\n", "  \n\n"),
    "comments": "; [ first ] 9\n" + CLEAN.replace("\n", " ; see [9]\n"),
    "unended": CLEAN.rstrip(),
    "repeated": CLEAN + "[ first ]\n4 3 2 1\n",
    "unused": f"[ a ]\n[ b ]\n0 -1 {'9' * 400}\n[ b ]\n1\n{CLEAN}[ c ]",
    "latin": b"[ caf\xe9 ]\n1\n" + CLEAN.encode(),
    "long": CLEAN.replace("55", "55 " * 50_000).replace("4\n", f"4 ; {'9 ' * 50_000}\n"),
}


@pytest.mark.parametrize("kind", UNTIDY)
def test_untidy_files_read_as_the_clean_one(indexed, kind):
    select = indexed(UNTIDY[kind])
    assert (select("first").tolist(), select("second one").tolist()) == ([0, 1, 2, 3], [6, 54])


@pytest.mark.parametrize("name", ["Données  été", "a;b", "r_[1-3]", "[a]; b", "a]b", "a[b", "C-alpha_&_!H", "12"])
@pytest.mark.parametrize("form", ["[ {} ]", "[{}]; note"])
def test_a_name_is_all_between_the_brackets(indexed, form, name):
    assert indexed(form.format(name) + "\n5\n")(name).tolist() == [4]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("; none", "is empty"),
        ("1 0", "atom 0,"),
        ("-3 1", "atom -3,"),
        ("1 56", "atom 56, but the topology has atoms 1 to 55"),
        (str(2**64 + 1), "atom 1.8"),
        ("1\n[ g ]\n2", "again on line 3"),
    ],
)
def test_a_bad_group_is_refused_when_used(indexed, rows, cause):
    assert_refused(indexed(f"[ g ]\n{rows}\n"), "g", "'g' on line 1", "groups.ndx", cause)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("; a comment", "no line holds"),
        ("\n1 2\n[ a ]", "line 2: numbers come before"),
        ("[ a\n1", "line 1: expected"),
        ("[ a ] 1", "line 1: expected"),
        ("[ a ]\n1\n2-5", "line 3: expected [ name ] or atom numbers, found '2-5'"),
        ("[ a ]\n1.5", "line 2: expected"),
        (CLEAN.encode("utf-16"), "line 1: this is not UTF-8"),
    ],
)
def test_other_files_are_refused_at_once(indexed, content, cause):
    assert_refused(indexed, content, "groups.ndx: not a GROMACS index file", cause)


def test_a_missing_file_is_refused(tmp_path):
    assert_refused(lambda path: Selector(load(PLAIN), PLAIN, path), tmp_path / "none.ndx", "none.ndx: cannot be read")


@pytest.mark.parametrize("start", [b"", b"["])
def test_a_large_file_of_another_kind_is_not_loaded(tmp_path, start):
    path, system = tmp_path / "large.ndx", load(PLAIN)
    with path.open("wb") as file:
        file.write(start)
        file.truncate(1 << 28)
    tracemalloc.start()
    try:
        assert_refused(lambda index: Selector(system, PLAIN, index), path, "large.ndx", "line 1")
        assert tracemalloc.get_traced_memory()[1] < 1 << 20
    finally:
        tracemalloc.stop()
