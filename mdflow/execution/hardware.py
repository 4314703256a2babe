"""Choose the device, and share the machine among the workers."""

import math
import os
from dataclasses import dataclass

import psutil

from mdflow.backends.cuda.driver import cupy_fault, find_gpus
from mdflow.backends.protocol import Device
from mdflow.model.errors import InputError

_CPU_WORKER_THREADS = 16
"""Kernels release the interpreter's lock, but the Python between them does not."""
_GPU_WORKER_THREADS = 12
"""Each reads and decodes a batch while the GPU runs those of the others."""


@dataclass(frozen=True)
class Choice:
    device: Device
    gpus: tuple[str, ...] = ()
    warning: str | None = None


def choose_device(asked: str) -> Choice:
    if asked == "cpu":
        return Choice("cpu")
    gpus = find_gpus()
    if not gpus.names:
        if asked == "gpu":
            raise InputError("--device gpu: no NVIDIA GPU is visible; use --device cpu")
        return Choice("cpu")
    if fault := cupy_fault():
        advice = f"found {gpus.names[0]}, but no working CuPy ({fault}); install the extra mdflow[{gpus.extra}]"
        if asked == "gpu":
            raise InputError(f"--device gpu: {advice}")
        return Choice("cpu", warning=f"running on the CPU: {advice}")
    return Choice("gpu", gpus.names)


@dataclass(frozen=True)
class WorkerSpec:
    threads: int
    gpu: str | None
    """Its value of CUDA_VISIBLE_DEVICES."""


def available_cores() -> int:
    """Those of the affinity mask, where the system has one."""
    process = psutil.Process()
    return len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else psutil.cpu_count() or 1


def local_workers(choice: Choice, count: int | None) -> list[WorkerSpec]:
    cores = available_cores()
    count = count or len(choice.gpus) or math.ceil(cores / _CPU_WORKER_THREADS)
    shares = [max(1, (cores + worker) // count) for worker in reversed(range(count))]
    if choice.device == "cpu":
        return [WorkerSpec(share, None) for share in shares]
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    names = visible.split(",") if visible else [str(number) for number in range(len(choice.gpus))]
    return [
        WorkerSpec(min(share + 1, _GPU_WORKER_THREADS), names[worker % len(choice.gpus)].strip())
        for worker, share in enumerate(shares)
    ]
