"""H5MD files, as MDAnalysis writes them and in the other layouts that the specification allows."""

import sys

import h5py
import numpy as np
import pytest

from mdflow import InputError
from tests.helpers import writers
from tests.helpers.support import SKEWED, frames_in, frames_of, index
from tests.io.trajectory.test_structures import FILES, WATER

POSITIONS = np.random.default_rng(0).random((4, 5, 3))


@pytest.fixture
def h5md(tmp_path):
    return writers.write_h5md(tmp_path / "traj.h5md", POSITIONS, [SKEWED] * 4)


@pytest.mark.filterwarnings("ignore")
def test_written_by_mdanalysis(tmp_path):
    import MDAnalysis

    universe, path = MDAnalysis.Universe.empty(5, trajectory=True, velocities=True), tmp_path / "traj.h5"
    universe.dimensions = MDAnalysis.lib.mdamath.triclinic_box(*10 * SKEWED)
    with MDAnalysis.Writer(
        str(path), 5, format="H5MD", lengthunit="nm", timeunit="fs", velocityunit="Angstrom/ps"
    ) as writer:
        for step, frame in enumerate(POSITIONS):
            universe.atoms.positions, universe.atoms.velocities = 10 * frame, -frame
            universe.trajectory.ts.time, universe.trajectory.ts.data["step"] = 0.25 * step, 125 * step
            writer.write(universe.atoms)
    writer.h5md_file.close()  # The writer itself leaves its file open.
    frames = frames_of(path, atoms=5)
    np.testing.assert_allclose(frames.positions, POSITIONS, rtol=1e-6)
    np.testing.assert_allclose(frames.velocities, -POSITIONS / 10, rtol=1e-6)
    np.testing.assert_allclose(frames.box[-1], SKEWED, atol=1e-6)
    assert index(path, atoms=5).locations[["step", "time"]].tolist() == [(125 * n, 0.25 * n) for n in range(4)]


def test_a_file_that_the_user_has_open(h5md):
    with h5py.File(h5md) as file:
        np.testing.assert_array_equal(frames_of(h5md, atoms=5).positions, file["particles/all/position/value"])


def test_a_location_covers_its_positions(h5md):
    for (offset, size), frame in zip(index(h5md, atoms=5).locations[["offset", "size"]], POSITIONS, strict=True):
        assert h5md.read_bytes()[offset : offset + size] == frame.tobytes()


def test_a_fixed_box_fixed_intervals_ids_and_rarer_velocities(h5md):
    with h5py.File(h5md, "r+") as file:
        group = file["particles/all"]
        del group["box/edges"], group["position/step"]
        group["box/edges"], group["position/step"], group["id"] = [2.0, 3.0, 4.0], 10, [5, 4, 3, 2, 1]
        group["position/step"].attrs["offset"] = 100
        group["velocity/value"], group["velocity/step"] = POSITIONS[:2], [110, 130]
        group["velocity/value"].attrs["unit"] = "Angstrom fs-1"
    frames, locations = frames_of(h5md, atoms=5), index(h5md, atoms=5).locations
    np.testing.assert_array_equal(frames.positions, POSITIONS[:, ::-1])
    np.testing.assert_array_equal(frames.box, [np.diag([2, 3, 4])] * 4)
    np.testing.assert_allclose(frames.velocities[1::2], 100 * POSITIONS[:2, ::-1])
    assert locations[["step", "velocities"]].tolist() == [(100, False), (110, True), (120, False), (130, True)]


def test_without_a_unit_the_bonds_must_show_it(tmp_path):
    frames = frames_of(FILES / "water.trr", atoms=402)
    path = writers.write_h5md(tmp_path / "traj.h5md", 10 * frames.positions, 10 * frames.box, unit=None)
    found = frames_in({"topology": WATER / "topol.tpr", "trajectory": path, "positions": {}})
    np.testing.assert_allclose(found.positions, frames.positions, rtol=1e-6)
    np.testing.assert_allclose(found.box, frames.box)
    with pytest.raises(InputError, match="does not state its unit of length"):
        index(path, atoms=402)


def test_refusals(h5md, monkeypatch):
    with h5py.File(h5md, "r+") as file:
        file["particles/all/box/edges/step"][2] = 21
    with pytest.raises(InputError, match=r"traj\.h5md: frame 2 has no box at its step"):
        frames_of(h5md, atoms=5)
    with pytest.raises(InputError, match="in the unit 'bohr'"):
        index(writers.write_h5md(h5md, POSITIONS, [SKEWED] * 4, unit="bohr"), atoms=5)
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(InputError, match=r"needs h5py, .*\[hdf5\]"):
        index(h5md, atoms=5)
