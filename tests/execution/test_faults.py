"""Whatever happens to a run, its store ends with the bits of an undisturbed one."""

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
from tests.helpers.processes import CHUNK_FRAMES, FRAMES, alive, chunks_done, long_job, under_way, wait_until
from tests.helpers.support import DEMO, demo, shell

SPLIT = "--tiles", "2,1,1", "--molecule-chunks", 2


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    folder, known = tmp_path_factory.mktemp("undisturbed"), {}

    def dataset(device, split=False):
        if (device, split) not in known:
            keys = {"tiles": (2, 1, 1), "molecule_chunks": 2} if split else {}
            known[device, split] = mdflow.run(long_job(folder), output=folder / f"{len(known)}", device=device, **keys)
        return known[device, split]

    return dataset


@pytest.fixture
def store(tmp_path):
    return tmp_path / "out.zarr"


@pytest.fixture
def words(tmp_path, store, device):
    return "run", long_job(tmp_path), "-o", store, "--device", device, "--chunk-frames", CHUNK_FRAMES[device]


def check_whole(store, expected):
    xr.testing.assert_equal(mdflow.open(store), expected)
    assert not [*store.rglob("*.partial"), *store.glob(".*")]


def check_resumes(words, store, expected):
    assert 0 < mdflow.open(store, partial=True).done.sum() < FRAMES
    result = shell(*words)
    assert (result.returncode, result.stderr, "Resuming" in result.stdout) == (0, "", True)
    check_whole(store, expected)


def check_said(process, cause):
    said = process.communicate()[1]
    assert process.returncode == 1
    assert re.fullmatch(f"mdflow: .*{cause}.*; to resume, run the same command\n", said)


@pytest.mark.parametrize(("stop", "workers"), [(signal.SIGINT, 2), (signal.SIGTERM, 1)])
def test_a_signal_stops_everything_and_says_how_to_resume(stop, workers, words, store, device, undisturbed):
    with under_way([*words, "--workers", workers], store, start_new_session=True) as process:
        children = process.children(recursive=True)
        os.killpg(process.pid, stop)
        check_said(process, "stopped")
    assert not alive(children)
    assert not list(store.glob(".*"))
    check_resumes(words, store, undisturbed(device))


@pytest.mark.parametrize("split", [False, True], ids=["whole", "split"])
def test_a_killed_worker_is_replaced_and_the_run_goes_on(split, words, store, device, undisturbed):
    more = (*SPLIT, "--chunk-frames", 10) if split else ()
    with under_way([*words, "--workers", 2, *more], store) as process:
        victim, _ = process.children()
        victim.kill()
        wait_until(lambda: len(alive(process.children())) == 2 and not alive([victim]), process)
        assert (process.communicate()[1], process.returncode) == ("", 0)
    xr.testing.assert_equal(mdflow.open(store), undisturbed(device, split))


@pytest.mark.parametrize("whom", ["client", "all"])
def test_after_kill_9_the_same_command_finishes(whom, words, store, device, undisturbed):
    with under_way([*words, "--workers", 2], store) as process:
        children = process.children()
        for victim in [process, *children] if whom == "all" else [process]:
            victim.kill()
        wait_until(lambda: not alive(children))
        check_resumes(words, store, undisturbed(device))


@pytest.mark.skipif(not hasattr(psutil, "RLIMIT_FSIZE"), reason="no limits on another process")
def test_after_a_full_disk_the_same_command_finishes(words, store, device, undisturbed):
    with under_way(words, store) as process:
        process.rlimit(psutil.RLIMIT_FSIZE, (20_000, 20_000))
        check_said(process, "out.zarr: cannot be written: File too large")
    check_resumes(words, store, undisturbed(device))


def test_a_second_run_is_refused(words, store, device, undisturbed):
    with under_way(words, store) as first:
        first.suspend()
        for flag in ("--overwrite", "--dry-run"):
            second = shell(*words, flag)
            assert second.returncode == 2
            assert f"out.zarr: is in use by another run, process {first.pid} on {socket.gethostname()}" in second.stderr
        first.resume()
        assert (first.communicate()[1], first.returncode) == ("", 0)
    check_whole(store, undisturbed(device))


def test_a_run_that_wakes_after_a_minutes_silence_has_lost_the_store(words, store, device, tmp_path):
    other = demo(frames={"step": -1}, forces={})
    with under_way(words, store) as sleeper:
        sleeper.suspend()
        (file,) = store.glob(f"{lease.PREFIX}*")
        os.utime(file, 2 * (time.time() - 61,))
        expected = mdflow.run(other, output=store, device=device, overwrite=True, chunk_frames=1).load()
        sleeper.resume()
        check_said(sleeper, "out.zarr: this run has lost its lease")
    check_whole(store, expected)


def test_a_changed_input_is_noticed(store, tmp_path):
    trajectory, size = shutil.copy(DEMO / "traj.xtc", tmp_path / "traj.xtc"), CHUNK_FRAMES["cpu"]
    words = "run", long_job(tmp_path, trajectory), "-o", store, "--device", "cpu", "--chunk-frames", size
    with under_way(words, store):
        pass
    content = bytearray(original := trajectory.read_bytes())
    content[len(content) // 2] ^= 1
    trajectory.write_bytes(content)
    result, done = shell(*words), chunks_done(store)
    assert result.returncode == 2
    assert "differs in its trajectory" in result.stderr
    assert "traj.xtc is new or has changed" in result.stderr
    trajectory.write_bytes(original)
    assert f"Resuming with {size * done} frames done" in shell(*words).stdout


@pytest.mark.parametrize("workers", [1, 2])
def test_only_loopback_listens(workers, words, store):
    with under_way([*words, "--workers", workers, "--dashboard-address", ":0"], store) as process:
        sockets = [each for member in (process, *process.children()) for each in member.net_connections()]
    assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}


def lease_of(store, silence=0, **holder):
    store.mkdir()
    own = {"host": socket.gethostname(), "process": os.getpid(), "started": psutil.Process().create_time()}
    (file := store / f"{lease.PREFIX}0").write_text(json.dumps(own | holder))
    os.utime(file, 2 * (time.time() - silence,))


@pytest.mark.parametrize("holder", [{"host": "elsewhere", "silence": 61}, {"started": 0}], ids=str)
def test_a_lease_ends_with_silence_or_with_its_process(holder, store):
    lease_of(store, **holder)
    assert mdflow.run(demo(frames={"stop": 1}), output=store, device="cpu").done.all()


def test_a_process_on_another_host_holds_it_for_a_minute(store):
    lease_of(store, 30, host="elsewhere", process=1 << 30)
    with pytest.raises(mdflow.InputError, match=f"process {1 << 30} on elsewhere"):
        mdflow.run(demo(), output=store, device="cpu")


def test_a_lease_that_a_crash_has_damaged(store):
    store.mkdir()
    (store / ".mdflow-lease-0").write_bytes(bytes(60))
    with pytest.raises(mdflow.InputError, match="is in use by another run"):
        mdflow.run(demo(), output=store)


def test_the_heartbeat_keeps_a_lease(store, monkeypatch):
    monkeypatch.setattr(lease, "_HEARTBEAT_SECONDS", 0.01)
    with lease.leased(store) as held:
        os.utime(held.file, (0, 0))
        wait_until(lambda: held.file.stat().st_mtime)
        with pytest.raises(mdflow.InputError, match="in use"):
            lease.check_free(store)


def test_of_runs_that_start_together_one_gets_the_lease(store):
    together = Barrier(4)

    def contend(_):
        together.wait()
        try:
            return stack.enter_context(lease.leased(store))
        except mdflow.InputError:
            return None

    with ExitStack() as stack, ThreadPoolExecutor(4) as pool:
        (winner,) = filter(None, pool.map(contend, range(4)))
        winner.check()


@pytest.mark.parametrize("split", [False, True], ids=["whole", "split"])
def test_short_memory_means_smaller_batches(split, store, tmp_path, monkeypatch, caplog, undisturbed):
    expected, read = undisturbed("cpu", split), Plan.read

    def cramped(plan, index, backend=None):
        if len(index) > 3:
            raise MemoryError
        return read(plan, index, backend)

    monkeypatch.setattr(Plan, "read", cramped)
    keys = {"tiles": (2, 1, 1), "molecule_chunks": 2} if split else {}
    with caplog.at_level("INFO", "mdflow"):
        mdflow.run(long_job(tmp_path), output=store, device="cpu", workers=1, **keys)
    assert "batches are smaller" in caplog.text
    check_whole(store, expected)


def test_no_memory_for_one_frame_is_a_clear_error(store, monkeypatch):
    monkeypatch.setattr(batches, "_PAUSE_SECONDS", 0)
    monkeypatch.setattr("mdflow.pipeline.pipeline.Pipeline.compute", lambda *_: bytearray(1 << 60))
    with pytest.raises(RunError, match=r"memory ran out even for one frame.*--tiles"):
        mdflow.run(demo(frames={"stop": 4}), output=store, device="cpu", workers=1)


@pytest.mark.gpu
def test_a_gpu_that_fills_up(store, tmp_path, caplog, undisturbed, monkeypatch):
    """Another program takes its memory once the batches have been sized, and leaves room for one group of meshes."""
    import cupy

    expected, read, pool = undisturbed("gpu"), Plan.read, cupy.get_default_memory_pool()

    def crowded(plan, index, backend=None):
        if backend and not pool.get_limit():
            pool.free_all_blocks()
            pool.set_limit(pool.total_bytes() + (64 << 20))
        return read(plan, index, backend)

    monkeypatch.setattr(Plan, "read", crowded)
    try:
        with caplog.at_level("INFO", "mdflow"):
            mdflow.run(long_job(tmp_path), output=store, device="gpu", workers=1, chunk_frames=100)
    finally:
        pool.set_limit(0)
    assert "batches are smaller" in caplog.text
    check_whole(store, expected)
