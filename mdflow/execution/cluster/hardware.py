"""The choice between CPU and GPU, and the division of a machine's cores, GPUs and memory among workers."""

import math
import os
from dataclasses import dataclass

import psutil
from distributed import Worker, system

from mdflow.backends.cuda.driver import cupy_fault, find_gpus, usable_memory
from mdflow.backends.protocol import Device

_CPU_WORKER_THREADS = 16
"""The most threads that a CPU worker gets by default. Kernels release the GIL, but the Python between them does not."""
_GPU_WORKER_THREADS = 12
"""The most threads that a GPU worker gets.

Each thread reads a batch while the GPU evaluates the other threads' batches. With XTC files the threads mostly wait,
so there are three for each core.
"""


@dataclass(frozen=True)
class DeviceInfo:
    """The hardware on which a machine would evaluate a job."""

    gpus: tuple[str, ...] = ()
    """The model names of the GPUs to use, one for each. It is empty for a job on the CPU."""
    advice: str | None = None
    """Why the machine's GPUs cannot be used and what to install, if it has GPUs but no working CuPy."""
    memory: int = 0
    """The usable memory of one GPU, or of the host for a job on the CPU, in bytes."""

    @property
    def device(self) -> Device:
        return "gpu" if self.gpus else "cpu"


def choose_device(requested: str, worker: Worker | None = None) -> DeviceInfo:
    """Choose this machine's GPUs if they are usable and `requested` is not "cpu". Otherwise choose the CPU."""
    if requested == "cpu" or not (gpus := find_gpus()).names:
        return DeviceInfo(memory=host_memory(worker))
    if fault := cupy_fault():
        advice = f"found {gpus.names[0]}, but no working CuPy ({fault}); install mdflow[{gpus.extra}]"
        return DeviceInfo(advice=advice, memory=host_memory(worker))
    return DeviceInfo(gpus.names, memory=usable_memory())


def host_memory(worker: Worker | None = None, workers_on_host: int = 1) -> int:
    """Return the bytes of host memory that a worker may use.

    That is its Dask memory limit, or if it has none, an equal part of the machine's or control group's memory.
    """
    return (worker and worker.memory_manager.memory_limit) or system.MEMORY_LIMIT // workers_on_host


@dataclass(frozen=True)
class WorkerSpec:
    """The threads and the GPU of one local worker."""

    threads: int
    gpu: str | None
    """The worker's value of CUDA_VISIBLE_DEVICES, or None for a CPU worker."""


def available_cores() -> int:
    """Return the number of cores in this process's affinity mask, or in the machine if there are no masks."""
    process = psutil.Process()
    return len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else psutil.cpu_count() or 1


def local_worker_specs(device_info: DeviceInfo, count: int | None) -> list[WorkerSpec]:
    """Divide the cores evenly among `count` local workers, and assign the GPUs to them round-robin.

    By default there is one worker per GPU, or one per `_CPU_WORKER_THREADS` cores.
    """
    cores = available_cores()
    count = count or len(device_info.gpus) or math.ceil(cores / _CPU_WORKER_THREADS)
    core_counts = [max(1, (cores + worker) // count) for worker in reversed(range(count))]
    if device_info.device == "cpu":
        return [WorkerSpec(core_count, None) for core_count in core_counts]
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    gpu_ids = visible.split(",") if visible else [str(number) for number in range(len(device_info.gpus))]
    return [
        WorkerSpec(min(3 * core_count, _GPU_WORKER_THREADS), gpu_ids[worker % len(device_info.gpus)].strip())
        for worker, core_count in enumerate(core_counts)
    ]
