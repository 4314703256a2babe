"""The choice between CPU and GPU, and the division of a machine's cores, GPUs and memory among workers."""

import math
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass

import dask
import psutil
from distributed import Worker, system

from mdflow.backends.cuda.driver import Gpu, compiler_fault, cupy_fault, find_gpus, usable_memory
from mdflow.backends.protocol import Device

_CPU_WORKER_THREADS = 16
"""The most threads that a CPU worker gets by default. Kernels release the GIL, but the Python between them does not."""
_GPU_WORKER_THREADS = 12
"""The most threads that a GPU worker gets.

Each thread reads a batch while the GPU evaluates the other threads' batches. With XTC files the threads mostly wait,
so there are three for each core.
"""
_NANNY_ENVIRONMENT = "distributed.nanny.pre-spawn-environ"


@dataclass(frozen=True)
class DeviceInfo:
    """The hardware on which a machine would evaluate a job."""

    gpus: tuple[Gpu, ...] = ()
    """The GPUs to use. It is empty for a job on the CPU."""
    advice: str | None = None
    """Why the machine's GPUs cannot be used and what to install, if CuPy can use none of them."""
    memory: int = 0
    """The usable memory of the smallest GPU, or of the host for a job on the CPU, in bytes."""

    @property
    def device(self) -> Device:
        return "gpu" if self.gpus else "cpu"


def choose_device(requested: str, worker: Worker | None = None) -> DeviceInfo:
    """Choose this machine's GPUs if they are usable and `requested` is not "cpu". Otherwise choose the CPU."""
    if requested == "cpu" or not (gpus := find_gpus()):
        return DeviceInfo(memory=host_memory(worker))
    if advice := cupy_fault(gpus):
        return DeviceInfo(advice=advice, memory=host_memory(worker))
    return DeviceInfo(tuple(gpus), memory=min(usable_memory(gpu) for gpu in gpus if not compiler_fault(gpu)))


def host_memory(worker: Worker | None = None, workers_on_host: int = 1) -> int:
    """Return the bytes of host memory that a worker may use.

    That is its Dask memory limit, or if it has none, an equal part of the machine's or control group's memory.
    """
    return (worker and worker.memory_manager.memory_limit) or system.MEMORY_LIMIT // workers_on_host


@dataclass(frozen=True)
class WorkerSpec:
    """The threads and the GPUs of one local worker."""

    threads: int
    gpus: str | None
    """The worker's CUDA_VISIBLE_DEVICES: its own GPU, and then any that it may move to. It is None on the CPU."""


def available_cores() -> int:
    """Return the number of cores in this process's affinity mask, or in the machine if there are no masks."""
    process = psutil.Process()
    return len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else psutil.cpu_count() or 1


def openmp_threads() -> int | None:
    """Return the number of threads that the user asks for with OMP_NUM_THREADS, or None if there is no valid one."""
    environment: Mapping[str, str] = os.environ
    # Starting a `distributed.Client()` sets this variable and some others in the caller's process, for good.
    if all(environment.get(name) == str(value) for name, value in dask.config.get(_NANNY_ENVIRONMENT).items()):
        environment = psutil.Process().environ()  # As it was when the process started.
    outermost = environment.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return int(outermost) or None if re.fullmatch("[0-9]{1,9}", outermost) else None


def local_worker_specs(device_info: DeviceInfo, count: int | None, threads: int | None = None) -> list[WorkerSpec]:
    """Return `count` local workers, or the default number. `threads` is the user's choice for each CPU worker."""
    return _gpu_worker_specs(device_info.gpus, count) if device_info.gpus else _cpu_worker_specs(count, threads)


def _cpu_worker_specs(count: int | None, threads: int | None) -> list[WorkerSpec]:
    """Divide the cores among CPU workers, by default one for every `_CPU_WORKER_THREADS` cores.

    OMP_NUM_THREADS limits the threads of the whole run or, if the user has chosen the number of workers, of each.
    """
    if threads:
        return (count or 1) * [WorkerSpec(threads, None)]
    cores = available_cores()
    cores = min(cores, (openmp_threads() or cores) * (count or 1))
    return [WorkerSpec(part, None) for part in _divide(cores, count or math.ceil(cores / _CPU_WORKER_THREADS))]


def _gpu_worker_specs(gpus: tuple[Gpu, ...], count: int | None) -> list[WorkerSpec]:
    """Assign the GPUs to workers round-robin, by default one to each. All also see the GPUs that are left over."""
    count = count or len(gpus)
    names = [gpu.visible_as for gpu in gpus]
    return [
        WorkerSpec(min(3 * cores, _GPU_WORKER_THREADS), ",".join([names[worker % len(names)], *names[count:]]))
        for worker, cores in enumerate(_divide(available_cores(), count))
    ]


def _divide(cores: int, workers: int) -> list[int]:
    """Divide the cores evenly, but give each worker at least one."""
    return [max(1, (cores + worker) // workers) for worker in reversed(range(workers))]
