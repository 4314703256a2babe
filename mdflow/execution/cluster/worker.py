"""The program of a local worker process, whose arguments are the scheduler's address and the number of threads.

It exits when its standard input closes, so it never outlives its client.
"""

import asyncio
import logging
import os
import sys
import threading

from mdflow.execution.cluster.starting import importing

with importing():
    import dask
    from distributed import Worker

    import mdflow.execution.tasks  # noqa: F401  (Imported now, while imports are fast, and not with the first task.)
    from mdflow.execution.cluster.local import DASK_CONFIG, worker_options


async def _serve(scheduler: str, threads: int) -> None:
    async with Worker(scheduler, silence_logs=logging.CRITICAL, **worker_options(threads)) as worker:
        await worker.finished()


def _exit_with_client() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


if __name__ == "__main__":
    threading.Thread(target=_exit_with_client, daemon=True).start()
    logging.disable(logging.ERROR)
    with dask.config.set(DASK_CONFIG):
        asyncio.run(_serve(sys.argv[1], int(sys.argv[2])))
