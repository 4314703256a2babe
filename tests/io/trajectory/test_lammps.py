"""LAMMPS's text dumps, and their units."""

import numpy as np
import pytest

from mdflow import InputError
from tests.helpers import writers
from tests.helpers.support import DATA, frames_in, frames_of, index, job_of
from tests.io.trajectory.test_structures import FILES, WATER


@pytest.fixture
def argon(tmp_path):
    return {"topology": writers.write_names(tmp_path, 12), "positions": {}}


def test_a_dump_that_states_its_units():
    path = FILES / "custom.lammpstrj"
    last = np.loadtxt(path.read_text().splitlines()[-12:])[::-1]
    frames = frames_of(path, atoms=12)
    assert last[:, 1].tolist() == list(range(1, 13))
    np.testing.assert_allclose(frames.positions[-1], last[:, 2:5] / 10)
    np.testing.assert_allclose(frames.velocities[-1], last[:, 5:] * 100)
    np.testing.assert_allclose(frames.box[-1], [[1.4, 0, 0], [0.25, 1.3, 0], [-0.15, 0.1, 1.2]])
    assert index(path, atoms=12).locations[["step", "time"]].tolist() == [(0, 0), (500, 1), (1000, 2)]


def test_scaled_coordinates_without_bonds_need_the_units(argon):
    keys = argon | {"trajectory": FILES / "scaled.lammpstrj"}
    with pytest.raises(InputError, match=r"scaled\.lammpstrj: does not state its units.*input\.lammps_units"):
        job_of(keys)
    frames = frames_in(keys | {"input": {"lammps_units": "real"}})
    np.testing.assert_allclose(frames.positions, frames_of(FILES / "custom.lammpstrj", atoms=12).positions, atol=2e-6)


@pytest.mark.parametrize("topology", [WATER / "topol.tpr", FILES / "water.gro"], ids=["lengths", "names"])
def test_the_bonds_show_the_unit_of_length(topology, tmp_path):
    frames, path = frames_of(WATER / "traj.xtc", atoms=402), tmp_path / "dump.water"
    keys = {"topology": topology, "trajectory": path, "positions": {}}
    for unit in 0.1, 1:
        writers.write_dump(path, frames.positions, frames.box[0], unit)
        np.testing.assert_allclose(frames_in(keys).positions, frames.positions, atol=1e-6)
    writers.write_dump(path, frames.positions, frames.box[0], unit=0.0529177)
    with pytest.raises(InputError, match="does not state its units"):
        job_of(keys)


def test_a_topology_in_reduced_units_takes_the_numbers_as_they_are(tmp_path):
    gsd = DATA / "hoomd/tail/traj.gsd"
    keys = {"topology": gsd, "trajectory": gsd, "positions": {}}
    frames = frames_in(keys)
    path = writers.write_dump(tmp_path / "melt.dump", frames.positions, frames.box[0], unit=1)
    np.testing.assert_allclose(frames_in(keys | {"trajectory": path}).positions, frames.positions, rtol=1e-5)


@pytest.mark.parametrize(
    ("old", "new", "keys", "cause"),
    [
        ("real", "lj", {}, "only 'lj' and a GSD topology"),
        ("real", "electron", {}, "units 'electron'"),
        ("real", "metal", {"lammps_units": "real"}, "states LAMMPS's units 'metal'"),
        ("pp pp pp", "pp pp ff", {}, "periodic along only some axes"),
        ("xy xz yz", "abc origin", {}, "general triclinic"),
        ("type id", "type mol", {}, "needs the columns id"),
        ("\n1 11 ", "\n1 12 ", {}, "frame 0 .*same ID"),
        ("\n1 11 ", "\n11 ", {}, "frame 0 .*does not have 8 values"),
    ],
)
def test_refusals(old, new, keys, cause, argon, tmp_path):
    (path := tmp_path / "a.dump").write_text((FILES / "custom.lammpstrj").read_text().replace(old, new))
    with pytest.raises(InputError, match=rf"a\.dump: .*{cause}"):
        job_of(argon | {"trajectory": path, "input": keys})
