"""The match between a machine's GPUs and its CuPy, and runs whose cache of CUDA kernels cannot be used."""

import ctypes
import errno
import os
import runpy
import subprocess
import sys
from types import SimpleNamespace

import pytest

import mdflow
from mdflow.backends.cuda import driver, kernel_cache
from mdflow.backends.cuda.driver import cupy_fault, find_gpus
from tests.helpers.fake_cuda import FakeDriver, install_gpus
from tests.helpers.support import DEMO, command, demo

SHORT = demo(frames={"stop": 2})


@pytest.mark.parametrize(
    ("models", "version", "extra"),
    [
        (["H100"], 13000, "cuda13"),
        (["T4"], 13010, "cuda13"),
        (["H100"], 12080, "cuda12"),
        (["V100"], 13000, "cuda12"),
        (["H100", "P100"], 13000, "cuda12"),
        (["K80", "H100"], 13000, "cuda13"),
        (["K80"], 11040, ""),
        ([], 13000, ""),
    ],
)
def test_the_extra_that_make_installs(models, version, extra, monkeypatch, capsys):
    monkeypatch.setattr(ctypes, "CDLL", lambda _: FakeDriver(models, version))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    runpy.run_path(driver.__file__, run_name="__main__")
    assert capsys.readouterr().out == f"{extra}\n"


def test_the_extra_is_found_before_anything_is_installed():
    arguments = sys.executable, "-S", "-m", driver.__name__
    assert subprocess.check_output(arguments, cwd=DEMO.parents[1], text=True) in ("\n", "cuda12\n", "cuda13\n")


@pytest.mark.parametrize(
    ("model", "nvrtc", "driver_version", "advice"),
    [
        ("V100", (13, 0), 13000, "capability 7.0; uninstall cupy-cuda13x, and install mdflow[cuda12]"),
        ("B200", (12, 4), 13000, "capability 10.0; uninstall cupy-cuda12x, and install mdflow[cuda13]"),
        ("B300", (12, 8), 12090, "capability 10.3; install mdflow[cuda12] with the newest release of NVRTC 12"),
        ("K80", (12, 4), 12040, "capability 3.7; it is too old for every CUDA that mdflow supports"),
    ],
)
def test_a_gpu_that_nvrtc_does_not_know_is_not_used(model, nvrtc, driver_version, advice, monkeypatch):
    install_gpus(monkeypatch, model, nvrtc=nvrtc, driver_version=driver_version)
    with pytest.raises(mdflow.InputError, match=f"found {model}, but CUDA {nvrtc[0]}.{nvrtc[1]} cannot") as refusal:
        mdflow.run(SHORT, device="gpu", dry_run=True)
    assert str(refusal.value).endswith(advice)


@pytest.mark.parametrize(
    ("models", "nvrtc"), [(["V100"], (12, 8)), (["T4"], (13, 0)), (["GB10"], (12, 8)), (["V100", "H100"], (13, 0))]
)
def test_one_gpu_that_can_run_nvrtc_s_code_is_enough(models, nvrtc, monkeypatch):
    install_gpus(monkeypatch, *models, nvrtc=nvrtc)
    assert cupy_fault(find_gpus()) is None


@pytest.mark.parametrize("has_cupy", [False, True])
def test_a_v100_without_its_cupy_leaves_the_job_to_the_cpu(has_cupy, monkeypatch, tmp_path):
    install_gpus(monkeypatch, "V100")
    if not has_cupy:
        monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.warns(UserWarning, match=r"running on the CPU: found V100, but .* install mdflow\[cuda12\]"):
        assert mdflow.run(SHORT, output=tmp_path / "out.zarr").done.all()


def test_the_cache_is_turned_off_only_if_its_folder_cannot_be_made(monkeypatch, tmp_path):
    monkeypatch.setattr(os, "environ", {"HOME": str(tmp_path)})
    kernel_cache.prepare_cache_folder()
    assert (tmp_path / ".cupy/kernel_cache").is_dir()
    assert list(os.environ) == ["HOME"]
    os.environ["HOME"] = os.devnull
    kernel_cache.prepare_cache_folder()
    assert os.environ["CUPY_CACHE_IN_MEMORY"] == "1"
    assert os.path.isdir(os.environ["CUPY_CACHE_DIR"])  # noqa: PTH112


def test_failures_of_the_cache_are_ignored(monkeypatch):
    def fail(*_):
        raise OSError(errno.EDQUOT, "Disk quota exceeded")

    cache = SimpleNamespace(load=lambda name: b"code" if name == "old" else fail(), save=fail)
    compiler = SimpleNamespace(_kernel_cache_backend=cache)
    monkeypatch.setitem(sys.modules, "cupy.cuda", SimpleNamespace(compiler=compiler))
    kernel_cache.ignore_cache_failures()
    compiler._kernel_cache_backend.save("new", b"code", "source")
    assert [compiler._kernel_cache_backend.load(name) for name in ("old", "new")] == [b"code", None]


@pytest.mark.gpu
@pytest.mark.parametrize("folder", ["/proc/self", f"{os.devnull}/cache"], ids=["not writable", "cannot be made"])
def test_a_run_needs_no_cache_of_kernels(folder, tmp_path):
    arguments = "run", DEMO / "workflow.toml", "-o", tmp_path / "out.zarr", "--device", "gpu", "--set", "frames.stop=2"
    subprocess.run(command(*arguments), env=os.environ | {"CUPY_CACHE_DIR": folder}, check=True)
    assert mdflow.open(tmp_path / "out.zarr").done.all()
