"""`mdflow compare` on the runs that data/edr/README.md describes."""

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
from mdflow.pipeline.pipeline import Pipeline
from mdflow.results.compare.comparison import compare
from mdflow.results.compare.edr import read_edr
from tests.helpers.support import DATA, backend_for, job_of
from tests.helpers.written import write_store

RUNS = DATA / "edr"


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """Evaluates each job once."""

    @cache
    def evaluated(trajectory, topology="run.tpr", *lines):
        keys = {"topology": RUNS / topology, "trajectory": RUNS / trajectory, "energy": {}, "pressure": {}}
        for table, key, value in lines:
            keys.setdefault(table, {})[key] = list(value) if isinstance(value, tuple) else value
        job = job_of(keys, "mixed")
        values, _ = Pipeline(backend_for("cpu", "mixed"), job.plan).evaluate(job.schema.frames)
        return write_store(tmp_path_factory.mktemp("store") / "out.zarr", job, values)

    return evaluated


@pytest.fixture
def edited(store, tmp_path):
    """A copy of a store, with functions applied to its arrays and its root attributes."""

    def edit(trajectory, attributes=lambda _: None, **changes):
        path = shutil.copytree(store(trajectory), tmp_path / "edited.zarr", dirs_exist_ok=True)
        group = zarr.open_group(path, mode="r+", use_consolidated=False)
        for name, change in changes.items():
            group[name][:] = np.broadcast_to(change(group[name][:]), group[name].shape)
        attributes(found := group.attrs.asdict())
        group.attrs.update(found)
        with warnings.catch_warnings(action="ignore"):
            zarr.consolidate_metadata(path)
        return path

    return edit


def verdicts(found):
    return {row.name: "differs" if row.fault else row.cause for row in found.rows}


def test_reads_what_gmx_energy_prints():
    edr, printed = read_edr(RUNS / "run.edr"), np.loadtxt(RUNS / "run.xvg")
    np.testing.assert_allclose(np.c_[edr.times, edr.columns["Potential"], edr.columns["Pressure"]], printed, atol=1e-9)
    assert edr.steps.tolist() == list(range(0, 201, 20))
    assert (edr.double, edr.cut_short, read_edr(RUNS / "rerun-double.edr").double) == (False, False, True)


def test_a_trr_agrees_in_energies_virial_and_pressure(store):
    found = compare(store("run.trr"), RUNS / "run.edr")
    assert found.agrees
    assert (found.alignment.method, found.alignment.rows.tolist()) == ("step", [0, 5, 10])
    assert {"bond", "potential", "virial + constraint_virial", "pressure"} <= set(verdicts(found))
    assert not {"XTC rounding", "PME tuning"} & set(verdicts(found).values())


def test_xtc_rounding_is_expected_against_the_run_and_not_against_a_rerun(store):
    found = compare(store("run.xtc"), RUNS / "run.edr")
    assert found.agrees
    assert (found.alignment.frames.tolist(), found.alignment.rows.tolist()) == ([0, 2, 4, 6], [0, 3, 6, 9])
    assert (verdicts(found)["bond"], verdicts(found)["pressure (estimate)"]) == ("XTC rounding", "no velocities")
    assert not compare(store("run.xtc"), RUNS / "run.edr", rounding=0).agrees
    for name in "rerun.edr", "rerun-double.edr":
        found = compare(store("run.xtc"), RUNS / name)
        assert (found.agrees, len(found.alignment.frames)) == (True, 7)
        assert max(row.allowed for row in found.rows) < 1
        assert any("pressure are not compared" in note for note in found.notes)


def test_an_xtc_that_is_gone_has_the_usual_rounding(store, edited):
    gone = edited("run.xtc", lambda attributes: attributes["inputs"][1].update(digest=""))
    found, known = (compare(path, RUNS / "run.edr") for path in (gone, store("run.xtc")))
    np.testing.assert_allclose([row.allowed for row in found.rows], [row.allowed for row in known.rows])
    assert (len(found.notes), len(known.notes)) == (1, 0)


@pytest.mark.parametrize("trajectory", ["tuned.trr", "tuned.xtc"])
def test_a_tuned_run_is_judged_by_the_sum(store, trajectory):
    found = compare(store(trajectory), RUNS / "tuned.edr")
    assert found.agrees
    rows = {row.name: row for row in found.rows}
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


def test_shifted_frames_disagree(edited):
    shifted = edited("run.xtc", md_step=lambda steps: steps + 20, time=lambda times: times + 0.04)
    assert not compare(shifted, RUNS / "run.edr").agrees


def test_a_bias_that_hides_in_each_frames_noise_shows_in_the_mean(edited):
    biased = edited("run.xtc", energy=lambda energy: energy + 15 * (np.arange(12) == 8))
    (row,) = (row for row in compare(biased, RUNS / "run.edr").rows if row.fault)
    assert row.name == "lj_sr"
    assert "on average" in row.fault


def test_a_small_term_that_the_store_lacks_is_not_put_down_to_rounding(edited):
    lacking = edited("run.xtc", energy=lambda energy: energy * (np.arange(12) != 3))
    assert verdicts(compare(lacking, RUNS / "run.edr"))["improper"] == "differs"


def test_an_ignored_bias_disagrees_and_an_unconverged_pressure_is_not_judged(store):
    found = verdicts(compare(store("pulled.trr", "pulled.tpr", ("input", "ignore", ("pull",))), RUNS / "pulled.edr"))
    assert [name for name, verdict in found.items() if verdict == "differs"] == ["COM Pull En.", "potential"]
    assert found["pressure"] == "a warning"


def test_the_virial_of_a_net_charge_is_expected(store):
    found = compare(store("charged.trr", "charged.tpr"), RUNS / "charged.edr")
    assert (found.agrees, verdicts(found)["pressure"]) == (True, "net charge")
    assert "net charge of 4 e" in found.notes[0]


def test_a_wrong_pressure_and_a_nan_disagree(edited):
    assert not compare(edited("run.trr", pressure=lambda tensors: tensors + 20 * np.eye(3)), RUNS / "run.edr").agrees
    found = compare(edited("run.trr", energy=lambda energy: energy * [[1], [np.nan], [1]]), RUNS / "run.edr")
    assert found.rows[0].fault == "is not finite in 1 of 3 frames, first in frame 1"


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
def test_frames_line_up_by_the_clock_that_is_sound(edited, changes, method):
    found = compare(edited("run.xtc", **changes), RUNS / "rerun.edr")
    assert (found.agrees, found.alignment.method, len(found.alignment.frames)) == (True, method, 7)


def test_repeated_frames_and_replicas(edited, tmp_path):
    content = (RUNS / "rerun.edr").read_bytes()
    (twice := tmp_path / "twice.edr").write_bytes(content + content[content.index(struct.pack(">i", -7777777)) - 4 :])
    assert compare(edited("run.xtc"), twice).agrees

    restarted = {"md_step": lambda steps: steps[[3, 4, 5, 3, 4, 5, 6]], "time": lambda t: t[[3, 4, 5, 3, 4, 5, 6]]}
    found = compare(edited("run.xtc", **restarted), RUNS / "rerun.edr")
    assert (found.agrees, found.alignment.frames.tolist()) == (True, [3, 4, 5, 6])

    def name(attributes):
        attributes["settings"]["replicas"] = {"a": [], "[b]": []}

    both = edited("run.xtc", name, replica=lambda _: np.array(3 * ["a"] + 4 * ["[b]"]), **restarted)
    found = compare(both, RUNS / "rerun.edr")
    assert (found.agrees, found.alignment.replica) == (True, "[b]")
    assert not compare(both, RUNS / "rerun.edr", replica="a").agrees
    with pytest.raises(InputError, match=r"has no replica 'c'; it has a, \[b\]"):
        compare(both, RUNS / "rerun.edr", replica="c")


def test_stores_that_cannot_be_compared(edited):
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
def test_files_that_are_no_energy_file(change, cause, tmp_path):
    (path := tmp_path / "bad.edr").write_bytes(change((RUNS / "run.edr").read_bytes()))
    with pytest.raises(InputError, match=f"bad.edr: {cause}"):
        read_edr(path)


def test_the_command_gives_its_reasons_and_its_status(store, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "mdflow.execution.cluster.starting.importing", warnings.catch_warnings
    )  # It freezes the collector.
    (running := tmp_path / "running.edr").write_bytes((RUNS / "tuned.edr").read_bytes()[:-50])
    result = CliRunner().invoke(command, [str(store("tuned.trr")), str(running)])
    assert result.exit_code == 0
    for words in "2 of the store's 3 frames", "not judged: PME tuning", "-notunepme", "ends within a frame":
        assert words in result.output
    result = CliRunner().invoke(command, [str(store("tuned.trr")), str(RUNS / "run.edr")])
    assert (result.exit_code, result.output.split()[-1]) == (3, "DISAGREE.")
