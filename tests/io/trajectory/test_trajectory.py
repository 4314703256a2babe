"""TRR files and the choice of frames."""

import os

import numpy as np
import pytest

from mdflow import InputError
from tests.helpers.support import DEMO, DEMO_ATOMS, SKEWED, frames_of, index, write_trr

POSITIONS = np.random.default_rng(14).random((10, 4, 3))


@pytest.fixture
def trr(tmp_path):
    return write_trr(tmp_path / "traj.TRR", POSITIONS, SKEWED, times=np.arange(10) / 10)


def test_trr_written_by_mdanalysis(tmp_path):
    xdr = pytest.importorskip("MDAnalysis.lib.formats.libmdaxdr")
    with xdr.TRRFile(str(tmp_path / "traj.trr"), "w") as file:
        for step, positions in enumerate(POSITIONS):
            file.write(positions, -positions if step % 2 else None, 2 * positions, SKEWED, step, step / 2, 0, 4)
    frames = frames_of(tmp_path / "traj.trr", atoms=4)
    np.testing.assert_array_equal(frames.positions, POSITIONS.astype(np.float32))
    np.testing.assert_array_equal(frames.box[-1], SKEWED.astype(np.float32))


def test_double_precision_survives_beside_single(trr, tmp_path):
    double = write_trr(tmp_path / "double.trr", POSITIONS, SKEWED, real=">f8")
    expected = [*POSITIONS.astype(np.float32), *POSITIONS]
    np.testing.assert_array_equal(frames_of(trr, double, atoms=4).positions, expected)


def test_frames_without_positions_count_only_in_the_source(tmp_path):
    path = write_trr(tmp_path / "traj.trr", POSITIONS, SKEWED, bare={0, 3, 4})
    assert index(path, atoms=4, start=1, stop=4).locations["frame"].tolist() == [2, 5, 6]


@pytest.mark.parametrize(
    ("choice", "expected"),
    [
        ({"start": 2, "stop": 9, "step": 3}, [2, 5, 8]),
        ({"start": -2}, [8, 9]),
        ({"stop": -8}, [0, 1]),
        ({"start": 4, "stop": 1, "step": -1}, [4, 3, 2]),
        ({"begin": 0.1, "end": 0.3}, [1, 2, 3]),
        ({"begin": 0.7, "start": 1, "stop": 2}, [8]),
    ],
)
def test_choice_of_frames(trr, choice, expected):
    np.testing.assert_array_equal(frames_of(trr, atoms=4, **choice).positions, POSITIONS[expected].astype(np.float32))


def test_a_cut_trr_loses_its_last_frame(trr):
    trr.write_bytes(trr.read_bytes()[:-1])
    warnings = []
    assert len(index(trr, atoms=4, warn=warnings.append)) == 9
    assert "frame 9 is cut short" in warnings[0]


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e30])
def test_a_coordinate_that_is_not_finite(value, tmp_path):
    positions = POSITIONS.copy()
    positions[7, 2, 1] = value
    with pytest.raises(InputError, match=r"traj\.trr: frame 7 .*not finite.* atom 2"):
        frames_of(write_trr(tmp_path / "traj.trr", positions, SKEWED), atoms=4)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.xtc", b"", "empty"),
        ("a.xtc", (DEMO / "traj.xtc").read_bytes()[:500], "no whole frame"),
        ("a.xtc", b"some text", "not in XTC format"),
        ("a.trr", b"PSF EXT", "is a PSF file, not a TRR"),
        ("a.mp4", b"a film", "not a trajectory format"),
        ("a.xtc", None, "No such file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_files_that_are_no_trajectory(name, content, cause, tmp_path):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        index(tmp_path / name, atoms=DEMO_ATOMS)


def test_a_pipe_is_refused_and_not_waited_for(tmp_path):
    os.mkfifo(tmp_path / "a.xtc")
    with pytest.raises(InputError, match="is a pipe"):
        index(tmp_path / "a.xtc", atoms=4)


def test_wrong_atom_count_names_both(trr):
    with pytest.raises(InputError, match="has 4 atoms, but should have 5"):
        index(trr, atoms=5)


def test_a_choice_of_no_frame(trr):
    with pytest.raises(InputError, match="selects no frame"):
        index(trr, atoms=4, begin=5.0)
