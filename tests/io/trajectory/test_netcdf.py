"""Amber NetCDF trajectories as MDAnalysis and SciPy write them."""

import MDAnalysis
import numpy as np
import pytest
from MDAnalysis.lib.mdamath import triclinic_box
from scipy.io import netcdf_file

from mdflow import InputError
from mdflow.io.trajectory.digest import content_digest
from tests.helpers.support import SKEWED, frames_of, index

ANGSTROMS, VELOCITIES = np.random.default_rng(5).uniform(-20, 40, (2, 6, 5, 3)).astype(np.float32)
POSITIONS = ANGSTROMS.astype(float) / 10
TIMES = np.arange(6, dtype=np.float32) / 2
FILL = np.float32(9.969209968386869e36)


def write(path, coordinates=ANGSTROMS, *, version=2, conventions="AMBER", attributes=None, **variables):
    with netcdf_file(path, "w", version=version) as file:
        file.Conventions = conventions
        for name, length in {
            "frame": None,
            "atom": 5 if coordinates is None else coordinates.shape[1],
            "spatial": 3,
        }.items():
            file.createDimension(name, length)
        file.createVariable("spatial", "c", ["spatial"])[:] = list("xyz")
        for name, values in (variables | {"coordinates": coordinates}).items():
            if values is not None:
                dimensions = {1: ["frame"], 2: ["frame", "spatial"], 3: ["frame", "atom", "spatial"]}[values.ndim]
                variable = file.createVariable(name, values.dtype, dimensions)
                variable[:] = values
                for key, value in (attributes or {}).get(name, {}).items():
                    setattr(variable, key, value)
    return path


def cells(lengths, angles):
    return {"cell_lengths": np.full((6, 3), lengths, float), "cell_angles": np.full((6, 3), angles, float)}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("suffix", ["nc", "NCDF", "netcdf"])
def test_written_by_mdanalysis(suffix, tmp_path):
    path, universe = tmp_path / f"traj.{suffix}", MDAnalysis.Universe.empty(5, trajectory=True, velocities=True)
    universe.dimensions = triclinic_box(*10 * SKEWED)
    with MDAnalysis.Writer(str(path), 5, format="NCDF", velocities=True, scale_velocities=20.455) as writer:
        for frame in zip(ANGSTROMS, VELOCITIES, TIMES, strict=True):
            universe.atoms.positions, universe.atoms.velocities, universe.trajectory.ts.time = frame
            writer.write(universe)
    frames, locations = frames_of(path, atoms=5, step=-2), index(path, atoms=5).locations
    np.testing.assert_allclose(frames.positions, POSITIONS[::-2], rtol=1e-15)
    np.testing.assert_allclose(frames.velocities, VELOCITIES[::-2] / 10, rtol=1e-6)
    np.testing.assert_allclose(frames.box, [SKEWED] * 3, rtol=1e-6)
    assert locations[["step", "time", "velocities"]].tolist() == [(-1, time, True) for time in TIMES]


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("real", [np.float32, np.float64])
def test_every_variable_scaled(version, real, tmp_path):
    stored = (POSITIONS + 1e3).astype(real)
    scales = {"coordinates": 0.5, "time": 4.0, "cell_lengths": 8.0, "cell_angles": 2.0}
    attributes = {name: {"scale_factor": scale} for name, scale in scales.items()}
    others = {"odd": np.ones((6, 3), np.int16), "time": TIMES.astype(real), **cells([5, 10, 15], 45)}
    path = write(tmp_path / "traj.nc", stored, version=version, attributes=attributes, **others)
    frames = frames_of(path, atoms=5, begin=4.0)
    np.testing.assert_allclose(frames.positions, stored[2:].astype(float) / 20, rtol=1e-15)
    np.testing.assert_allclose(frames.box[-1], np.diag([4, 8, 12]), rtol=1e-15)


@pytest.mark.parametrize("variables", [{}, {"time": np.full(6, FILL), **cells(0, 0)}], ids=["absent", "blank"])
def test_no_cell_and_no_time(variables, tmp_path):
    path = write(tmp_path / "traj.nc", **variables)
    frames = frames_of(path, path, atoms=5, warn=pytest.fail)
    np.testing.assert_array_equal(frames.box, np.zeros((12, 3, 3)))
    assert frames.velocities is None
    assert np.isnan(index(path, atoms=5).locations["time"]).all()
    with pytest.raises(InputError, match=r"traj\.nc: frame 0 has no time.*frames\.begin"):
        index(path, atoms=5, begin=0.0)


@pytest.mark.parametrize(("start", "expected"), [(2, [0, 1, 2, 3, 4]), (3, [0, 1, 3, 4, 5])])
def test_a_time_that_two_parts_share_counts_once(start, expected, tmp_path):
    first = write(tmp_path / "a.nc", ANGSTROMS[:3], time=TIMES[:3])
    second = write(tmp_path / "b.nc", ANGSTROMS[start : start + 3], time=TIMES[2:5])
    np.testing.assert_allclose(frames_of(first, second, atoms=5).positions, POSITIONS[expected], rtol=1e-15)


@pytest.mark.parametrize(
    ("stored", "attributes"),
    [
        (np.float32([0.1, 0.2, 0.3]), {}),
        (np.array([0.1, 0.2, 0.1 + 0.2]), {}),
        (np.float32([0.1, 0.2, 0.3]).astype(float), {}),
        (np.float32([100, 200, 300]), {"units": "femtosecond"}),
        (np.float32([1, 2, 3]), {"scale_factor": np.float32(0.1)}),
        (np.float32([0.01, 0.02, 0.03]), {"scale_factor": 10.0}),
    ],
)
def test_times_are_the_decimals_that_were_meant(stored, attributes, tmp_path):
    path = write(tmp_path / "traj.nc", ANGSTROMS[:3], time=stored, attributes={"time": attributes})
    assert index(path, atoms=5).locations["time"].tolist() == [0.1, 0.2, 0.3]


@pytest.mark.parametrize("count", [0, 2, 6, 2**32 - 1])
def test_a_cut_file_loses_its_last_frame_whatever_its_header_counts(count, tmp_path):
    path, warnings = write(tmp_path / "traj.nc", time=TIMES), []
    content = path.read_bytes()
    path.write_bytes(content[:4] + count.to_bytes(4) + content[8:-1])
    np.testing.assert_allclose(frames_of(path, atoms=5, warn=warnings.append).positions, POSITIONS[:5], rtol=1e-15)
    assert "frame 5 is cut short" in warnings[0]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: path.write_bytes(b""), "empty"),
        (lambda path: path.write_text("some text"), "not in NetCDF format"),
        (lambda path: path.write_bytes(b"\x89HDF\r\n\x1a\n" + bytes(500)), "not in HDF5 format"),
        (lambda path: path.write_bytes(path.read_bytes()[:100]), "header is cut short"),
        (lambda path: path.write_bytes(path.read_bytes()[:-330]), "no whole frame"),
        (lambda path: write(path, conventions="AMBERRESTART"), "no variable 'coordinates'"),
        (lambda path: write(path, conventions="CF-1.8"), "not an Amber trajectory"),
        (lambda path: write(path, None, velocities=VELOCITIES), "no variable 'coordinates'"),
        (lambda path: write(path, cell_lengths=np.ones((6, 3))), "no variable 'cell_angles'"),
        (lambda path: write(path, time=np.ones((6, 3))), "'time' has the wrong shape"),
        (lambda path: write(path, attributes={"coordinates": {"units": "bohr"}}), "units of 'bohr'"),
        (lambda path: write(path, attributes={"coordinates": {"scale_factor": 0.0}}), "scale_factor of 0"),
        (lambda path: write(path, **cells(FILL, FILL)), "frame 0 .*no cell has"),
        (lambda path: write(path, np.where(TIMES[:, None, None] == 2, FILL, ANGSTROMS)), "frame 4 .*absurd"),
        (lambda path: write(path, velocities=VELOCITIES * np.inf), "velocity that is not finite"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(spoil, cause, tmp_path):
    spoil(write(tmp_path / "traj.nc"))
    with pytest.raises(InputError, match=rf"traj\.nc: .*{cause}"):
        frames_of(tmp_path / "traj.nc", atoms=5)


def test_wrong_atom_count_names_both(tmp_path):
    with pytest.raises(InputError, match="has 5 atoms, but should have 4"):
        index(write(tmp_path / "traj.nc"), atoms=4)


def test_a_corrected_scale_factor_changes_the_frames_digest(tmp_path):
    digests = []
    for factor in 1.0, 1.0, 1.001:
        path = write(tmp_path / "a.nc", attributes={"coordinates": {"scale_factor": factor}})
        atoms = ANGSTROMS.shape[1]
        digests.append(content_digest(index(path, atoms=atoms), atoms))
    assert digests[0] == digests[1] != digests[2]
