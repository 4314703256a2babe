"""Queries of NVIDIA's driver about its GPUs. Finding them works without CuPy.

As a script, it prints the name of mdflow's extra that suits this machine, or nothing.
"""

import ctypes
import os
from contextlib import suppress
from typing import NamedTuple

from mdflow.backends.cuda.kernel_cache import prepare_cache_folder

_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76
_OLDEST_FOR_CUDA_12, _OLDEST_FOR_CUDA_13 = 50, 75
_TAKEN_ERRORS = "cudaErrorMemoryAllocation", "CUDA_ERROR_OUT_OF_MEMORY", "cudaErrorDevicesUnavailable"


class Gpu(NamedTuple):
    """A GPU, or a MIG instance of one, as this process sees it."""

    number: int
    """The number by which CUDA knows it in this process."""
    visible_as: str
    """The entry of CUDA_VISIBLE_DEVICES that shows it."""
    model: str
    uuid: str
    """The identifier that is the same in every process, and differs from that of every other GPU on any host."""
    bus: str
    """The address on the PCI bus, which nvidia-smi also shows."""
    capability: int
    """The compute capability, such as 75 for 7.5."""
    memory: int
    """The size of its memory, in bytes."""
    extra: str
    """The name of mdflow's extra that installs a CuPy for all the visible GPUs together."""

    def __str__(self) -> str:
        return f"GPU {self.visible_as} ({self.model}, bus {self.bus})"


def find_gpus() -> list[Gpu]:
    """Return the GPUs that CUDA_VISIBLE_DEVICES shows, of which there are none without a working driver."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return []

    def query(function: str, *arguments: int) -> int:
        answer = ctypes.c_int()
        getattr(driver, function)(ctypes.byref(answer), *arguments)
        return answer.value

    def text(function: str, device: int) -> str:
        answer = ctypes.create_string_buffer(256)
        getattr(driver, function)(answer, len(answer), device)
        return answer.value.decode(errors="replace")

    def capability(device: int) -> int:
        major, minor = (query("cuDeviceGetAttribute", part, device) for part in (_CAPABILITY_MAJOR, _CAPABILITY_MINOR))
        return 10 * major + minor

    if driver.cuInit(0) or not (devices := [query("cuDeviceGet", n) for n in range(query("cuDeviceGetCount"))]):
        return []
    # A GPU that is too old for either extra has no say in the choice.
    needs_cuda_12 = any(_OLDEST_FOR_CUDA_12 <= capability(device) < _OLDEST_FOR_CUDA_13 for device in devices)
    extra = "cuda12" if needs_cuda_12 or query("cuDriverGetVersion") < 13000 else "cuda13"
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")

    def describe(number: int, device: int) -> Gpu:
        memory, uuid = ctypes.c_size_t(), ctypes.create_string_buffer(16)
        driver.cuDeviceTotalMem_v2(ctypes.byref(memory), device)
        # Only the newer function tells MIG instances apart. Drivers before CUDA 11.4 lack it.
        (getattr(driver, "cuDeviceGetUuid_v2", None) or driver.cuDeviceGetUuid)(uuid, device)
        visible_as = visible.split(",")[number].strip() if visible else str(number)
        model, bus = text("cuDeviceGetName", device), text("cuDeviceGetPCIBusId", device)
        return Gpu(number, visible_as, model, uuid.raw.hex(), bus, capability(device), memory.value, extra)

    return [describe(number, device) for number, device in enumerate(devices)]


def open_context() -> None:
    """Create the first GPU's primary context, which CuPy then finds ready. A failure is left for CuPy to report."""
    driver, device, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_int(), ctypes.c_void_p()
    if not driver.cuDeviceGet(ctypes.byref(device), 0):
        driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), device)


def cupy_fault(gpus: list[Gpu]) -> str | None:
    """Return why CuPy can use none of these GPUs and what to install, or None if it can use at least one."""
    prepare_cache_folder()
    try:
        import cupy

        cupy.cuda.runtime.getDeviceCount()
        faults = [compiler_fault(gpu) for gpu in gpus]
    except Exception as error:  # A broken installation raises many kinds.
        cause = " ".join(str(error).split())[:200] or type(error).__name__
    else:
        if hasattr(cupy, "cumulative_sum"):
            return f"found {gpus[0].model}, but {faults[0]}" if all(faults) else None
        # Earlier releases lack functions of the Array API that every periodic job uses.
        cause = f"CuPy {cupy.__version__} is older than 14.2"
    return f"found {gpus[0].model}, but no working CuPy ({cause}); install mdflow[{gpus[0].extra}]"


def compiler_fault(gpu: Gpu) -> str | None:
    """Return why CuPy's compiler, NVRTC, cannot make code for a GPU and what to install, or None if it can."""
    import cupy

    (major, minor), supported = cupy.cuda.nvrtc.getVersion(), cupy.cuda.nvrtc.getSupportedArchs()
    # For a newer GPU than NVRTC knows, CuPy compiles for the newest that it knows. Such machine code runs only within
    # the same generation, whereas the driver can translate PTX for any later one.
    target = min(gpu.capability, max(supported))
    if target in supported and (target // 10 == gpu.capability // 10 or os.environ.get("CUPY_COMPILE_WITH_PTX") == "1"):
        return None
    if gpu.capability < _OLDEST_FOR_CUDA_12:
        advice = "it is too old for every CUDA that mdflow supports"
    elif gpu.extra == f"cuda{major}":
        advice = f"install mdflow[{gpu.extra}] with the newest release of NVRTC {major}"
    else:
        advice = f"uninstall cupy-cuda{major}x, and install mdflow[{gpu.extra}]"
    return f"CUDA {major}.{minor} cannot compile for its compute capability {gpu.capability / 10}; {advice}"


def usable_memory(gpu: Gpu) -> int:
    """Return the bytes of a GPU, or CUPY_GPU_MEMORY_LIMIT if that is less."""
    import cupy

    # Only a limit in percent makes CuPy open the GPU, which fails if that is full.
    with suppress(cupy.cuda.runtime.CUDARuntimeError):
        return min(cupy.get_default_memory_pool().get_limit() or gpu.memory, gpu.memory)
    return gpu.memory


def use_gpu(gpu: Gpu) -> None:
    """Make CuPy use this GPU in the calling thread from now on.

    The earlier GPU is not restored later, because selecting a GPU takes some hundreds of megabytes on it.
    """
    import cupy

    cupy.cuda.Device(gpu.number).use()


def is_gpu_taken(error: Exception) -> bool:
    """Return whether an error from opening a GPU means that it is full, or that another process has it for itself."""
    return isinstance(error, MemoryError) or any(name in str(error) for name in _TAKEN_ERRORS)


if __name__ == "__main__":
    print(next((gpu.extra for gpu in find_gpus() if gpu.capability >= _OLDEST_FOR_CUDA_12), ""))
