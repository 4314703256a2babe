"""Runs whose frames are split into tiles and molecule chunks, and the automatic choice of tiles."""

import pickle
import tracemalloc
from types import SimpleNamespace

import dask
import numpy as np
import pytest
import xarray as xr
from dask.sizeof import sizeof
from distributed import Client, get_task_stream, system

import mdflow
from mdflow.backends.protocol import DeviceFrames
from mdflow.execution import spans
from mdflow.execution.cluster.hardware import WorkerSpec
from mdflow.execution.cluster.local import local_cluster
from mdflow.model.partition import Tile
from mdflow.model.sums import ComputeFlags
from mdflow.physics.partition.summation import make_evaluator
from mdflow.pipeline import sizes
from mdflow.pipeline.runner import JobRunner
from mdflow.planning import tiles as planner
from tests.analyses.test_pressure import rewritten
from tests.helpers.support import backend_for, demo, job_of, on_host, shell
from tests.pipeline.test_split import charged

JOB = demo(frames={"stop": 7}, forces={})
SPLIT = {"tiles": (2, 2, 1), "molecule_chunks": 3}


def check_close(actual, expected, rtol):
    assert actual.keys() == expected.keys()
    for name, values in expected.items():
        allowed = rtol * float(np.abs(values.astype(float)).max())
        np.testing.assert_allclose(actual[name], values, rtol=0, atol=allowed, err_msg=name)


def test_results_do_not_depend_on_chunks_spans_or_workers(device, tmp_path, monkeypatch):
    first = mdflow.run(JOB, output=tmp_path / "first", device=device, workers=2, **SPLIT)
    monkeypatch.setitem(sizes._SPAN_ATOM_FRAMES, device, 2 * first.sizes["atom"])
    monkeypatch.setattr("mdflow.store.create._FILE_BYTES", 80_000)
    other = mdflow.run(JOB, output=tmp_path / "other", device=device, chunk_frames=6, **SPLIT)
    assert other.forces.chunks[0][0] == 3
    xr.testing.assert_identical(first, other)
    check_close(first, mdflow.run(JOB, output=tmp_path / "whole", device=device), 2e-5)


def test_each_partition_is_a_task_with_a_plain_name(tmp_path):
    job, options = rewritten("h-bonds", tmp_path, ()), {"device": "cpu", "precision": "double"}
    whole = mdflow.run(job, output=tmp_path / "whole", **options)
    with local_cluster([WorkerSpec(2, None)]) as connection, Client(connection.client.scheduler.address) as client:
        split = mdflow.run(job, output=tmp_path / "split", chunk_frames=1000, **options, **SPLIT)
        counts = client.run_on_scheduler(
            lambda dask_scheduler: {name: p.state_counts["memory"] for name, p in dask_scheduler.task_prefixes.items()}
        )
    counts.pop("find-device", None)
    assert counts == {
        "read-frames": 1,
        "digest-frames": 1,
        "tile-pairs": 4,
        "bonded-terms": 3,
        "ewald-mesh": 1,
        "reduce-sums": 2,
        "solve-constraints": 3,
        "write-frames": 1,
    }
    check_close(split, whole, 1e-9)


def test_with_more_workers_than_frames_the_partitions_go_to_all_and_the_bits_stay(device, tmp_path):
    job = rewritten("h-bonds", tmp_path, (0,), pressure_profile={"bins": 5}) | {"frames": {"stop": 1}}
    options = {"device": device, "tiles": (3, 3, 2), "molecule_chunks": 2}
    alone = mdflow.run(job, output=tmp_path / "alone", **options)
    specs = 2 * [WorkerSpec(1, "0" if device == "gpu" else None)]
    # Otherwise the worker that is ready first may take over the other's tasks.
    no_stealing = dask.config.set({"distributed.scheduler.work-stealing": False})
    with no_stealing, local_cluster(specs) as connection, Client(connection.client.scheduler.address) as client:
        client.wait_for_workers(2)
        with get_task_stream(client) as stream:
            shared = mdflow.run(job, output=tmp_path / "shared", **options)
    assert len({task["worker"] for task in stream.data if task["key"][0].startswith("tile-pairs")}) == 2
    xr.testing.assert_identical(alone, shared)


def test_a_span_travels_as_the_places_of_its_frames(device, monkeypatch):
    job = job_of(JOB)
    runner = JobRunner(planner.worker_job_for(job, device, 1 << 32, (2, 1, 1)), 1 << 32)
    plugin = SimpleNamespace(files=job.schema.frames.files, load=lambda: (runner, None))
    monkeypatch.setattr(spans, "plugin_of", lambda name: plugin)
    span = spans.Span("job", job.schema.frames.locations)
    positions = np.concatenate([on_host(batch.positions) for _, batch in span.batches()])
    message = pickle.dumps(span)
    assert len(message) < 2000 < positions.nbytes <= sizeof(span) * positions.itemsize / 4
    copy = np.concatenate([on_host(batch.positions) for _, batch in pickle.loads(message).batches()])
    np.testing.assert_array_equal(copy, positions)


def test_a_job_with_nothing_to_split_accepts_tiles(tmp_path):
    job = {"topology": JOB["topology"], "trajectory": JOB["trajectory"], "positions": {}}
    assert mdflow.run(job, output=tmp_path / "out.zarr", device="cpu", **SPLIT).done.all()


def test_bad_input_in_a_split_run_is_one_message(tmp_path):
    content = bytearray(JOB["trajectory"].read_bytes())
    content[-3000:-2936] = bytes(range(64))
    (tmp_path / "traj.xtc").write_bytes(content)
    result = shell("run", JOB["topology"], tmp_path / "traj.xtc", "-o", tmp_path / "out.zarr", "--tiles", "2,1,1")
    assert (result.returncode, len(result.stderr.splitlines())) == (2, 1)
    assert "traj.xtc: frame 49 is damaged" in result.stderr


@pytest.mark.parametrize("tiles", ["2,2", "0,1,1", "2,2,x", "17,16,16", (2.0, 1, 1), 4, ""])
def test_bad_tiles_are_refused(tiles):
    with pytest.raises(mdflow.InputError, match="'tiles' must be three positive whole numbers"):
        mdflow.run(JOB, tiles=tiles, dry_run=True)


def test_under_a_memory_cap_the_planner_picks_tiles(tmp_path, monkeypatch, caplog):
    job = demo(frames={"stop": 3}, forces={}, nonbonded={"cutoff": 0.4, "lj_cutoff": 0.4})
    with caplog.at_level("INFO", "mdflow"):
        whole = mdflow.run(job, output=tmp_path / "whole", device="cpu", precision="double")
        assert "tiles" not in caplog.text
        monkeypatch.setattr(system, "MEMORY_LIMIT", 700_000)
        capped = mdflow.run(job, output=tmp_path / "capped", device="cpu", precision="double")
        assert "since a whole frame's pairs would not fit" in caplog.text
    check_close(capped, whole, 1e-9)
    xr.testing.assert_equal(mdflow.lazy(job, device="cpu", precision="double"), capped)


def test_the_chosen_tiles_fit_in_memory_where_the_whole_frame_does_not():
    count, box, memory_limit = 1_000_000, np.diag([32.0, 32.0, 32.0]), 75_000_000
    backend, summation = backend_for("cpu"), charged(np.ones(count))._replace(compute_flags=ComputeFlags(virial=True))
    frames = DeviceFrames(np.random.default_rng(1).uniform(0, 1, (1, count, 3)) @ box, box[None], box[None])
    shape = planner.fitting_tiles(list(summation.terms.pairs), box, memory_limit, at_once=4)
    (of_tile,) = backend.load_tiles(summation.terms, summation.compute_flags)
    whole = make_evaluator(backend, summation)

    def peak_memory(function):
        function()
        tracemalloc.start()
        try:
            function()
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    tile = Tile(shape, 0, np.array([False]))
    assert peak_memory(lambda: of_tile(frames, tile)) < memory_limit / 4 < peak_memory(lambda: whole(frames))
