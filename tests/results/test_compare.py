"""Tests of `mdflow compare` on the runs that tests/data/edr/README.md describes."""

import shutil
import struct
import warnings
from functools import cache

import numpy as np
import pytest
import zarr
from click.testing import CliRunner

from mdflow import InputError
from mdflow.cli.compare import compare as command
from mdflow.results.compare.comparison import compare
from mdflow.results.compare.edr import read_edr
from tests.helpers.support import DATA
from tests.helpers.written import evaluated_store

RUNS = DATA / "edr"


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """Return a function that gives the store of a trajectory, a topology and (table, key, value) overrides, cached."""

    @cache
    def evaluated(trajectory, topology="run.tpr", *overrides):
        keys = {"topology": RUNS / topology, "trajectory": RUNS / trajectory, "energy": {}, "pressure": {}}
        for table, key, value in overrides:
            keys.setdefault(table, {})[key] = list(value) if isinstance(value, tuple) else value
        return evaluated_store(tmp_path_factory.mktemp("store"), keys)

    return evaluated


@pytest.fixture
def edited(store, tmp_path):
    """Return a function that copies a store, and applies functions to the copy's arrays and root attributes."""

    def edit(trajectory, attributes=lambda _: None, **changes):
        path = shutil.copytree(store(trajectory), tmp_path / "edited.zarr", dirs_exist_ok=True)
        group = zarr.open_group(path, mode="r+", use_consolidated=False)
        for name, change in changes.items():
            group[name][:] = np.broadcast_to(change(group[name][:]), group[name].shape)
        root_attributes = group.attrs.asdict()
        attributes(root_attributes)
        group.attrs.update(root_attributes)
        with warnings.catch_warnings(action="ignore"):
            zarr.consolidate_metadata(path)
        return path

    return edit


def verdicts(comparison):
    return {row.name: "differs" if row.fault else row.cause for row in comparison.rows}


def test_read_edr_gives_what_gmx_energy_prints():
    edr, printed = read_edr(RUNS / "run.edr"), np.loadtxt(RUNS / "run.xvg")
    np.testing.assert_allclose(np.c_[edr.times, edr.columns["Potential"], edr.columns["Pressure"]], printed, atol=1e-9)
    assert edr.steps.tolist() == list(range(0, 201, 20))
    assert (edr.double, edr.truncated, read_edr(RUNS / "rerun-double.edr").double) == (False, False, True)


def test_a_trr_agrees_in_energies_virial_and_pressure(store):
    comparison = compare(store("run.trr"), RUNS / "run.edr")
    assert comparison.agrees
    assert (comparison.alignment.method, comparison.alignment.rows.tolist()) == ("step", [0, 5, 10])
    assert {"bond", "potential", "virial + constraint_virial", "pressure"} <= set(verdicts(comparison))
    assert not {"XTC rounding", "PME tuning"} & set(verdicts(comparison).values())


def test_xtc_rounding_is_expected_against_the_run_and_not_against_a_rerun(store):
    comparison = compare(store("run.xtc"), RUNS / "run.edr")
    assert comparison.agrees
    assert (comparison.alignment.frames.tolist(), comparison.alignment.rows.tolist()) == ([0, 2, 4, 6], [0, 3, 6, 9])
    assert (verdicts(comparison)["bond"], verdicts(comparison)["pressure (estimate)"]) == (
        "XTC rounding",
        "no velocities",
    )
    assert not compare(store("run.xtc"), RUNS / "run.edr", rounding=0).agrees
    for name in "rerun.edr", "rerun-double.edr":
        comparison = compare(store("run.xtc"), RUNS / name)
        assert (comparison.agrees, len(comparison.alignment.frames)) == (True, 7)
        assert max(row.allowed for row in comparison.rows) < 1
        assert any("pressure are not compared" in note for note in comparison.notes)


def test_a_missing_xtc_is_taken_to_have_the_default_rounding(store, edited):
    missing = edited("run.xtc", lambda attributes: attributes["inputs"][1].update(digest=""))
    comparison, known = (compare(path, RUNS / "run.edr") for path in (missing, store("run.xtc")))
    np.testing.assert_allclose([row.allowed for row in comparison.rows], [row.allowed for row in known.rows])
    assert (len(comparison.notes), len(known.notes)) == (1, 0)


@pytest.mark.parametrize("trajectory", ["tuned.trr", "tuned.xtc"])
def test_a_run_with_pme_tuning_is_judged_by_the_sum_of_the_coulomb_terms(store, trajectory):
    comparison = compare(store(trajectory), RUNS / "tuned.edr")
    assert comparison.agrees
    rows = {row.name: row for row in comparison.rows}
    assert rows["coulomb_sr"].cause == rows["coulomb_recip"].cause == "PME tuning"
    assert rows["coulomb_recip"].largest > 10 * rows["coulomb_sr + coulomb_recip"].largest


@pytest.mark.parametrize(
    ("job", "edr", "term"),
    [
        (("run.xtc", "run.tpr", ("nonbonded", "lj_cutoff", 0.69)), "run.edr", "dispersion_correction"),
        (("run.xtc", "run.tpr", ("nonbonded", "lj_cutoff", 0.67)), "run.edr", "lj_sr"),
        (("tuned.xtc", "run.tpr", ("nonbonded", "cutoff", 0.65)), "tuned.edr", "lj_sr"),
        (
            ("run.xtc", "run.tpr", ("nonbonded", "cutoff", 0.75), ("nonbonded", "lj_cutoff", 0.7)),
            "run.edr",
            "coulomb_recip",
        ),
        (("run.xtc", "charged.tpr"), "run.edr", "coulomb_sr + coulomb_recip"),
        (("tuned.trr",), "run.edr", "bond"),
    ],
)
def test_another_cutoff_topology_or_run_disagrees(store, job, edr, term):
    assert verdicts(compare(store(*job), RUNS / edr))[term] == "differs"


GROUPS = (
    ("backbone", "index 0 4 14 16 18 33"),
    ("SideChain", "index 5:13 19:32"),
)


def grouped(folder, groups=GROUPS, electrostatics="real-space", **tables):
    """Return a store with the energies between groups, for the frames that groups.edr has."""
    interactions = {"electrostatics": electrostatics, "groups": dict(groups)}
    keys = {"topology": RUNS / "run.tpr", "trajectory": RUNS / "run.xtc", "interactions": interactions}
    return evaluated_store(folder, keys | tables)


def test_group_energies_agree_with_gromacs_s_with_or_without_the_other_terms(tmp_path):
    comparison = compare(grouped(tmp_path / "alone"), RUNS / "groups.edr")
    assert (comparison.agrees, len(comparison.rows)) == (True, 4 * 6)
    assert max(row.allowed for row in comparison.rows if "Backbone" in row.name) < 0.03
    comparison = compare(grouped(tmp_path / "all", energy={}), RUNS / "groups.edr")
    assert comparison.agrees
    assert {"potential", "Coul-SR:Backbone-SideChain", "LJ-14:SideChain-rest"} <= set(verdicts(comparison))


def test_a_group_with_one_atom_too_few_disagrees(tmp_path):
    found = verdicts(compare(grouped(tmp_path, [GROUPS[0], ("SideChain", "index 5:13 19:31")]), RUNS / "groups.edr"))
    assert (found["Coul-SR:Backbone-SideChain"], found["Coul-SR:Backbone-Backbone"]) == ("differs", "")


def test_only_what_means_the_same_in_both_files_is_compared(tmp_path):
    comparison = compare(grouped(tmp_path / "one", GROUPS[:1], "shifted"), RUNS / "groups.edr")
    assert list(verdicts(comparison)) == [f"{kind}:Backbone-Backbone" for kind in ("LJ-SR", "LJ-14", "Coul-14")]
    assert comparison.agrees
    assert "Coulomb energies are not compared" in comparison.notes[-1]
    with pytest.raises(InputError, match=r"holds no energies.* other names \(Backbone, SideChain, rest\)"):
        compare(grouped(tmp_path / "other", [("peptide", "protein")]), RUNS / "groups.edr")


def test_shifted_frames_disagree(edited):
    shifted = edited("run.xtc", md_step=lambda steps: steps + 20, time=lambda times: times + 0.04)
    assert not compare(shifted, RUNS / "run.edr").agrees


def test_a_bias_that_hides_in_each_frames_noise_shows_in_the_mean(edited):
    biased = edited("run.xtc", energy=lambda energy: energy + 15 * (np.arange(12) == 8))
    (row,) = (row for row in compare(biased, RUNS / "run.edr").rows if row.fault)
    assert row.name == "lj_sr"
    assert "on average" in row.fault


def test_rounding_does_not_excuse_a_small_term_that_the_store_lacks(edited):
    lacking = edited("run.xtc", energy=lambda energy: energy * (np.arange(12) != 3))
    assert verdicts(compare(lacking, RUNS / "run.edr"))["improper"] == "differs"


def test_an_ignored_pull_term_disagrees_and_a_pressure_with_a_warning_is_not_judged(store):
    comparison = verdicts(
        compare(store("pulled.trr", "pulled.tpr", ("input", "ignore", ("pull",))), RUNS / "pulled.edr")
    )
    assert [name for name, verdict in comparison.items() if verdict == "differs"] == ["COM Pull En.", "potential"]
    assert comparison["pressure"] == "a warning"


def test_the_virial_of_a_net_charge_is_expected(store):
    comparison = compare(store("charged.trr", "charged.tpr"), RUNS / "charged.edr")
    assert (comparison.agrees, verdicts(comparison)["pressure"]) == (True, "net charge")
    assert "net charge of 4 e" in comparison.notes[0]


def test_a_wrong_pressure_and_a_nan_disagree(edited):
    assert not compare(edited("run.trr", pressure=lambda tensors: tensors + 20 * np.eye(3)), RUNS / "run.edr").agrees
    comparison = compare(edited("run.trr", energy=lambda energy: energy * [[1], [np.nan], [1]]), RUNS / "run.edr")
    assert comparison.rows[0].fault == "is not finite in 1 of 3 frames, first in frame 1"


@pytest.mark.parametrize(
    ("changes", "method"),
    [
        ({"md_step": lambda _: np.arange(7)}, "time"),
        ({"md_step": lambda steps: steps + 30}, "time"),
        ({"md_step": lambda _: -1}, "time"),
        ({"time": lambda times: times + 0.06}, "step"),
        ({"time": lambda _: np.nan}, "step"),
        ({"md_step": lambda steps: steps - (1 << 32)}, "step"),
        ({"md_step": lambda _: -1, "time": lambda _: np.nan, "source_file": lambda _: "run.dcd"}, "order"),
    ],
)
def test_frames_are_aligned_by_whichever_of_step_time_and_order_is_valid(edited, changes, method):
    comparison = compare(edited("run.xtc", **changes), RUNS / "rerun.edr")
    assert (comparison.agrees, comparison.alignment.method, len(comparison.alignment.frames)) == (True, method, 7)


def test_repeated_frames_and_replicas_are_aligned(edited, tmp_path):
    content = (RUNS / "rerun.edr").read_bytes()
    (twice := tmp_path / "twice.edr").write_bytes(content + content[content.index(struct.pack(">i", -7777777)) - 4 :])
    assert compare(edited("run.xtc"), twice).agrees

    restarted = {"md_step": lambda steps: steps[[3, 4, 5, 3, 4, 5, 6]], "time": lambda t: t[[3, 4, 5, 3, 4, 5, 6]]}
    comparison = compare(edited("run.xtc", **restarted), RUNS / "rerun.edr")
    assert (comparison.agrees, comparison.alignment.frames.tolist()) == (True, [3, 4, 5, 6])

    def name(attributes):
        attributes["settings"]["replicas"] = {"a": [], "[b]": []}

    both = edited("run.xtc", name, replica=lambda _: np.array(3 * ["a"] + 4 * ["[b]"]), **restarted)
    comparison = compare(both, RUNS / "rerun.edr")
    assert (comparison.agrees, comparison.alignment.replica) == (True, "[b]")
    assert not compare(both, RUNS / "rerun.edr", replica="a").agrees
    with pytest.raises(InputError, match=r"has no replica 'c'; it has a, \[b\]"):
        compare(both, RUNS / "rerun.edr", replica="c")


def test_a_store_that_cannot_be_compared_is_refused(edited):
    with pytest.raises(InputError, match=r"no frame in common.* from step 0 to 200 .* from step 1 to 181"):
        compare(edited("run.xtc", md_step=lambda steps: steps + 1, time=lambda t: t + 0.002), RUNS / "run.edr")
    with pytest.raises(InputError, match="holds no energies"):
        compare(DATA / "stores" / "version-1-coordination.zarr", RUNS / "run.edr")
    unfinished = edited("run.xtc", done=lambda _: np.arange(7) < 3)
    with pytest.raises(InputError, match=r"3 of 7 frames done.*--partial"):
        compare(unfinished, RUNS / "run.edr")
    assert compare(unfinished, RUNS / "run.edr", partial=True).alignment.frames.tolist() == [0, 2]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda _: b"", "is empty"),
        (lambda _: b"some notes", "is not a GROMACS energy file"),
        (lambda _: (RUNS / "run.xtc").read_bytes(), "is an XTC trajectory"),
        (lambda content: content[:100], "holds no whole frame"),
        (lambda content: content[:3000] + b"\x7f" * 1000 + content[4000:], r"is damaged after \d frames"),
    ],
)
def test_an_invalid_energy_file_is_refused(change, cause, tmp_path):
    (path := tmp_path / "bad.edr").write_bytes(change((RUNS / "run.edr").read_bytes()))
    with pytest.raises(InputError, match=f"bad.edr: {cause}"):
        read_edr(path)


def test_the_command_gives_its_reasons_and_its_status(store, tmp_path, monkeypatch):
    # The real `importing` would freeze this process's garbage collector.
    monkeypatch.setattr("mdflow.execution.cluster.starting.importing", warnings.catch_warnings)
    (running := tmp_path / "running.edr").write_bytes((RUNS / "tuned.edr").read_bytes()[:-50])
    result = CliRunner().invoke(command, [str(store("tuned.trr")), str(running)])
    assert result.exit_code == 0
    for words in "2 of the store's 3 frames", "not judged: PME tuning", "-notunepme", "ends within a frame":
        assert words in result.output
    result = CliRunner().invoke(command, [str(store("tuned.trr")), str(RUNS / "run.edr")])
    assert (result.exit_code, result.output.split()[-1]) == (3, "DISAGREE.")
