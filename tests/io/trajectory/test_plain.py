"""DCD, NetCDF and TRR frames that a back end converts from their bytes, against the host's own reading."""

import numpy as np
import pytest

from mdflow import InputError
from mdflow.io.trajectory import digest
from mdflow.io.trajectory.read import read_frames
from tests.helpers.support import SKEWED, backend_for, index, on_host, write_trr
from tests.io.trajectory import test_dcd, test_netcdf

ATOMS = 150
VALUES = np.random.default_rng(5).uniform(-900, 900, (6, ATOMS, 3)).astype(np.float32)
SOME_VELOCITIES = [None, VALUES[0], VALUES[1], None, None, VALUES[2]]
SHAPE_MATRIX = test_dcd.SHAPE[np.tril_indices(3)]


def write_charmm(path, values):
    return test_dcd.with_setting(test_dcd.write(path, values, SHAPE_MATRIX, remarks="* CHARMM"), 19, 36)


WRITERS = {
    "dcd": test_dcd.write,
    "dcd with a shape matrix": write_charmm,
    "netcdf": lambda path, values: test_netcdf.write(path, values, **test_netcdf.cells(30, 90)),
    "netcdf in float64": lambda path, values: test_netcdf.write(path, values.astype(float) / 3, time=test_netcdf.TIMES),
    "trr": lambda path, values: write_trr(path, values, SKEWED, velocities=VALUES),
    "trr in float64": lambda path, values: write_trr(path, values.astype(float) / 3, SKEWED, real=">f8"),
    "trr with some velocities": lambda path, values: write_trr(path, values, SKEWED, velocities=SOME_VELOCITIES),
}


def assert_read_as_on_the_host(found, atoms, device):
    assert found.on_device
    expected = read_frames(found, atoms, velocities=True)
    frames = read_frames(found, atoms, backend_for(device, "mixed"), velocities=True)
    np.testing.assert_array_equal(on_host(frames.positions), expected.positions, strict=True)
    np.testing.assert_array_equal(frames.box, expected.box)
    np.testing.assert_array_equal(frames.velocities, expected.velocities)


@pytest.mark.parametrize("step", [1, -2])
@pytest.mark.parametrize("kind", WRITERS)
def test_a_device_gives_the_host_s_bits(kind, step, device, tmp_path):
    path = WRITERS[kind](tmp_path / "traj", VALUES)
    assert_read_as_on_the_host(index(path, atoms=ATOMS, step=step), ATOMS, device)


def test_big_endian_dcd_and_parts_of_different_precision(device, tmp_path):
    dcd = test_dcd.write_fortran(tmp_path / "traj.dcd", ">", "u8")
    trr = write_trr(tmp_path / "traj.trr", VALUES[:, :5], SKEWED, times=range(10, 16))
    assert_read_as_on_the_host(index(dcd, trr, atoms=5), 5, device)


@pytest.mark.parametrize("value", [np.nan, -np.inf, 1e11])
@pytest.mark.parametrize("kind", WRITERS)
def test_a_device_names_an_absurd_coordinate(kind, value, device, tmp_path):
    values = VALUES.copy()
    values[4, -1, 2] = value
    found = index(WRITERS[kind](tmp_path / "traj", values), atoms=ATOMS)
    with pytest.raises(InputError, match=f"frame 4 has a coordinate that is not finite, or absurd: .* {ATOMS - 1}$"):
        read_frames(found, ATOMS, backend_for(device, "mixed"))


@pytest.mark.parametrize("kind", WRITERS)
def test_the_digest_needs_no_second_reading(kind, tmp_path, monkeypatch):
    parts = [WRITERS[kind](tmp_path / name, values) for name, values in {"a": VALUES, "b": -VALUES}.items()]
    found = index(*parts, atoms=ATOMS)
    expected = digest.digest_source(found, ATOMS)
    monkeypatch.delattr(digest, "content_digest")
    running = digest.RunningDigest(found, ATOMS)
    for first in range(0, len(found), 4):
        rows = slice(first, min(first + 4, len(found)))
        running.add(rows, read_frames(found[rows], ATOMS, backend_for("cpu", "mixed")).stored_bytes)
    assert running.result() == expected


@pytest.mark.parametrize("stops", [(4, 2, 4, 5), (2, 5, 3, 5), (4, 2, 5)])
def test_the_digest_counts_a_frame_once_although_its_batch_is_read_again(stops, tmp_path):
    found = index(WRITERS["dcd"](tmp_path / "traj", VALUES), atoms=ATOMS)[:5]
    running, start = digest.RunningDigest(found, ATOMS), 0
    for stop, next_stop in zip(stops, [*stops[1:], len(found)], strict=True):
        rows = slice(start, stop)
        running.add(rows, read_frames(found[rows], ATOMS, backend_for("cpu", "mixed")).stored_bytes)
        start = stop if next_stop > stop else start
    assert running.result() == digest.digest_source(found, ATOMS)
