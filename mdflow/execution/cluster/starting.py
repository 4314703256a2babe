"""Ways to make a process start and exit sooner.

`importing` and `start_gpu_driver` affect the whole process, so only mdflow's own commands and workers may call them.
"""

import atexit
import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from threading import Thread

from mdflow.backends.cuda.driver import find_gpus, open_context
from mdflow.config.options import RunOptions


@contextmanager
def importing() -> Iterator[None]:
    """Speed up the imports of the large libraries that are made inside this block.

    Garbage collection is paused, and the libraries' objects are then frozen: they live until the process ends, so no
    collection needs to visit them.

    CuPy is hidden meanwhile, because Zarr imports it wherever it is installed, for buffers that mdflow does not use,
    and has no option to prevent that. The import takes about 0.17 s (CuPy 14), which is 7% of a start-up of 2.4 s.
    A job on the CPU, and every command that only reads a store, would spend that time for nothing.
    """
    gc.disable()
    cupy_is_hidden = sys.modules.setdefault("cupy", None) is None  # type: ignore[arg-type]
    try:
        yield
    finally:
        if cupy_is_hidden:
            del sys.modules["cupy"]
        gc.freeze()
        gc.enable()
        atexit.register(gc.freeze)


def runs_in_process(workers: int) -> bool:
    """Return whether a local cluster of this size runs its worker in the client's process, which starts fastest."""
    return workers == 1


def start_gpu_driver(options: RunOptions) -> None:
    """Initialise the CUDA driver in a thread, so that this overlaps the imports, if the job may use a local GPU.

    The thread also creates the CUDA context if this process is going to be the only worker.
    """

    def start() -> None:
        gpu_count = len(find_gpus())
        if gpu_count and runs_in_process(options.workers or gpu_count):
            open_context()

    if options.device != "cpu" and not options.names_scheduler and find_spec("cupy"):
        Thread(target=start).start()
