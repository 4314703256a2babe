"""The XTC reader against MDAnalysis's, and on damaged files."""

import struct

import numpy as np
import pytest

from mdflow import InputError
from tests.support import DEMO, DEMO_ATOMS, SKEWED, frames_of, index

XTCFile = pytest.importorskip("MDAnalysis.lib.formats.libmdaxdr").XTCFile
CLEAN = (DEMO / "traj.xtc").read_bytes()
OFFSETS = index(DEMO / "traj.xtc", atoms=DEMO_ATOMS).locations["offset"]


def check_against_mdanalysis(path, atoms):
    ours, located = frames_of(path, atoms=atoms), index(path, atoms=atoms).locations
    with XTCFile(str(path)) as file:
        theirs = list(file)
    np.testing.assert_array_equal(ours.positions, [frame.x for frame in theirs])
    np.testing.assert_array_equal(ours.box, [frame.box for frame in theirs])
    assert located[["step", "time"]].tolist() == [(frame.step, frame.time) for frame in theirs]


def saved(tmp_path, content):
    path = tmp_path / "traj.xtc"
    path.write_bytes(content)
    return path


def test_a_file_from_gromacs():
    check_against_mdanalysis(DEMO / "traj.xtc", DEMO_ATOMS)


@pytest.mark.parametrize(
    ("atoms", "extent", "precision"),
    [
        (1, 3, 1e3),
        (9, 3, 1e3),
        (10, 3, 1e3),
        (500, 0.05, 1e3),
        (500, 100, 1e3),  # 51 bits for an atom
        (500, 25, 1e4),  # 54
        (500, 26, 1e5),  # 64
        (500, 160, 1e5),  # 72
        (500, 900, 1e5),  # each coordinate on its own
    ],
)
def test_every_width_of_number(atoms, extent, precision, tmp_path):
    rng = np.random.default_rng(atoms)
    with XTCFile(str(tmp_path / "traj.xtc"), "w") as file:
        for step, spread in enumerate((0.01, 0.002, 0.1)):
            centres = np.repeat(rng.uniform(-0.4, 0.6, (atoms, 3)), rng.integers(1, 12, atoms), axis=0)[:atoms]
            positions = extent * (centres + rng.uniform(-spread, spread, (atoms, 3)) / max(1, extent / 10))
            file.write(positions, SKEWED, step, step / 10, precision)
    check_against_mdanalysis(tmp_path / "traj.xtc", atoms)


def test_the_header_for_very_large_systems(tmp_path):
    frame = CLEAN[: OFFSETS[1]]
    large = struct.pack(">i", 2023) + frame[4:88] + bytes(4) + frame[88:]
    first, second = frames_of(saved(tmp_path, large + frame), atoms=DEMO_ATOMS).positions
    np.testing.assert_array_equal(first, second)


def test_damage_names_the_file_and_the_frame(tmp_path):
    rng = np.random.default_rng(13)
    for trial in range(150):
        content, start = bytearray(CLEAN[: OFFSETS[4]]), rng.integers(OFFSETS[2] + 92, OFFSETS[3] - 64)
        content[start : start + 64] = rng.bytes(64) if trial % 3 else bytes([255 * (trial % 2)] * 64)
        with pytest.raises(InputError, match=r"traj\.xtc: frame 2 is damaged"):
            frames_of(saved(tmp_path, content), atoms=DEMO_ATOMS)


@pytest.mark.parametrize("word", [0, 1, *range(13, 23)])
@pytest.mark.parametrize("value", [-1, 0x7FFFFFFF, -0x80000000, 77])
def test_a_damaged_header_is_refused_or_harmless(word, value, tmp_path):
    content = bytearray(CLEAN[: OFFSETS[4]])
    struct.pack_into(">i", content, OFFSETS[2] + 4 * word, value)
    try:
        positions = frames_of(saved(tmp_path, content), atoms=DEMO_ATOMS).positions
    except InputError as error:
        assert "traj.xtc" in str(error)
        assert "frame 2" in str(error)
    else:
        # A bound that moves without changing the number of bits cannot be told from a true one.
        assert word in range(15, 21)
        assert np.isfinite(positions).all()


@pytest.mark.parametrize("kept", [1, 5, 60, 92, 3000])
def test_a_last_frame_cut_short_is_dropped(kept, tmp_path):
    warnings = []
    assert len(index(saved(tmp_path, CLEAN[: OFFSETS[3] + kept]), atoms=DEMO_ATOMS, warn=warnings.append)) == 3
    assert "frame 3 is cut short" in warnings[0]


def test_a_false_length_is_not_taken_for_a_cut(tmp_path):
    content = bytearray(CLEAN[: OFFSETS[4]])
    struct.pack_into(">i", content, OFFSETS[2] + 88, 20_000)
    with pytest.raises(InputError, match="frame 2 is damaged"):
        index(saved(tmp_path, content), atoms=DEMO_ATOMS)


def test_the_frames_before_damage_can_be_chosen(tmp_path):
    assert len(frames_of(saved(tmp_path, CLEAN[: OFFSETS[3]] + bytes(500)), atoms=DEMO_ATOMS, stop=3).box) == 3
