"""Whatever bytes the TPR reader gets, it gives a valid system or one `InputError` that names the file."""

import random
import struct

import numpy as np
import pytest

from mdflow.io.topology.tpr import read_tpr
from mdflow.model.errors import InputError
from tests.io.topology.test_tpr import DATA

pytestmark = pytest.mark.filterwarnings("error")

NAMES = ("plain-2019", "crowded-2019", "plain-2022-double", "plain-2026", "crowded-2026", "landmarks-version-110")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "bad.tpr"


def contents(name):
    return (DATA / f"{name}.tpr").read_bytes()


def assert_refused(path, data, cause):
    path.write_bytes(data)
    with pytest.raises(InputError, match=cause) as caught:
        read_tpr(path)
    assert str(caught.value).startswith(f"{path}: ")


def with_int(data, offset, value):
    return data[:offset] + struct.pack(">i", value) + data[offset + 4 :]


def atom_count_offset(data):
    """Return the offset of the header's atom count. The version is 24 bytes before it, and the size of a real 28."""
    return data.index(b"release") + 8


def test_a_missing_file_and_a_folder(path, tmp_path):
    for unreadable in path, tmp_path:
        with pytest.raises(InputError, match=f"{unreadable.name}: cannot be read"):
            read_tpr(unreadable)


@pytest.mark.parametrize(
    ("data", "cause"),
    [(b"", "empty"), (b"integrator = md\n" * 9, "not a GROMACS TPR"), (bytes(99), "not a GROMACS TPR")],
)
def test_other_kinds_of_file(path, data, cause):
    assert_refused(path, data, cause)


@pytest.mark.parametrize(
    ("offset", "value", "cause"),
    [
        (-24, 109, "version 109 is too old.*gmx convert-tpr -s OLD.tpr -nsteps 0"),
        (-24, 140, "version 140 is too new.*gmx grompp"),
        (-28, 2, "reals of 2 bytes"),
        (0, -1, "out of range"),
        (0, 10**8, "counts of atoms disagree"),
        (0, 2**31 - 1, "takes at most"),
        (16, 0, "lacks its run parameters"),
    ],
)
def test_a_wrong_header(path, offset, value, cause):
    data = contents("plain-2026")
    assert_refused(path, with_int(data, atom_count_offset(data) + offset, value), cause)


def test_a_modified_gromacs(path):
    assert_refused(path, contents("plain-2026").replace(b"release", b"patched"), "modified GROMACS.*patched")


@pytest.mark.parametrize("number", [31, 97])
def test_an_unknown_interaction_type_is_not_called_damage(path, number):
    data = contents("plain-2026")
    offset = data.index(struct.pack(">4i", *[37] * 4))
    assert_refused(path, with_int(data, offset, number), rf"^(?!.*damaged).*number {number} .*modified GROMACS")


def test_a_beta_of_2020_which_spread_each_byte_over_four(path):
    data = contents("plain-2022")
    tag = atom_count_offset(data)
    (size,) = struct.unpack_from(">q", data, tag + 40)
    body = np.frombuffer(data, np.uint8, size, tag + 48).astype(">u4").tobytes()
    assert_refused(path, with_int(data[: tag + 48], tag - 24, 119) + body, "beta of GROMACS 2020")


def test_modules_nested_without_end(path):
    data = contents("plain-2019")
    key = struct.pack(">2i", 15, 14) + b"applied-forces\0\0"
    nested = struct.pack(">2i", ord("A"), 1) * 5000
    assert_refused(path, data[: data.index(key)] + key + nested, "nested too deeply")


@pytest.mark.parametrize("name", NAMES)
def test_bytes_after_the_end(path, name):
    assert_refused(path, contents(name) + bytes(8), "damaged")


@pytest.mark.parametrize("name", NAMES)
def test_a_file_cut_short(path, name):
    data = contents(name)
    # The last three bytes may be padding.
    for size in [15, 50, len(data) - 4, *random.Random(name).sample(range(15, len(data) - 3), 30)]:
        assert_refused(path, data[:size], "cut short")


@pytest.mark.parametrize("name", NAMES)
def test_random_damage(path, name):
    data, rng = contents(name), random.Random(name)
    patches = [struct.pack(">i", value) for value in (-1, 0, 1, 77, 2**31 - 1, -(2**31), 0x7F800001)]
    refused = 0
    for _ in range(100):
        patch = rng.choice([rng.choice(patches), rng.randbytes(1), rng.randbytes(16)])
        offset = rng.randrange(len(data) - len(patch))
        path.write_bytes(data[:offset] + patch + data[offset + len(patch) :])
        try:
            system = read_tpr(path)
        except InputError as error:
            assert str(error).startswith(f"{path}: ")
            assert "\n" not in str(error)
            refused += 1
        else:
            assert_indices_in_range(system)
    assert 0 < refused < 100


def assert_indices_in_range(system):
    """Damage to a value can pass unseen, but it must not send a kernel outside an array."""
    field, count = system.force_field, len(system.atoms)
    groups = [group for group in (*field.bonded, *field.sites, field.cmap, field.restraints) if group is not None]
    lists = [field.exclusions.indices, system.constraints.pairs, system.constraints.waters]
    for atoms in lists + [group.atoms for group in groups]:
        assert ((atoms >= 0) & (atoms < count)).all()
    assert ((field.lj_types >= 0) & (field.lj_types < len(field.lj_table))).all()
    assert field.exclusions.offsets[count] == len(field.exclusions.indices)
    assert all(np.isfinite(group.parameters).all() for group in (*field.bonded, *field.sites))
