"""Runs on a local cluster: results that do not depend on chunks or workers, and the use of the user's machine."""

import asyncio
import os
import subprocess
import sys

import dask
import numpy as np
import psutil
import pytest
import xarray as xr
from distributed import Client, get_worker

import mdflow
from mdflow.config.options import RunOptions
from mdflow.execution.cluster import hardware, target
from mdflow.execution.cluster import local as cluster
from mdflow.execution.cluster.hardware import DeviceInfo, WorkerSpec, local_worker_specs
from mdflow.execution.cluster.local import local_cluster
from mdflow.execution.run import run_workflow
from mdflow.model.errors import RunError
from mdflow.pipeline.pipeline import Pipeline
from mdflow.pipeline.sizes import chunk_frames_for
from tests.helpers.support import DATA, DEMO, DEMO_ATOMS, demo, index

SHORT = demo(frames={"stop": 2})


def run_script(script, tmp_path, **environment):
    path = tmp_path / "script.py"
    path.write_text(f"import mdflow\nfrom tests.helpers.support import demo\n{script}")
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)} | environment
    return subprocess.run([sys.executable, path], capture_output=True, text=True, env=environment, cwd=tmp_path)


def test_results_do_not_depend_on_chunks_or_workers(device, precision, tmp_path):
    job = demo(frames={"stop": 11}, forces={})
    first, *others = (
        mdflow.run(job, output=tmp_path / str(chunk), device=device, precision=precision, chunk_frames=chunk, workers=n)
        for chunk, n in [(11, 1), (1, 1), (4, 2)]
    )
    for other in others:
        xr.testing.assert_identical(first, other)


@pytest.mark.parametrize("case", ["sites-nested", "restraints-com"])
def test_results_with_sites_and_restraints_do_not_depend_on_chunks(case, device, tmp_path):
    folder = DATA / "gromacs" / case
    job = demo(topology=folder / "topol.tpr", trajectory=folder / "traj.trr", forces={})
    xr.testing.assert_identical(
        *(mdflow.run(job, output=tmp_path / str(n), device=device, chunk_frames=n) for n in (1, 3))
    )


def test_damage_mid_run_keeps_the_finished_chunks(device, tmp_path):
    content = bytearray((DEMO / "traj.xtc").read_bytes())
    start = index(DEMO / "traj.xtc", atoms=DEMO_ATOMS).locations["offset"][49] + 1000
    content[start : start + 64] = bytes(range(64))
    (tmp_path / "traj.xtc").write_bytes(content)
    with pytest.raises(mdflow.InputError, match="frame 49 is damaged"):
        mdflow.run(demo(trajectory=tmp_path / "traj.xtc"), output=tmp_path / "out.zarr", device=device, chunk_frames=1)
    kept = mdflow.open(tmp_path / "out.zarr", partial=True)
    assert 0 < kept.done.sum() < 50
    np.testing.assert_array_equal(np.isfinite(kept.potential), kept.done)


def test_a_script_needs_no_main_guard(tmp_path):
    script = "print(mdflow.run(demo(frames={'stop': 4}), output='out.zarr', device='cpu', workers=2).sizes['frame'])"
    result = run_script(script, tmp_path)
    assert (result.stdout, result.stderr) == ("4\n", "")


def test_a_run_works_inside_an_event_loop_as_in_jupyter(tmp_path):
    async def cell():
        return mdflow.run(SHORT, output=tmp_path / "out.zarr", device="cpu").done.values

    assert asyncio.run(cell()).all()


def test_a_second_process_compiles_nothing(tmp_path):
    script = "mdflow.run(demo(frames={'stop': 1}, forces={}), output='out.zarr', device='cpu', overwrite=True)"
    run_script(script, tmp_path).check_returncode()
    log = run_script(script, tmp_path, NUMBA_DEBUG_CACHE="1").stdout
    assert "data loaded" in log
    assert "data saved" not in log


def test_the_current_client_is_used_and_left_as_it_was(tmp_path):
    with local_cluster([WorkerSpec(1, None)]) as connection, Client(connection.client.scheduler.address) as client:
        plugins = client.run(lambda dask_worker: sorted(dask_worker.plugins))
        assert mdflow.run(SHORT, output=tmp_path / "out.zarr", device="cpu", chunk_frames=1).done.all()
        assert client.run(lambda dask_worker: sorted(dask_worker.plugins)) == plugins
        assert any(
            key == "evaluate-frames"
            for key in client.run_on_scheduler(lambda dask_scheduler: [*dask_scheduler.task_prefixes])
        )


@pytest.mark.parametrize("frames_before_kill", [0, 1])
def test_a_run_fails_when_all_its_workers_keep_dying(frames_before_kill, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "_MAX_RESTARTS", 1 - frames_before_kill)
    before = set(psutil.Process().children())

    class KillingReporter:
        note = warn = print

        def progress(self, done, total):
            for child in set(psutil.Process().children()) - before if done >= frames_before_kill else ():
                child.kill()

    with pytest.raises(RunError, match="all workers have died"):
        run_workflow(
            demo(), RunOptions(output=tmp_path / "out.zarr", device="cpu", workers=2, chunk_frames=1), KillingReporter()
        )


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="no affinity mask")
def test_cores_come_from_the_affinity_mask():
    mask = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(mask)})
    try:
        assert local_worker_specs(DeviceInfo(), None) == [WorkerSpec(1, None)]
    finally:
        os.sched_setaffinity(0, mask)


@pytest.mark.parametrize(
    ("openmp", "workers", "threads", "expected"),
    [
        ("", None, None, [14, 13, 13]),
        ("1", None, None, [1]),
        ("1", 3, None, [1, 1, 1]),
        (" 4,2", None, None, [4]),
        ("32", None, None, [16, 16]),
        ("32", 2, None, [20, 20]),
        ("128", None, None, [14, 13, 13]),
        ("0", 1, None, [40]),
        ("many", 1, None, [40]),
        ("1", None, 24, [24]),
        ("", 2, 3, [3, 3]),
    ],
)
def test_the_threads_of_cpu_workers(openmp, workers, threads, expected, monkeypatch):
    monkeypatch.setattr(hardware, "available_cores", lambda: 40)
    monkeypatch.setenv("OMP_NUM_THREADS", openmp)
    monkeypatch.delenv("MKL_NUM_THREADS", raising=False)  # An earlier test's Dask client may have set it.
    assert [spec.threads for spec in local_worker_specs(DeviceInfo(), workers, threads)] == expected


def test_the_limit_that_dask_sets_for_its_own_workers_is_not_taken_for_the_users(monkeypatch):
    for name, value in dask.config.get("distributed.nanny.pre-spawn-environ").items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setattr(psutil.Process, "environ", lambda _: {"OMP_NUM_THREADS": "6"})
    assert hardware.openmp_threads() == 6


@pytest.mark.parametrize(("threads", "expected", "words"), [(None, 1, "1 thread because of OMP"), (3, 3, "3 threads")])
def test_a_run_has_the_threads_that_were_asked_for(threads, expected, words, tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.delenv("MALLOC_TRIM_THRESHOLD_", raising=False)
    monkeypatch.setattr(target, "available_cores", lambda: 8)
    seen, compute = set(), Pipeline.compute

    def compute_and_count_threads(*arguments):
        seen.add(get_worker().state.nthreads)
        return compute(*arguments)

    monkeypatch.setattr(Pipeline, "compute", compute_and_count_threads)
    with caplog.at_level("INFO", "mdflow"):
        mdflow.run(SHORT, output=tmp_path / "out.zarr", device="cpu", threads=threads)
    assert seen == {expected}
    assert f"on the CPU, with {words}" in caplog.text


@pytest.mark.parametrize("gpus", [1, 8, 9, 16, 64])
def test_many_gpus_finish_no_more_tasks_than_the_client_can_handle(gpus):
    frames = chunk_frames_for("gpu", atoms=100_000, frames=10**9, threads=12 * gpus)
    assert gpus * 10_000 / frames < 55
