"""The program of a local worker process.

Its arguments are the scheduler's address, the number of threads, and a folder for temporary files. It reads the run's
key from its standard input, since other users can see arguments. It exits when that input closes, so it never outlives
its client.
"""

import asyncio
import logging
import os
import sys
import threading

from mdflow.execution.cluster.starting import importing

with importing():
    import dask

    import mdflow.execution.tasks  # noqa: F401  (Imported now, while imports are fast, and not with the first task.)
    from mdflow.execution.cluster.local import DASK_CONFIG, LocalWorker, worker_options
    from mdflow.execution.cluster.transport import KEY_BYTES, connections_keyed_with


async def _serve(scheduler: str, threads: int, folder: str) -> None:
    async with LocalWorker(scheduler, silence_logs=logging.CRITICAL, **worker_options(threads, folder)) as worker:
        await worker.finished()


def _exit_with_client() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


if __name__ == "__main__":
    if len(key := os.read(sys.stdin.fileno(), KEY_BYTES)) < KEY_BYTES:
        sys.exit()  # The client has ended already.
    threading.Thread(target=_exit_with_client, daemon=True).start()
    logging.disable(logging.ERROR)
    with dask.config.set(DASK_CONFIG), connections_keyed_with(key):
        asyncio.run(_serve(sys.argv[1], int(sys.argv[2]), sys.argv[3]))
