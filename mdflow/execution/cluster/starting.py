"""Short cuts to a quick start and end. Only a program that owns its process may call `importing` or `wake_gpu`."""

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


def works_inside(workers: int) -> bool:
    """Whether the client's process is itself the worker of a local cluster, which is the quickest to start."""
    return workers == 1


def wake_gpu(options: RunOptions) -> None:
    """Let the driver start beside the imports, and make its context if this process is going to be the one worker."""

    def wake() -> None:
        if (gpus := len(find_gpus().names)) and works_inside(options.workers or gpus):
            open_context()

    if options.device != "cpu" and not options.names_scheduler and find_spec("cupy"):
        Thread(target=wake).start()
