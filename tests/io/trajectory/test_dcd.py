"""DCD files as OpenMM and MDAnalysis write them, and with other programs' habits."""

import struct

import numpy as np
import pytest
from MDAnalysis.lib.formats.libdcd import DCDFile
from MDAnalysis.lib.mdamath import triclinic_box
from scipy.io import FortranFile
from scipy.linalg import sqrtm

from mdflow import InputError
from tests.helpers.support import SKEWED, frames_of, index

ANGSTROMS = np.random.default_rng(3).uniform(-20, 40, (6, 5, 3)).astype(np.float32)
POSITIONS = ANGSTROMS.astype(float) / 10
IN_DEGREES = triclinic_box(*10 * SKEWED)[[0, 5, 1, 4, 3, 2]]
SHAPE = sqrtm(100 * SKEWED @ SKEWED.T)
TWO_FS = 0.002 / 0.04888821
CPPTRAJ = "Cpptraj Generated dcd file."
FRAME_BYTES = 56 + 3 * (8 + 4 * 5)


def write(path, angstroms=ANGSTROMS, cell=IN_DEGREES, *, istart=500, nsavc=50, delta=TWO_FS, remarks="test"):
    with DCDFile(str(path), "w") as file:
        file.write_header(remarks, angstroms.shape[1], istart, nsavc, delta, cell is not None)
        for frame in angstroms:
            file.write(frame, cell)
    return path


def patch(path, offset, content):
    data = bytearray(path.read_bytes())
    data[offset : offset + len(content)] = content
    path.write_bytes(data)
    return path


def with_setting(path, place, value):
    return patch(path, 8 + 4 * place, struct.pack("i", value))


def write_fortran(path, order="<", marker="u4", xplor=False):
    clock = struct.pack(f"{order}d9i", TWO_FS, *[0] * 9) if xplor else struct.pack(f"{order}fi32xi", TWO_FS, 1, 24)
    records = [b"CORD" + struct.pack(f"{order}3i24x", 6, 500, 50) + clock, struct.pack(f"{order}i80x", 1)]
    records.append(struct.pack(f"{order}i", 5))
    for frame in ANGSTROMS:
        records += [] if xplor else [IN_DEGREES.astype(f"{order}f8").tobytes()]
        records += [axis.astype(f"{order}f4").tobytes() for axis in frame.T]
    with FortranFile(path, "w", order + marker) as file:
        for record in records:
            file.write_record(np.frombuffer(record, np.uint8))
    return path


@pytest.fixture
def dcd(tmp_path):
    return write(tmp_path / "traj.dcd")


@pytest.mark.parametrize("box", [SKEWED, np.diag([2.0, 3.0, 4.0]), np.zeros((3, 3))], ids=["skewed", "right", "none"])
def test_written_by_openmm(box, tmp_path):
    app = pytest.importorskip("openmm.app")
    topology, path = app.Topology(), tmp_path / "traj.DCD"
    residue = topology.addResidue("X", topology.addChain())
    for _ in range(5):
        topology.addAtom("X", None, residue)
    if box.any():
        topology.setPeriodicBoxVectors(box.tolist())
    with path.open("wb") as file:
        writer = app.DCDFile(file, topology, 0.002, firstStep=125, interval=125)
        for frame in POSITIONS:
            writer.writeModel(frame)
    frames, locations = frames_of(path, atoms=5), index(path, atoms=5).locations
    np.testing.assert_allclose(frames.positions, POSITIONS, rtol=1e-15)
    np.testing.assert_allclose(frames.box, [box] * 6, rtol=1e-14)
    assert locations[["step", "time"]].tolist() == [(125 * n, 0.25 * n) for n in range(1, 7)]


def test_a_choice_of_frames_by_time(dcd):
    frames = frames_of(dcd, atoms=5, begin=1.1, end=1.5, step=-2)
    np.testing.assert_allclose(frames.positions, POSITIONS[[5, 3, 1]], rtol=1e-15)


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("xplor", [False, True])
@pytest.mark.parametrize("marker", ["u4", "u8"])
def test_byte_orders_and_headers(order, xplor, marker, tmp_path):
    path = write_fortran(tmp_path / "traj.dcd", order, marker, xplor)
    frames = frames_of(path, atoms=5)
    np.testing.assert_allclose(frames.positions, POSITIONS, rtol=1e-15)
    np.testing.assert_allclose(frames.box[-1], 0 if xplor else SKEWED, rtol=1e-6)
    assert index(path, atoms=5).locations["time"][-1] == pytest.approx(1.5)


def test_a_title_whose_length_is_misstated(dcd):
    for offset in (92, 340):
        patch(dcd, offset, struct.pack("i", 164))
    np.testing.assert_allclose(frames_of(dcd, atoms=5).positions, POSITIONS, rtol=1e-15)


@pytest.mark.parametrize("version", [21, 24, 27, 36])
@pytest.mark.parametrize(("length", "angle"), [(100, 90), (100, 0), (0, 1)])
def test_right_angles_and_empty_cells_in_any_version(version, length, angle, tmp_path):
    path = write(tmp_path / "traj.dcd", cell=[length, angle, 2 * length, angle, angle, 3 * length])
    box = frames_of(with_setting(path, 19, version), atoms=5).box[0]
    np.testing.assert_allclose(box, np.diag([0.1, 0.2, 0.3]) * length, rtol=1e-15)


def test_a_cell_in_the_old_order_whose_length_looks_like_a_right_angle(tmp_path):
    path = write(tmp_path / "traj.dcd", cell=[90, 90, 50, 90, 90, 120])
    box = frames_of(with_setting(path, 19, 21), atoms=5).box[0]
    np.testing.assert_allclose(box, [[9, 0, 0], [-4.5, 4.5 * 3**0.5, 0], [0, 0, 5]], atol=1e-12)


def test_cpptraj_s_cosines_are_told_from_a_slightly_skewed_shape_matrix(tmp_path):
    def box(gamma, beta, alpha):
        path = write(tmp_path / "traj.dcd", cell=[40, gamma, 41, beta, alpha, 42], remarks=CPPTRAJ)
        return frames_of(with_setting(path, 19, 35), atoms=5).box[0]

    cosines = np.cos(np.radians([88.5, 91.25, 89]))
    np.testing.assert_allclose(triclinic_box(*box(*cosines)), [4, 4.1, 4.2, 89, 91.25, 88.5], rtol=1e-6)
    with pytest.raises(InputError, match="may be CHARMM's shape matrix"):
        box(0.02, -0.03, 0.01)


def test_atoms_turn_with_a_shape_matrix(tmp_path):
    fractions = np.random.default_rng(4).random((2, 5, 3))
    path = write(tmp_path / "traj.dcd", fractions @ SHAPE, SHAPE[np.tril_indices(3)], remarks="* TITLE")
    frames = frames_of(with_setting(path, 19, 36), atoms=5)
    np.testing.assert_allclose(frames.box, [SKEWED] * 2, rtol=1e-12)
    np.testing.assert_allclose(frames.positions, fractions @ SKEWED, atol=1e-6)


@pytest.mark.parametrize("count", [0, 2, 1000])
def test_the_size_of_the_file_counts_the_frames(dcd, count):
    warnings = []
    assert len(index(with_setting(dcd, 0, count), atoms=5, warn=warnings.append)) == 6
    assert ["of the 1,000 frames that its header counts" in warning for warning in warnings] == [True] * (count > 6)


def test_a_cut_file_loses_its_last_frame(dcd):
    dcd.write_bytes(dcd.read_bytes()[:-1])
    warnings = []
    np.testing.assert_allclose(frames_of(dcd, atoms=5, warn=warnings.append).positions, POSITIONS[:5], rtol=1e-15)
    assert "frame 5 is cut short" in warnings[0]


@pytest.mark.parametrize(
    ("header", "last_step"),
    [
        ({"istart": 0, "nsavc": 1, "delta": 1.0}, -1),
        ({"istart": 1, "nsavc": 1, "delta": TWO_FS / 2, "remarks": CPPTRAJ}, -1),
        ({"remarks": "Written by LAMMPS"}, 750),
        ({"delta": 0.0}, 750),
    ],
)
def test_headers_that_give_no_time(header, last_step, tmp_path):
    path = write(tmp_path / "traj.dcd", **header)
    locations = index(path, atoms=5, warn=pytest.fail).locations
    assert np.isnan(locations["time"]).all()
    assert locations["step"][-1] == last_step
    with pytest.raises(InputError, match=r"traj\.dcd: frame 0 has no time.*frames\.end"):
        index(path, atoms=5, end=3.0)


@pytest.mark.parametrize(
    ("header", "times"),
    [
        ({"istart": 1, "nsavc": 1, "delta": TWO_FS / 2, "remarks": "Created by OpenMM"}, [0.001, 0.002, 0.003]),
        ({"istart": 1, "nsavc": 1, "remarks": CPPTRAJ}, [0.002, 0.004, 0.006]),
        ({"istart": 50, "nsavc": 50}, [0.1, 0.2, 0.3]),
    ],
)
def test_a_clock_that_may_be_real_is_kept_as_decimals(header, times, tmp_path):
    assert index(write(tmp_path / "traj.dcd", ANGSTROMS[:3], **header), atoms=5).locations["time"].tolist() == times


@pytest.mark.parametrize("remarks", ["test", "Written by LAMMPS"])
def test_a_frame_that_two_parts_share_counts_once(remarks, tmp_path):
    first = write(tmp_path / "a.dcd", ANGSTROMS[:3], remarks=remarks)
    second = write(tmp_path / "b.dcd", ANGSTROMS[2:], istart=600, remarks=remarks)
    np.testing.assert_allclose(frames_of(first, second, atoms=5, warn=pytest.fail).positions, POSITIONS, rtol=1e-15)


def test_parts_that_restart_their_clock_lose_nothing(tmp_path):
    parts, warnings = [write(tmp_path / f"{n}.dcd", ANGSTROMS[n : n + 1]) for n in range(6)], []
    np.testing.assert_allclose(frames_of(*parts, atoms=5, warn=warnings.append).positions, POSITIONS, rtol=1e-15)
    assert "repeats the time" in warnings[0]


@pytest.mark.parametrize(
    ("place", "content", "cause"),
    [
        (0, b"\1", "record lengths"),
        (FRAME_BYTES - 4, b"\1", "record lengths"),
        (4, struct.pack("d", -1), "no cell has"),
        (12, struct.pack("d", 179), "no cell has"),
        (60, struct.pack("f", np.nan), "not finite.* atom 0"),
    ],
)
def test_damage_names_its_frame(dcd, place, content, cause):
    patch(dcd, dcd.stat().st_size - 3 * FRAME_BYTES + place, content)
    with pytest.raises(InputError, match=rf"traj\.dcd: frame 3 .*{cause}"):
        frames_of(dcd, atoms=5)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: path.write_bytes(b""), "empty"),
        (lambda path: path.write_text("some text"), "not in DCD format"),
        (lambda path: path.write_bytes(path.read_bytes()[:200]), "header is cut short"),
        (lambda path: path.write_bytes(path.read_bytes()[:400]), "no whole frame"),
        (lambda path: write(path, ANGSTROMS[:, :4]), "has 4 atoms, but should have 5"),
        (lambda path: patch(path, 88, b"\1"), "record lengths in its DCD header"),
        (lambda path: patch(path, 4, b"VELD"), "of velocities"),
        (lambda path: with_setting(path, 8, 2), "fixed atoms"),
        (lambda path: with_setting(path, 11, 1), "fourth dimension"),
        (lambda path: with_setting(path, 19, 35), "shape matrix, but no CHARMM title"),
        (lambda path: with_setting(write(path, remarks="* TITLE"), 19, 36), "no cell has its shape matrix"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(dcd, spoil, cause):
    spoil(dcd)
    with pytest.raises(InputError, match=rf"traj\.dcd: .*{cause}"):
        frames_of(dcd, atoms=5)


def test_hoomds_lengths_pass_unscaled(dcd, tmp_path):
    path, atoms = tmp_path / "hoomd.dcd", ANGSTROMS.shape[1]
    write(path, remarks="Created by HOOMD")
    unscaled, scaled = frames_of(path, atoms=atoms), frames_of(dcd, atoms=atoms)
    np.testing.assert_array_equal(unscaled.positions, ANGSTROMS)
    np.testing.assert_allclose(unscaled.box, 10 * scaled.box)


def test_frames_larger_than_one_read(tmp_path):
    angstroms = np.random.default_rng(1).uniform(0, 50, (5, 500_000, 3)).astype(np.float32)
    write(tmp_path / "large.dcd", angstroms)
    frames = frames_of(tmp_path / "large.dcd", atoms=500_000)
    np.testing.assert_array_equal(frames.positions, 0.1 * angstroms.astype(float))
    np.testing.assert_array_equal(frames.box, frames.box[[0] * 5])
