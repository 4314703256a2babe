"""TPRs from before GROMACS 2019 and after 2026 give the system that the same run has in a release's own format."""

import struct
from dataclasses import asdict

import pytest
from numpy.testing import assert_equal

from mdflow.io.topology.tpr import read_tpr
from mdflow.model.system import Unsupported
from tests.data.tpr.older import real, splice
from tests.io.topology.test_tpr import load
from tests.io.topology.test_tpr_damage import atom_count_offset, contents, with_int


def read(tmp_path, data):
    (tmp_path / "topol.tpr").write_bytes(data)
    return read_tpr(tmp_path / "topol.tpr")


@pytest.mark.parametrize("version", range(110, 116))
def test_each_older_version(version):
    system = load(f"landmarks-version-{version}")
    assert [entry.feature for entry in system.unsupported] == ["pull", "electric-field"]
    assert_equal(asdict(system), asdict(load("landmarks-2019")))


def test_an_old_field_of_no_strength_is_no_bias(tmp_path):
    data = splice(contents("landmarks-version-110"), real(3.375), skip=16, remove=4, insert=real(0))
    assert read(tmp_path, data).unsupported == (Unsupported("pull", "pull"),)


def test_implicit_solvent_is_named(tmp_path):
    data = splice(contents("landmarks-version-112"), real(1.375), skip=16, remove=4, insert=struct.pack(">i", 1))
    assert Unsupported("implicit-solvent") in read(tmp_path, data).unsupported


def test_gromacs_2018_writes_any_number_for_true(tmp_path):
    data = contents("landmarks-version-112")
    assert len(read(tmp_path, with_int(data, atom_count_offset(data) + 24, 128)).atoms) == 55


def test_version_139_lacks_the_output_options(tmp_path):
    """No release writes this version, so the test takes those options out of a file from GROMACS 2026."""
    data = contents("cutoff-2026")
    dt, header = data.index(struct.pack(">d", 0.004)), atom_count_offset(data)
    # The cuts are nstcalcenergy, the six output intervals, and the precision of the XTC.
    data = data[: dt - 72] + data[dt - 68 : dt - 32] + data[dt - 8 : dt + 8] + data[dt + 12 :]
    (size,) = struct.unpack_from(">i", data, header + 44)
    data = with_int(with_int(data, header - 24, 139), header + 44, size - 32)
    assert_equal(asdict(read(tmp_path, data)), asdict(load("cutoff-2026")))
