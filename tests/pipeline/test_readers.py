"""The limit on the threads that read frames for a GPU."""

import threading
from contextlib import ExitStack

from mdflow.pipeline.readers import ReaderLimit


def readers_at_once(limit):
    """Return how many of twelve threads the limit lets read together, while the GPU is busy."""
    reading, finish = [], threading.Event()

    def read():
        with limit.reading():
            reading.append(True)
            finish.wait()

    threads = [threading.Thread(target=read) for _ in range(12)]
    with limit.evaluating(), limit.evaluating():
        for thread in threads:
            thread.start()
        finish.wait(0.05)
        count = len(reading)
        finish.set()
        for thread in threads:
            thread.join()
    assert len(reading) == len(threads)
    return count


def test_more_threads_read_only_while_the_gpu_is_short_of_batches():
    limit = ReaderLimit()
    assert readers_at_once(limit) == 2
    for batches_on_gpu, expected in (5, 2), (1, 3), (0, 4), (2, 4):
        with ExitStack() as gpu:
            for _ in range(batches_on_gpu):
                gpu.enter_context(limit.evaluating())
            with limit.reading():
                pass
        assert readers_at_once(limit) == expected
