"""The lazy Datasets of `lazy` and `open_trajectory`, and workflows with `[replicas]`."""

import os

import dask
import numpy as np
import pytest
import xarray as xr
from dask.base import tokenize
from distributed import Client
from MDAnalysis.lib.formats.libmdaxdr import TRRFile, XTCFile

import mdflow
import mdflow.kernels
from mdflow.execution.cluster.hardware import WorkerSpec
from mdflow.execution.cluster.local import local_cluster
from mdflow.pipeline.pipeline import Pipeline
from tests.helpers.support import DATA, DEMO, DEMO_ATOMS, demo, frames_of, index, write_trr

XTC = DEMO / "traj.xtc"
INTERACTIONS = {"residues": "protein", "electrostatics": "real-space"}
JOB = demo(frames={"stop": 7}, forces={}, interactions=INTERACTIONS, store={"atoms": "protein"})


@pytest.fixture
def evaluated(monkeypatch):
    """Return a list that collects the number of every frame that this process evaluates."""
    frames, evaluate = [], Pipeline.evaluate

    def counted(pipeline, batch, *arguments):
        frames.extend(batch.locations["frame"].tolist())
        return evaluate(pipeline, batch, *arguments)

    monkeypatch.setattr(Pipeline, "evaluate", counted)
    return frames


@pytest.mark.parametrize("chunk_frames", [None, 3])
def test_lazy_gives_the_same_dataset_as_run(chunk_frames, device, precision, tmp_path):
    stored = mdflow.run(JOB, output=tmp_path / "out.zarr", device=device, precision=precision)
    lazy = mdflow.lazy(JOB, device=device, precision=precision, chunk_frames=chunk_frames)
    assert all(dask.is_dask_collection(variable) for variable in lazy.values())
    xr.testing.assert_identical(lazy, stored.assign_attrs(devices=[]))
    assert lazy.compute().dtypes == lazy.dtypes == stored.dtypes


def test_only_the_frames_asked_for_are_evaluated_and_once_for_all_variables(evaluated):
    lazy = mdflow.lazy(demo(forces={}), device="cpu", chunk_frames=1)
    assert lazy.time.values[-1] > 0
    assert not evaluated
    lazy.isel(frame=[3, 40]).compute()
    assert sorted(evaluated) == [3, 40]
    dask.compute(lazy.potential[10:12].mean(), lazy.forces[10:13, 0])
    assert sorted(evaluated[2:]) == [10, 11, 12]


def test_lazy_arrays_are_computed_on_the_current_client(evaluated):
    expected = mdflow.lazy(JOB, device="cpu").compute()
    evaluated.clear()
    with local_cluster(2 * [WorkerSpec(1, None)]) as connection, Client(connection.client.scheduler.address):
        kept = mdflow.lazy(JOB, device="cpu").potential.persist()
        xr.testing.assert_identical(mdflow.lazy(JOB, device="cpu").compute(), expected)
        xr.testing.assert_identical(kept.compute(), expected.potential)
    assert not evaluated


def test_a_damaged_frame_raises_only_when_it_is_computed(tmp_path):
    content, start = bytearray(XTC.read_bytes()), index(XTC, atoms=DEMO_ATOMS).locations["offset"][49] + 1000
    content[start : start + 64] = bytes(range(64))
    (tmp_path / "traj.xtc").write_bytes(content)
    potential = mdflow.lazy(demo(trajectory=tmp_path / "traj.xtc"), device="cpu", chunk_frames=1).potential
    assert np.isfinite(potential[48])
    with pytest.raises(mdflow.InputError, match="frame 49 is damaged"):
        potential[49].compute()


def test_open_trajectory_agrees_with_mdanalysis():
    trajectory = mdflow.open_trajectory(DEMO / "topol.tpr", XTC)
    assert set(trajectory) == {"positions", "box"}
    assert all(dask.is_dask_collection(trajectory[name].data) for name in ("positions", "box", "time"))
    with XTCFile(str(XTC)) as file:
        for name, values in zip(("positions", "box", "md_step", "time"), zip(*file, strict=True), strict=False):
            np.testing.assert_array_equal(trajectory[name], values)
    subset = mdflow.open_trajectory(DEMO / "topol.tpr", [XTC], set=["store.atoms='protein'", "frames.step=-7"])
    xr.testing.assert_equal(subset.positions, trajectory.positions.sel(atom=subset.atom)[::-7])


def test_open_trajectory_leaves_its_chunks_on_the_device(device, xp, precision):
    keys = {"precision": precision, "set": ["positions.pbc='whole'", "store.atoms='protein'"]}
    expected = mdflow.open_trajectory(DEMO / "topol.tpr", XTC, **keys)
    trajectory = mdflow.open_trajectory(DEMO / "topol.tpr", XTC, device=device, chunk_frames=20, **keys)
    for name, variable in trajectory.compute().items():
        assert type(variable.data) is type(trajectory[name].data._meta) is xp.ndarray
        assert variable.dtype == trajectory[name].dtype == expected[name].dtype
    xr.testing.assert_allclose(trajectory.as_numpy(), expected, atol=1e-6)
    wrapped = mdflow.kernels.wrap(trajectory.positions, trajectory.box).compute()
    assert type(wrapped) is xp.ndarray


@pytest.mark.filterwarnings("error")
def test_open_trajectory_gives_velocities_if_asked(device, xp):
    folder = DATA / "gromacs" / "dynamics" / "h-bonds"
    trajectory = mdflow.open_trajectory(folder / "topol.tpr", folder / "traj.trr", device=device, set="velocities={}")
    assert type(trajectory.velocities.compute().data) is xp.ndarray
    with TRRFile(str(folder / "traj.trr")) as file:
        np.testing.assert_allclose(trajectory.velocities.to_numpy(), [frame.v for frame in file], rtol=1e-6)


def test_default_chunks_hold_many_frames_of_a_small_system():
    job = replica_workflow({f"run {number}": XTC for number in range(12)})
    assert 50 < mdflow.lazy(job, device="cpu").chunksizes["frame"][0] < 100
    assert mdflow.open_trajectory(DEMO / "topol.tpr", XTC).chunksizes["frame"] == (50,)


def test_lazy_gives_the_bits_of_a_split_run(device, tmp_path):
    job, split = demo(frames={"stop": 2}, forces={}), {"device": device, "tiles": (2, 2, 1), "molecule_chunks": 2}
    stored = mdflow.run(job, output=tmp_path / "out.zarr", **split)
    lazy = mdflow.lazy(job, **split)
    xr.testing.assert_equal(lazy.compute(), stored)
    xr.testing.assert_equal(lazy.energy, stored.energy)
    assert not mdflow.lazy(job, device=device).forces.equals(stored.forces)


def test_keys_are_equal_only_if_the_results_are(tmp_path):
    path = tmp_path / "traj.xtc"
    path.write_bytes(XTC.read_bytes())
    job = demo(trajectory=path, frames={"stop": 3})

    def key(**options):
        return mdflow.lazy(job, device="cpu", **options).potential.data.name

    assert tokenize(mdflow.lazy(job, device="cpu")) == tokenize(mdflow.lazy(job, device="cpu"))
    changes = [{"precision": "double"}, {"chunk_frames": 1}, {"tiles": "2,1,1"}, {"molecule_chunks": 2}]
    changes += [{"set": line} for line in ("frames.start=1", "nonbonded.cutoff=0.8", "input.rigid_water=true")]
    keys = [key(), *(key(**change) for change in changes)]
    # A file may be changed where its fingerprint does not look, and be given its old date.
    status = path.stat()
    path.write_bytes(XTC.read_bytes())
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert len({*keys, key()}) == len(keys) + 1


@pytest.fixture
def parts(tmp_path):
    """Write two trajectory files that overlap by one frame: frames 0 to 4, and frames 4 to 9."""
    content, offsets = XTC.read_bytes(), index(XTC, atoms=DEMO_ATOMS).locations["offset"]
    (tmp_path / "1.xtc").write_bytes(content[: offsets[5]])
    (tmp_path / "2.xtc").write_bytes(content[offsets[4] : offsets[10]])
    return tmp_path / "1.xtc", tmp_path / "2.xtc"


def replica_workflow(replicas, **keys):
    return {"topology": DEMO / "topol.tpr", "replicas": replicas, "energy": {}} | keys


@pytest.mark.filterwarnings("error")
def test_each_replica_is_joined_and_sliced_by_itself(parts, tmp_path):
    job = replica_workflow({"z": parts, "early one": parts[0], "a": parts[1]}, frames={"step": 4})
    dataset = mdflow.run(job, output=tmp_path / "out.zarr", device="cpu")
    assert dataset.replica.values.tolist() == 3 * ["z"] + 2 * ["early one"] + 2 * ["a"]
    assert dataset.source_frame.values.tolist() == [0, 4, 4, 0, 4, 0, 4]
    expected = mdflow.lazy(demo(), device="cpu").potential[[0, 4, 8, 0, 4, 4, 8]].values
    np.testing.assert_array_equal(dataset.potential, expected)
    assert dataset.potential.groupby("replica").mean().sel(replica="a") == expected[5:].mean()
    assert list(dataset.attrs["settings"]["replicas"]) == ["z", "early one", "a"]

    renamed = replica_workflow({"y": parts, "early one": parts[0], "a": parts[1]}, frames={"step": 4})
    with pytest.raises(mdflow.InputError, match="differs in its replicas"):
        mdflow.run(renamed, output=tmp_path / "out.zarr", device="cpu")


def test_a_replica_without_selected_frames_gives_a_warning(parts):
    with pytest.warns(UserWarning, match="no frame of replica 'short'"):
        dataset = mdflow.lazy(replica_workflow({"short": parts[0], "long": XTC}, frames={"start": 48}), device="cpu")
    assert dataset.replica.values.tolist() == ["long", "long"]


@pytest.mark.parametrize(
    ("job", "message"),
    [
        (replica_workflow({"a": XTC}, trajectory=XTC), "both 'trajectory' and"),
        (replica_workflow({}), "needs a name and files"),
        (replica_workflow({"": XTC}), "needs a name and files"),
        (replica_workflow({"a": []}), "'replicas.a' must be a path"),
        (replica_workflow([XTC]), "'replicas' must be a table"),
        (replica_workflow({"a": XTC, "output": "out.zarr"}), "'output' cannot name a replica; it belongs at the top"),
        (replica_workflow({"a": XTC}, frames={"start": 50}), "selects no frame"),
    ],
)
def test_bad_replicas_are_refused(job, message):
    with pytest.raises(mdflow.InputError, match=message):
        mdflow.lazy(job, device="cpu")


@pytest.mark.parametrize(("copies", "shift", "same"), [(2, 0, True), (1, 0, True), (1, 0.1, False), (2, 0.1, False)])
def test_a_trajectory_may_grow_but_not_change(copies, shift, same, tmp_path):
    frames = frames_of(XTC, atoms=DEMO_ATOMS, stop=3)
    path = write_trr(tmp_path / "traj.trr", frames.positions, frames.box)
    positions = mdflow.open_trajectory(DEMO / "topol.tpr", path).positions
    write_trr(path, [*frames.positions + shift] * copies, [*frames.box] * copies)
    if same:
        np.testing.assert_array_equal(positions, frames.positions)
    else:
        with pytest.raises(mdflow.InputError, match=r"traj\.trr: has changed since the job began"):
            positions.compute()
