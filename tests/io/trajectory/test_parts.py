"""The order of a trajectory's parts, their overlaps, and the steps and times of their frames."""

import os
import resource
from pathlib import Path

import numpy as np
import pytest
from MDAnalysis.lib.formats.libmdaxdr import TRRFile, XTCFile

import mdflow
from mdflow import InputError
from mdflow.io.trajectory.times import shortest_decimals
from tests.helpers.support import DEMO, DEMO_ATOMS, SKEWED, frames_of, index, write_trr
from tests.io.trajectory import test_dcd, test_netcdf

ATOMS = 12
WRAP = 1 << 32


def positions_of(step, run=0):
    return np.random.default_rng([step, run]).uniform(0, 3, (ATOMS, 3)).astype(np.float32)


def write(path, frames, *, run=0, first_step=0, interval=50, steps=None, times=None, box=SKEWED):
    """Write these frames of a run with a time step of 2 fs. Runs with different numbers have different positions."""
    moments = [first_step + interval * frame for frame in frames]
    times = [0.002 * step for step in moments] if times is None else times
    with (XTCFile if path.suffix == ".xtc" else TRRFile)(str(path), "w") as file:
        for moment, step, time in zip(moments, moments if steps is None else steps, times, strict=True):
            positions, signed = positions_of(moment, run), (step + WRAP // 2) % WRAP - WRAP // 2
            if path.suffix == ".xtc":
                file.write(positions, box, signed, time)
            else:
                file.write(positions, None, None, box, signed, time, 0, ATOMS)
    return path


@pytest.fixture
def parts(tmp_path):
    """Write a part for each list of frames, each with positions of its own."""

    def written(*lists, suffix="xtc", **options):
        return [write(tmp_path / f"{n}.{suffix}", frames, run=n, **options) for n, frames in enumerate(lists)]

    return written


def cat(paths):
    whole = paths[0].with_stem("whole")
    whole.write_bytes(b"".join(path.read_bytes() for path in paths))
    return whole


def joined(*paths, warn=pytest.fail, atoms=ATOMS, **choice):
    """Give each frame as its part's number and its place there, such as 1:0."""
    locations = index(*paths, atoms=atoms, warn=warn, **choice).locations
    return " ".join(f"{file}:{frame}" for file, frame in locations[["file", "frame"]].tolist())


def steps_of(*paths, **choice):
    return index(*paths, atoms=ATOMS, **choice).locations["step"].tolist()


@pytest.mark.parametrize("suffix", ["xtc", "trr"])
@pytest.mark.parametrize(
    ("lists", "expected"),
    [
        (5 * [[0]], "0:0 1:0 2:0 3:0 4:0"),
        ([[3], [0], [3]], "1:0 0:0 2:0"),
        ([[4, 5], [0, 1], [2, 3]], "1:0 1:1 2:0 2:1 0:0 0:1"),
        ([[0, 1, 2], [2, 3]], "0:0 0:1 1:0 1:1"),
        ([[2, 3], [0, 1, 2, 3, 4]], "1:0 1:1 0:0 0:1"),
        ([[0, 1, 2], [1, 2], [1, 2, 3]], "0:0 2:0 2:1 2:2"),
        ([[0, 1, 2], [0, 1]], "0:0 0:1 0:2 1:0 1:1"),
        ([[2, 3], [0, 1, 2], [0, 1, 2, 3], [2, 3]], "1:0 1:1 0:0 0:1 2:0 2:1 3:0 3:1"),
        ([[5, 2, 7], [0, 1, 2]], "0:0 0:1 0:2 1:0 1:1 1:2"),
    ],
    ids=[
        "snapshots",
        "sorted snapshots",
        "order",
        "joint",
        "overlap",
        "two restarts",
        "runs",
        "runs in parts",
        "mixed",
    ],
)
def test_order_and_overlap(parts, lists, expected, suffix):
    paths = parts(*lists, suffix=suffix)
    assert joined(*paths, warn=print) == expected
    for stop in range(1, expected.count(":") + 2):
        assert joined(*paths, warn=print, stop=stop).split() == expected.split()[:stop]


def test_an_overlap_is_counted_in_one_warning_and_resolved_before_the_choice(parts):
    paths, warnings = parts(range(10), range(6, 13), range(12, 20)), []
    assert steps_of(*paths, warn=warnings.append) == list(range(0, 1000, 50))
    (warning,) = warnings
    assert f"5 frames are left out (4 from {paths[0]}, 1 from {paths[1]})" in warning
    assert "[replicas]" in warning
    assert joined(*paths, warn=print, begin=0.5, end=1.3, step=3) == "0:5 1:2 1:5"
    assert joined(*paths, warn=print, begin=1.1, stop=2) == "1:5 2:0"


def test_a_frame_that_parts_share_counts_in_the_earliest(tmp_path):
    paths = [write(tmp_path / f"{n}.xtc", frames) for n, frames in enumerate([[0, 1, 2], [2], [2, 3, 4]])]
    assert joined(*paths) == "0:0 0:1 0:2 2:1 2:2"


@pytest.mark.parametrize(("first", "second"), [("xtc", "trr"), ("trr", "xtc"), ("trr", "trr")])
def test_a_shared_frame_is_known_by_its_positions_and_box(first, second, tmp_path):
    earlier, later = write(tmp_path / f"a.{first}", [0, 1]), tmp_path / f"b.{second}"
    assert joined(earlier, write(later, [1, 2])) == "0:0 0:1 1:1"
    assert joined(earlier, write(later, [1, 2], run=1)) == "0:0 1:0 1:1"
    assert joined(earlier, write(later, [1, 2], box=1.0001 * SKEWED)) == "0:0 1:0 1:1"


@pytest.mark.parametrize("frames", [1, 10])
def test_a_file_that_is_listed_twice_counts_twice(frames, parts):
    warnings = []
    assert len(steps_of(*2 * parts(range(frames)), warn=warnings.append)) == 2 * frames
    assert f"all {frames} frames with a repeated time are kept" in warnings[0]


def test_runs_that_share_their_first_frame_keep_it(tmp_path):
    assert steps_of(*(write(tmp_path / f"{n}.xtc", range(3)) for n in range(2))) == 2 * [0, 50, 100]


def test_parts_that_could_continue_either_run_are_refused(parts):
    with pytest.raises(InputError, match=r"2\.xtc and .*3\.xtc: both start at 0.2 ps.*\[replicas\]"):
        joined(*parts([0, 1], [0, 1], [2, 3], [2, 3]))


def runs_in_folders(tmp_path, names):
    """Write two runs. The first has one part, and the second has two, of which a pattern lists the later one first."""
    for folder in "ab":
        (tmp_path / folder).mkdir()
    lists = {f"a/{names[0]}": range(4), f"b/{names[1]}": range(2, 4), f"b/{names[0]}": range(2)}
    return [write(tmp_path / name, frames, run=n) for n, (name, frames) in enumerate(lists.items())]


def test_a_part_continues_the_run_whose_name_it_has(tmp_path):
    paths = runs_in_folders(tmp_path, ["md.xtc", "md.part0002.xtc"])
    assert joined(*paths, warn=print) == "0:0 0:1 0:2 0:3 2:0 2:1 1:0 1:1"


def test_a_part_that_is_listed_before_its_run_is_refused(tmp_path):
    paths = runs_in_folders(tmp_path, ["start.xtc", "more.xtc"])
    with pytest.raises(InputError, match=r"more\.xtc: the trajectory has several runs.*\[replicas\]"):
        joined(*paths)


def test_steps_that_a_converter_numbered_do_not_count(tmp_path):
    later, earlier = (write(tmp_path / f"{n}.xtc", range(n, n + 4), steps=range(4)) for n in (2, 0))
    assert joined(later, earlier, warn=print) == "1:0 1:1 0:0 0:1 0:2 0:3"


@pytest.mark.parametrize("first_step", [3 * 10**9, WRAP - 400])
def test_steps_decide_where_float32_times_are_equal(parts, first_step):
    paths = parts(range(7, 40), range(12), first_step=first_step)
    assert steps_of(*paths) == list(range(first_step, first_step + 2000, 50))
    assert steps_of(cat(paths[::-1])) == list(range(first_step, first_step + 2000, 50))


def test_runs_with_different_intervals_that_each_restart_the_clock(tmp_path):
    paths = [test_dcd.write(tmp_path / f"{n}.dcd", istart=n, nsavc=n) for n in (150, 50, 100)]
    assert joined(*paths, atoms=5, warn=print) == " ".join(f"{n}:{frame}" for n in range(3) for frame in range(6))


@pytest.mark.parametrize("remarks", ["Created by OpenMM", "Written by LAMMPS"], ids=["times", "steps"])
def test_dcd_parts_are_sorted_and_overlap_too(remarks, tmp_path):
    paths = [test_dcd.write(tmp_path / f"{n}.dcd", istart=n, remarks=remarks) for n in (200, 50)]
    assert joined(*paths, atoms=5, warn=print) == "1:0 1:1 1:2 0:0 0:1 0:2 0:3 0:4 0:5"


def test_a_part_without_a_clock_keeps_the_listed_order(tmp_path):
    frames, times = test_netcdf.ANGSTROMS, test_netcdf.TIMES
    late = test_netcdf.write(tmp_path / "late.nc", frames[:2], time=times[4:])
    untimed = test_netcdf.write(tmp_path / "untimed.nc", frames[1:3])
    early = test_netcdf.write(tmp_path / "early.nc", frames[3:5], time=times[:2])
    assert joined(late, untimed, early, atoms=5) == "0:0 0:1 1:1 2:0 2:1"


@pytest.mark.parametrize("suffix", ["xtc", "trr"])
@pytest.mark.parametrize(
    ("lists", "kept"),
    [
        ([range(5), range(2, 6)], [0, 1, 5, 6, 7, 8]),
        ([range(3), [2], range(2, 5)], [0, 1, 4, 5, 6]),
        ([range(4), range(3, 6), range(2, 5)], [0, 1, 7, 8, 9]),
        ([range(4), range(4), range(2, 5)], [0, 1, 2, 3, 4, 5, 8, 9, 10]),
        ([range(4), range(4)], range(8)),
        ([range(0, 8, 2), range(3, 9, 2)], range(7)),
        ([[0, 7, 9, 30, 7, 8, 40]], range(7)),
        ([[0, 0, 0]], range(3)),
    ],
    ids=["restart", "joints", "two restarts", "second run", "runs", "new times", "uneven", "one time"],
)
def test_restarts_inside_one_file(parts, lists, kept, suffix):
    assert joined(cat(parts(*lists, suffix=suffix)), warn=print) == " ".join(f"0:{frame}" for frame in kept)


def test_a_restart_inside_one_file_is_counted(parts):
    whole, warnings = cat(parts(range(5), range(2, 6))), []
    joined(whole, warn=warnings.append)
    assert [f"3 frames are left out (3 from {whole})" in warning for warning in warnings] == [True]


def test_stop_spares_the_rest_of_every_part(parts, monkeypatch):
    paths, asked, pread = parts(range(500, 1000), range(500), suffix="trr"), [], os.pread
    monkeypatch.setattr(os, "pread", lambda *arguments: asked.append(arguments) or pread(*arguments))
    assert steps_of(*paths, stop=10) == list(range(0, 500, 50))
    assert len(asked) < 40


def test_damage_counts_only_where_frames_are_needed(parts):
    late, early, restarted = parts(range(6, 9), range(6), range(4, 9))
    early.write_bytes(early.read_bytes() + bytes(500))
    assert joined(late, early, stop=2) == "1:0 1:1"
    assert len(steps_of(restarted, early)) == 9
    with pytest.raises(InputError, match=r"1\.xtc: frame 6"):
        joined(late, early, stop=7)


def test_no_frame_is_taken_from_beyond_a_part_that_cannot_be_read(parts):
    first, second, last, unreadable = parts([0, 1], [2, 3], [6, 7], [4, 5])
    unreadable.write_bytes(b"text")
    assert joined(first, second, last, unreadable, stop=4) == "0:0 0:1 1:0 1:1"
    with pytest.raises(InputError, match=r"3\.xtc: "):
        joined(first, second, last, unreadable, stop=5)


def test_more_parts_than_files_that_may_be_open(parts):
    paths, limits = parts(*(range(n, n + 5) for n in range(1000, -1, -5))), resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (len(list(Path("/dev/fd").iterdir())) + 50, limits[1]))
    try:
        assert steps_of(*paths, stop=1000) == list(range(0, 50_000, 50))
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


@pytest.mark.parametrize("suffix", ["xtc", "trr"])
@pytest.mark.parametrize("first_step", [WRAP // 2 - 2_500_000, WRAP - 2_500_000, 3 * WRAP - 2_500_000, 5 * WRAP + 704])
def test_steps_beyond_32_bits(parts, first_step, suffix):
    expected = [first_step + 500_000 * frame for frame in range(10)]
    for lists in [range(10)], [range(5, 10), range(5)], [[frame] for frame in range(10)]:
        assert steps_of(*parts(*lists, suffix=suffix, first_step=first_step, interval=500_000)) == expected


def test_a_wrap_in_a_gap_between_parts(parts):
    frames = [0, 1, 2, 5000, 5001]
    assert steps_of(*parts(frames[:3], frames[3:], interval=10**6)) == [frame * 10**6 for frame in frames]


@pytest.mark.parametrize(
    ("steps", "times"),
    [([-1, -1, -1], [0, 1, 2]), ([0, 500, 0, 500], [0, 1, 2, 3]), ([0, 10**6], [1e7, 1e7 + 2000])],
    ids=["unknown", "restarted", "shifted times"],
)
def test_steps_that_the_times_do_not_carry(steps, times, tmp_path):
    assert steps_of(write(tmp_path / "a.xtc", range(len(steps)), steps=steps, times=times)) == steps


def test_shortest_decimals_are_those_that_numpy_prints():
    rng = np.random.default_rng(1)
    values = np.concatenate([10 ** rng.uniform(-6, 12, 20_000), np.arange(-50, 5000) / 500, [np.inf, np.nan]])
    values = values.astype(np.float32)
    np.testing.assert_array_equal(shortest_decimals(values.astype(float)), values.astype(str).astype(float))


@pytest.mark.parametrize("real", [">f4", ">f8"])
def test_times_of_a_trr_are_decimals(real, tmp_path):
    path = write_trr(tmp_path / "a.trr", np.ones((2000, 1, 3)), SKEWED, real=real, times=0.1 * np.arange(2000))
    assert index(path, atoms=1).locations["time"].tolist() == [frame / 10 for frame in range(2000)]


def test_a_store_is_selected_by_time(tmp_path):
    frames = frames_of(DEMO / "traj.xtc", atoms=DEMO_ATOMS, stop=4)
    path = write_trr(tmp_path / "traj.trr", frames.positions, frames.box, times=[0, 0.1, 0.2, 0.3])
    job = {"topology": DEMO / "topol.tpr", "trajectory": path, "positions": {}}
    mdflow.run(job, output=tmp_path / "out.zarr", device="cpu")
    ds = mdflow.open(tmp_path / "out.zarr")
    assert ds.sel(time=0.1).source_frame == 1
    assert ds.sel(time=slice(0, 0.1)).source_frame.values.tolist() == [0, 1]
