"""Runs that are stopped, killed or short of resources. Each store must end up equal to an undisturbed run's."""

import json
import os
import re
import shutil
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from threading import Barrier

import psutil
import pytest
import xarray as xr

import mdflow
from mdflow.model.errors import RunError
from mdflow.pipeline import batches
from mdflow.pipeline.plan import Plan
from mdflow.store import lease
from mdflow.store.locate import locate
from tests.helpers.processes import CHUNK_FRAMES, FRAMES, alive, chunks_done, long_job, under_way, wait_until
from tests.helpers.support import DEMO, demo, shell

SPLIT = "--tiles", "2,1,1", "--molecule-chunks", 2


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    folder, cache = tmp_path_factory.mktemp("undisturbed"), {}

    def dataset(device, split=False):
        if (device, split) not in cache:
            options = {"tiles": (2, 1, 1), "molecule_chunks": 2} if split else {}
            cache[device, split] = mdflow.run(
                long_job(folder), output=folder / f"{len(cache)}", device=device, **options
            )
        return cache[device, split]

    return dataset


@pytest.fixture
def store(tmp_path):
    return tmp_path / "out.zarr"


@pytest.fixture
def arguments(tmp_path, store, device):
    return "run", long_job(tmp_path), "-o", store, "--device", device, "--chunk-frames", CHUNK_FRAMES[device]


def check_complete(store, expected):
    xr.testing.assert_equal(mdflow.open(store), expected)
    assert not [*store.rglob("*.partial"), *store.glob(".*")]


def check_resumes(arguments, store, expected):
    assert 0 < mdflow.open(store, partial=True).done.sum() < FRAMES
    result = shell(*arguments)
    assert (result.returncode, result.stderr, "Resuming" in result.stdout) == (0, "", True)
    check_complete(store, expected)


def check_fails_with(process, cause):
    stderr = process.communicate()[1]
    assert process.returncode == 1
    assert re.fullmatch(f"mdflow: .*{cause}.*; to resume, run the same command\n", stderr)


@pytest.mark.parametrize(("stop", "workers"), [(signal.SIGINT, 2), (signal.SIGTERM, 1)])
def test_a_signal_stops_everything_and_says_how_to_resume(stop, workers, arguments, store, device, undisturbed):
    with under_way([*arguments, "--workers", workers], store, start_new_session=True) as process:
        children = process.children(recursive=True)
        os.killpg(process.pid, stop)
        check_fails_with(process, "stopped")
    assert not alive(children)
    assert not list(store.glob(".*"))
    check_resumes(arguments, store, undisturbed(device))


@pytest.mark.parametrize("split", [False, True], ids=["whole", "split"])
def test_a_killed_worker_is_replaced_and_the_run_goes_on(split, arguments, store, device, undisturbed):
    split_flags = (*SPLIT, "--chunk-frames", 10) if split else ()
    with under_way([*arguments, "--workers", 2, *split_flags], store) as process:
        victim, _ = process.children()
        victim.kill()
        wait_until(lambda: len(alive(process.children())) == 2 and not alive([victim]), process)
        assert (process.communicate()[1], process.returncode) == ("", 0)
    xr.testing.assert_equal(mdflow.open(store), undisturbed(device, split))


@pytest.mark.parametrize("killed", ["client", "all"])
def test_after_kill_9_the_same_command_finishes(killed, arguments, store, device, undisturbed):
    with under_way([*arguments, "--workers", 2], store) as process:
        children = process.children()
        for victim in [process, *children] if killed == "all" else [process]:
            victim.kill()
        wait_until(lambda: not alive(children))
        check_resumes(arguments, store, undisturbed(device))


def test_a_killed_overwrite_leaves_the_old_store_and_resumes(arguments, store, device, undisturbed):
    old = mdflow.run(demo(frames={"stop": 2}), output=store, device=device).load()
    with under_way([*arguments, "--overwrite"], store / ".mdflow-draft"):
        pass
    xr.testing.assert_identical(mdflow.open(store), old)
    result = shell(*arguments, "--overwrite")
    assert (result.returncode, result.stderr, "Resuming" in result.stdout) == (0, "", True)
    check_complete(store, undisturbed(device))


def test_a_killed_extension_resumes(arguments, store, tmp_path, device, undisturbed):
    """The first store ends inside a chunk, and the longer job has three more replicas."""
    first = {"topology": DEMO / "topol.tpr", "replicas": {"run0": DEMO / "traj.xtc"}, "nonbonded": {"cutoff": 0.4}}
    first |= {"energy": {}, "virial": {}, "forces": {}}
    mdflow.run(first, output=store, device=device, chunk_frames=CHUNK_FRAMES[device])
    with under_way(arguments, store):
        pass
    check_resumes(arguments, store, undisturbed(device))


@pytest.mark.skipif(not hasattr(psutil, "RLIMIT_FSIZE"), reason="no limits on another process")
def test_after_a_full_disk_the_same_command_finishes(arguments, store, device, undisturbed):
    with under_way(arguments, store) as process:
        process.rlimit(psutil.RLIMIT_FSIZE, (20_000, 20_000))
        check_fails_with(process, "out.zarr: cannot be written: File too large")
    check_resumes(arguments, store, undisturbed(device))


def test_a_second_run_is_refused(arguments, store, device, undisturbed):
    with under_way(arguments, store) as first:
        first.suspend()
        for flag in ("--overwrite", "--dry-run"):
            second = shell(*arguments, flag)
            assert second.returncode == 2
            assert f"out.zarr: is in use by another run, process {first.pid} on {socket.gethostname()}" in second.stderr
        first.resume()
        assert (first.communicate()[1], first.returncode) == ("", 0)
    check_complete(store, undisturbed(device))


def test_a_run_that_is_suspended_for_a_minute_loses_its_lease(arguments, store, device, tmp_path):
    other = demo(frames={"step": -1}, forces={})
    with under_way(arguments, store) as suspended:
        suspended.suspend()
        (file,) = store.glob(f"{lease.PREFIX}*")
        os.utime(file, 2 * (time.time() - 61,))
        expected = mdflow.run(other, output=store, device=device, overwrite=True, chunk_frames=1).load()
        suspended.resume()
        check_fails_with(suspended, "out.zarr: this run has lost its lease")
    check_complete(store, expected)


def test_a_changed_input_is_noticed(store, tmp_path):
    trajectory, chunk_frames = shutil.copy(DEMO / "traj.xtc", tmp_path / "traj.xtc"), CHUNK_FRAMES["cpu"]
    arguments = "run", long_job(tmp_path, trajectory), "-o", store, "--device", "cpu", "--chunk-frames", chunk_frames
    with under_way(arguments, store):
        pass
    content = bytearray(original := trajectory.read_bytes())
    content[len(content) // 2] ^= 1
    trajectory.write_bytes(content)
    result, done = shell(*arguments), chunks_done(store)
    assert result.returncode == 2
    assert "differs in its trajectory" in result.stderr
    assert "traj.xtc is new or has changed" in result.stderr
    trajectory.write_bytes(original)
    assert f"Resuming with {chunk_frames * done} frames done" in shell(*arguments).stdout


@pytest.mark.parametrize("workers", [1, 2])
def test_the_local_cluster_listens_only_on_loopback(workers, arguments, store):
    with under_way([*arguments, "--workers", workers, "--dashboard-address", ":0"], store) as process:
        sockets = [connection for member in (process, *process.children()) for connection in member.net_connections()]
    assert {connection.laddr.ip for connection in sockets if connection.status == "LISTEN"} == {"127.0.0.1"}


def write_lease(store, age_seconds=0, **holder):
    store.mkdir()
    this_process = {"host": socket.gethostname(), "process": os.getpid(), "started": psutil.Process().create_time()}
    (file := store / f"{lease.PREFIX}0").write_text(json.dumps(this_process | holder))
    os.utime(file, 2 * (time.time() - age_seconds,))


@pytest.mark.parametrize("holder", [{"host": "elsewhere", "age_seconds": 61}, {"started": 0}], ids=str)
def test_a_lease_expires_without_a_heartbeat_or_when_its_process_ends(holder, store):
    write_lease(store, **holder)
    assert mdflow.run(demo(frames={"stop": 1}), output=store, device="cpu").done.all()


def test_a_recent_lease_from_another_host_is_respected(store):
    write_lease(store, 30, host="elsewhere", process=1 << 30)
    with pytest.raises(mdflow.InputError, match=f"process {1 << 30} on elsewhere"):
        mdflow.run(demo(), output=store, device="cpu")


def test_a_recent_damaged_lease_is_respected(store):
    store.mkdir()
    (store / ".mdflow-lease-0").write_bytes(bytes(60))
    with pytest.raises(mdflow.InputError, match="is in use by another run"):
        mdflow.run(demo(), output=store)


def test_the_heartbeat_keeps_a_lease(store, monkeypatch):
    monkeypatch.setattr(lease, "_HEARTBEAT_SECONDS", 0.01)
    with lease.leased(locate(store)) as held:
        os.utime(file := store / held.key, (0, 0))
        wait_until(lambda: file.stat().st_mtime)
        with pytest.raises(mdflow.InputError, match="in use"):
            lease.check_not_leased(locate(store))


def test_only_one_of_several_simultaneous_runs_gets_the_lease(store):
    barrier = Barrier(4)

    def contend(_):
        barrier.wait()
        try:
            return stack.enter_context(lease.leased(locate(store)))
        except mdflow.InputError:
            return None

    with ExitStack() as stack, ThreadPoolExecutor(4) as pool:
        (winner,) = filter(None, pool.map(contend, range(4)))
        winner.check()


@pytest.mark.parametrize("split", [False, True], ids=["whole", "split"])
def test_batches_shrink_when_memory_runs_short(split, store, tmp_path, monkeypatch, caplog, undisturbed):
    expected, read = undisturbed("cpu", split), Plan.read

    def read_at_most_three_frames(plan, index, backend=None, **options):
        if len(index) > 3:
            raise MemoryError
        return read(plan, index, backend, **options)

    monkeypatch.setattr(Plan, "read", read_at_most_three_frames)
    options = {"tiles": (2, 1, 1), "molecule_chunks": 2} if split else {}
    with caplog.at_level("INFO", "mdflow"):
        mdflow.run(long_job(tmp_path), output=store, device="cpu", workers=1, **options)
    assert "batches are smaller" in caplog.text
    check_complete(store, expected)


def test_no_memory_for_one_frame_is_a_clear_error(store, monkeypatch):
    monkeypatch.setattr(batches, "_PAUSE_SECONDS", 0)
    monkeypatch.setattr("mdflow.pipeline.pipeline.Pipeline.compute", lambda *_: bytearray(1 << 60))
    with pytest.raises(RunError, match=r"memory ran out even for one frame.*--tiles"):
        mdflow.run(demo(frames={"stop": 4}), output=store, device="cpu", workers=1)


@pytest.mark.gpu
def test_batches_shrink_when_the_gpu_fills_up(store, tmp_path, caplog, undisturbed, monkeypatch):
    """The limit imitates another program that takes the GPU's memory after the batches have been sized.

    It leaves room for a few frames.
    """
    import cupy

    expected, read, pool = undisturbed("gpu"), Plan.read, cupy.get_default_memory_pool()

    def read_under_a_memory_limit(plan, index, backend=None, **options):
        if backend and not pool.get_limit():
            pool.free_all_blocks()
            pool.set_limit(pool.total_bytes() + (8 << 20))
        return read(plan, index, backend, **options)

    monkeypatch.setattr(Plan, "read", read_under_a_memory_limit)
    try:
        with caplog.at_level("INFO", "mdflow"):
            mdflow.run(long_job(tmp_path), output=store, device="gpu", workers=1, chunk_frames=100)
    finally:
        pool.set_limit(0)
    assert "batches are smaller" in caplog.text
    check_complete(store, expected)
