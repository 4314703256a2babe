"""Choose the device, and share the machine among the workers."""

import math
import os
from dataclasses import dataclass

import psutil
from distributed import Worker, system

from mdflow.backends.cuda.driver import cupy_fault, find_gpus, usable_memory
from mdflow.backends.protocol import Device

_CPU_WORKER_THREADS = 16
"""Kernels release the interpreter's lock, but the Python between them does not."""
_GPU_WORKER_THREADS = 12
"""Each reads a batch while the GPU runs those of the others. With XTC they mostly wait, so a core serves three."""


@dataclass(frozen=True)
class DeviceInfo:
    gpus: tuple[str, ...] = ()
    """The names of those to use."""
    advice: str | None = None
    """For a machine whose GPUs cannot be used."""
    memory: int = 0
    """One GPU's, or the host's."""

    @property
    def device(self) -> Device:
        return "gpu" if self.gpus else "cpu"


def choose_device(asked: str, worker: Worker | None = None) -> DeviceInfo:
    """The GPUs, if they can be used and the CPU was not asked for."""
    if asked == "cpu" or not (gpus := find_gpus()).names:
        return DeviceInfo(memory=host_memory(worker))
    if fault := cupy_fault():
        advice = f"found {gpus.names[0]}, but no working CuPy ({fault}); install mdflow[{gpus.extra}]"
        return DeviceInfo(advice=advice, memory=host_memory(worker))
    return DeviceInfo(gpus.names, memory=usable_memory())


def host_memory(worker: Worker | None = None, sharing: int = 1) -> int:
    """The limit that a worker was given, or else its share of the machine's or the control group's."""
    return (worker and worker.memory_manager.memory_limit) or system.MEMORY_LIMIT // sharing


@dataclass(frozen=True)
class WorkerSpec:
    threads: int
    gpu: str | None
    """Its value of CUDA_VISIBLE_DEVICES."""


def available_cores() -> int:
    """Those of the affinity mask, where the system has one."""
    process = psutil.Process()
    return len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else psutil.cpu_count() or 1


def local_workers(choice: DeviceInfo, count: int | None) -> list[WorkerSpec]:
    cores = available_cores()
    count = count or len(choice.gpus) or math.ceil(cores / _CPU_WORKER_THREADS)
    shares = [max(1, (cores + worker) // count) for worker in reversed(range(count))]
    if choice.device == "cpu":
        return [WorkerSpec(share, None) for share in shares]
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    names = visible.split(",") if visible else [str(number) for number in range(len(choice.gpus))]
    return [
        WorkerSpec(min(3 * share, _GPU_WORKER_THREADS), names[worker % len(choice.gpus)].strip())
        for worker, share in enumerate(shares)
    ]
