"""Tests of stores at URLs, on servers that the tests start. tests/conftest.py keeps them away from any other."""

import math
import os
import uuid

import pytest
import xarray as xr

import mdflow
from mdflow.cli.commands import app
from mdflow.model.errors import RunError, without_credentials
from mdflow.store.lease import leased
from mdflow.store.locate import locate
from tests.helpers.growth import demo_bytes
from tests.helpers.support import DEMO, shell

s3fs = pytest.importorskip("s3fs")
pytest.importorskip("moto")
from werkzeug.middleware.shared_data import SharedDataMiddleware  # noqa: E402
from werkzeug.wrappers import Request, Response  # noqa: E402

from tests.helpers.servers import S3, serving  # noqa: E402

JOB = {"topology": DEMO / "topol.tpr", "trajectory": DEMO / "traj.xtc", "frames": {"stop": 6}, "energy": {}}
JOB |= {"nonbonded": {"cutoff": 0.4}}
OPTIONS = {"device": "cpu", "chunk_frames": 2}


@pytest.fixture(scope="module")
def server():
    with serving(s3 := S3()) as address, pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL", f"http://{address}")
        s3fs.S3FileSystem.clear_instance_cache()
        yield s3
        s3fs.S3FileSystem.clear_instance_cache()


@pytest.fixture
def files(server):
    return s3fs.S3FileSystem(use_listings_cache=False)


@pytest.fixture
def url(files):
    files.mkdir(bucket := uuid.uuid4().hex)
    return f"s3://{bucket}/runs/out.zarr"


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    mdflow.run(JOB, output=(path := tmp_path_factory.mktemp("buckets") / "out.zarr"), **OPTIONS)
    return path


def outputs_of(store, folder, capsys):
    """Return the texts that `info` and `export` make of a store."""
    app(["info", str(store)], standalone_mode=False)
    app(["export", str(store), "energy", "-o", str(folder / "a.csv")], standalone_mode=False)
    return capsys.readouterr().out.partition(": ")[2], (folder / "a.csv").read_text()


def test_worker_processes_write_to_a_bucket_and_every_command_reads_it(url, files, local, tmp_path, capsys):
    expected = mdflow.open(local)
    xr.testing.assert_identical(mdflow.run(JOB, output=url, workers=2, **OPTIONS), expected)
    xr.testing.assert_identical(xr.open_zarr(url).potential.variable, expected.potential.variable)
    assert outputs_of(url, tmp_path, capsys) == outputs_of(local, tmp_path, capsys)
    app(["report", url, "-o", str(tmp_path / "a.html")], standalone_mode=False)
    assert f"{expected.potential.mean().values:,.0f}"[:5] in (tmp_path / "a.html").read_text()
    contents = files.cat(files.find(url))
    assert {name.partition("out.zarr/")[2] for name in contents} == {
        str(file.relative_to(local)) for file in local.rglob("*") if file.is_file()
    }
    for secret in os.environ["AWS_ACCESS_KEY_ID"], os.environ["AWS_SECRET_ACCESS_KEY"]:
        assert not any(secret.encode() in content for content in contents.values())


def test_a_store_in_a_bucket_is_extended_repaired_and_replaced(url, files, local, tmp_path, evaluated):
    (xtc := tmp_path / "traj.xtc").write_bytes(demo_bytes(0, 5))
    mdflow.run(JOB | {"trajectory": xtc}, output=url, **OPTIONS)
    files.rm(f"{url}/energy/c/0/0")
    files.pipe(f"{url}/notes.txt", b"mine")
    with pytest.raises(mdflow.InputError, match="is damaged: 'energy'"):
        mdflow.open(url)
    evaluated.clear()
    extended = mdflow.run(JOB, output=url, **OPTIONS)
    assert sorted(evaluated) == [0, 1, 5]
    xr.testing.assert_identical(extended.energy, mdflow.open(local).energy)

    replaced = mdflow.run(JOB | {"frames": {"start": 2, "stop": 3}}, output=url, overwrite=True, **OPTIONS)
    assert replaced.potential.values == mdflow.open(local).potential.values[2]
    assert len(files.find(f"{url}/potential/c")) == 1
    assert {name.rpartition("/")[2] for name in files.ls(url)} == {*replaced.variables, "zarr.json", "notes.txt"}
    with pytest.raises(mdflow.InputError, match="has been overwritten"):
        extended.potential.load()


def test_a_short_outage_is_survived_and_a_long_one_is_resumed(url, server, local, evaluated, monkeypatch):
    server.outage_at, server.outage_requests = "potential/c/2", math.inf
    with monkeypatch.context() as patch, pytest.raises(RunError, match=r"out\.zarr: cannot be written"):
        patch.setattr(s3fs.S3FileSystem, "retries", 1)
        mdflow.run(JOB, output=url, **OPTIONS)
    server.failures_left = 0
    assert 0 < mdflow.open(url, partial=True).done.sum() < 6

    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "2")
    s3fs.S3FileSystem.clear_instance_cache()
    server.outage_at, server.outage_requests = "potential/c/2", 1
    evaluated.clear()
    xr.testing.assert_identical(mdflow.run(JOB, output=url, **OPTIONS), mdflow.open(local))
    assert (server.outage_at, server.failures_left) == (None, 0)
    assert len(evaluated) < 6
    s3fs.S3FileSystem.clear_instance_cache()


def test_a_bucket_has_leases_too_and_other_objects_are_left_alone(url, files):
    with leased(locate(url)), pytest.raises(mdflow.InputError, match="is in use by another run"):
        mdflow.run(JOB, output=url)
    with pytest.raises(mdflow.InputError, match="cannot be read: No such file"):
        mdflow.open(url)
    files.pipe(f"{url}/thesis.tex", b"mine")
    with pytest.raises(mdflow.InputError, match="is not an mdflow store"):
        mdflow.run(JOB, output=url, overwrite=True)
    with pytest.raises(mdflow.InputError, match=r"absent/out\.zarr: cannot be written: .*bucket does not exist"):
        mdflow.run(JOB, output="s3://absent/out.zarr")


def test_a_web_server_is_read_and_the_password_in_its_url_is_never_shown(local, tmp_path, capsys):
    site = SharedDataMiddleware(Response("", 404), {"/out.zarr": str(local)})

    @Request.application
    def guarded(request):
        return site if request.authorization.password == "hunter2" else Response("", 401)

    with serving(guarded) as address:
        url = f"http://me:hunter2@{address}/out.zarr"
        xr.testing.assert_identical(dataset := mdflow.open(url), mdflow.open(local))
        assert "hunter2" not in str(dataset.encoding)
        app(["info", url], standalone_mode=False)
        assert capsys.readouterr().out.startswith(f"http://{address}/out.zarr: 6 of 6 frames")
        for arguments in ["export", url, "absent", "-o", tmp_path / "a.csv"], ["info", url.replace("2@", "23@")]:
            with pytest.raises(mdflow.InputError) as error:
                app(list(map(str, arguments)), standalone_mode=False)
            assert "hunter" not in repr(error.value)


def test_credentials_that_a_library_quotes_are_not_shown(server):
    result = shell("run", DEMO / "topol.tpr", DEMO / "traj.xtc", "-o", "s3://MYKEY:hunter/tiger@bucket/out.zarr")
    (line,) = result.stderr.splitlines()
    assert (result.returncode, line.startswith("mdflow: error: s3://bucket/out.zarr: cannot be")) == (2, True)
    assert not any(secret in line + result.stdout for secret in ("MYKEY", "hunter", "tiger"))


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("a://user:p@ss/word@host/x.zarr: fails", "a://host/x.zarr: fails"),
        ("a://token@host:80/x.zarr?sig=abc&key=def fails", "a://host:80/x.zarr fails"),
        ("a://host:80/run@300K.zarr", "a://host:80/run@300K.zarr"),
        ("a://bucket/run@300K.zarr: why?", "a://bucket/run@300K.zarr: why?"),
    ],
)
def test_only_credentials_are_taken_out_of_a_url(text, shown):
    assert without_credentials(text) == shown
