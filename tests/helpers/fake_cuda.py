"""Imitations of NVIDIA's driver and of CuPy, for testing the choice of GPUs on a machine that has none."""

import ctypes
import sys
import threading
from types import SimpleNamespace

from mdflow.backends.cuda import driver

ARCHITECTURES = {
    (12, 4): (50, 52, 53, 60, 61, 62, 70, 72, 75, 80, 86, 87, 89, 90),
    (12, 8): (50, 52, 53, 60, 61, 62, 70, 72, 75, 80, 86, 87, 89, 90, 100, 101, 120),
    (13, 0): (75, 80, 86, 87, 88, 89, 90, 100, 103, 110, 120, 121),
}
"""The compute capabilities for which some releases of NVRTC compile."""
CAPABILITIES = {"K80": 37, "P100": 60, "V100": 70, "T4": 75, "H100": 90, "B200": 100, "B300": 103, "GB10": 121}
MEMORY = 16 << 30


class FakeDriver:
    """The functions of libcuda that mdflow calls. Each writes its answer through a pointer."""

    def __init__(self, models, version):
        self._models, self._version = models, version

    def cuInit(self, flags):
        return 0 if self._models else 100

    def cuDriverGetVersion(self, answer):
        answer._obj.value = self._version

    def cuDeviceGetCount(self, answer):
        answer._obj.value = len(self._models)

    def cuDeviceGet(self, answer, number):
        answer._obj.value = number

    def cuDeviceGetAttribute(self, answer, attribute, device):
        answer._obj.value = dict(zip((75, 76), divmod(CAPABILITIES[self._models[device]], 10), strict=True))[attribute]

    def cuDeviceTotalMem_v2(self, answer, device):
        answer._obj.value = MEMORY

    def cuDeviceGetName(self, answer, length, device):
        answer.value = self._models[device].encode()

    def cuDeviceGetPCIBusId(self, answer, length, device):
        answer.value = f"0000:0{device}:00.0".encode()

    def cuDeviceGetUuid_v2(self, answer, device):
        answer.raw = device.to_bytes(16)


class FakeCupy:
    """The parts of CuPy that find and select GPUs."""

    cumulative_sum = None

    def __init__(self, nvrtc):
        self.full = set()
        """The numbers of the GPUs that cannot be opened."""
        self.current = threading.local()
        """An object whose attribute `number` is the GPU that the calling thread has selected."""
        self.cuda = SimpleNamespace(
            Device=lambda number: SimpleNamespace(use=lambda: self._use(number)),
            nvrtc=SimpleNamespace(getVersion=lambda: nvrtc, getSupportedArchs=lambda: ARCHITECTURES[nvrtc]),
            runtime=SimpleNamespace(getDeviceCount=lambda: 1, CUDARuntimeError=RuntimeError),
        )

    def get_default_memory_pool(self):
        return SimpleNamespace(get_limit=lambda: 0)

    def _use(self, number):
        if number in self.full:
            raise RuntimeError("cudaErrorMemoryAllocation: out of memory")
        self.current.number = number


def install_gpus(monkeypatch, *models, nvrtc=(13, 0), driver_version=13000):
    """Make this process see GPUs of these models, and return the imitation of CuPy."""
    library = FakeDriver(models, driver_version)
    monkeypatch.setattr(driver, "ctypes", SimpleNamespace(**vars(ctypes) | {"CDLL": lambda _: library}))
    monkeypatch.setattr(driver, "prepare_cache_folder", lambda: None)
    monkeypatch.setitem(sys.modules, "cupy", cupy := FakeCupy(nvrtc))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return cupy
