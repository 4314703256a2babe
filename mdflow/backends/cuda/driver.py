"""Queries of NVIDIA's driver about its GPUs. Finding them works without CuPy.

As a script, it prints the name of mdflow's extra that suits this machine, or nothing.
"""

import ctypes
from typing import NamedTuple

_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76
_OLDEST_FOR_CUDA_13 = (7, 5)


class Gpus(NamedTuple):
    """The GPUs that CUDA_VISIBLE_DEVICES shows."""

    names: tuple[str, ...]
    """The model name of each GPU."""
    extra: str = ""
    """The name of mdflow's extra that installs a CuPy for these GPUs."""
    memory: int = 0
    """The memory of the smallest GPU, in bytes."""


def find_gpus() -> Gpus:
    """Return the visible GPUs, of which there are none without a working driver."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return Gpus(())

    def query(function: str, *arguments: int) -> int:
        answer = ctypes.c_int()
        getattr(driver, function)(ctypes.byref(answer), *arguments)
        return answer.value

    def name(device: int) -> str:
        text = ctypes.create_string_buffer(256)
        driver.cuDeviceGetName(text, len(text), device)
        return text.value.decode(errors="replace")

    def capability(device: int) -> tuple[int, ...]:
        return tuple(query("cuDeviceGetAttribute", part, device) for part in (_CAPABILITY_MAJOR, _CAPABILITY_MINOR))

    def memory(device: int) -> int:
        size = ctypes.c_size_t()
        driver.cuDeviceTotalMem_v2(ctypes.byref(size), device)
        return size.value

    if driver.cuInit(0) or not (devices := [query("cuDeviceGet", n) for n in range(query("cuDeviceGetCount"))]):
        return Gpus(())
    recent = query("cuDriverGetVersion") >= 13000 and min(map(capability, devices)) >= _OLDEST_FOR_CUDA_13
    return Gpus(tuple(map(name, devices)), "cuda13" if recent else "cuda12", min(map(memory, devices)))


def open_context() -> None:
    """Create the first GPU's primary context, which CuPy then finds ready. A failure is left for CuPy to report."""
    driver, device, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_int(), ctypes.c_void_p()
    if not driver.cuDeviceGet(ctypes.byref(device), 0):
        driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), device)


def cupy_fault() -> str | None:
    """Return why CuPy cannot use the GPUs, or None if it can."""
    try:
        import cupy

        cupy.cuda.runtime.getDeviceCount()
        cupy.cuda.nvrtc.getVersion()
    except Exception as error:  # A broken installation raises many kinds.
        return " ".join(str(error).split())[:200] or type(error).__name__
    # Earlier releases lack functions of the Array API that every periodic job uses.
    return None if hasattr(cupy, "cumulative_sum") else f"CuPy {cupy.__version__} is older than 14.2"


def usable_memory() -> int:
    """Return the bytes of the smallest GPU, or CUPY_GPU_MEMORY_LIMIT if that is less. Asking allocates none."""
    import cupy

    total = find_gpus().memory
    return min(cupy.get_default_memory_pool().get_limit() or total, total)


if __name__ == "__main__":
    print(find_gpus().extra)
