"""Time each kernel of a job on the GPU, by CUDA events, one batch at a time."""

import argparse
import itertools
import statistics
import tempfile
import tomllib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

import cupy
from harness import hardware
from trajectories import read_frames, write_repeated

from mdflow.backends.cuda.launch import Kernels
from mdflow.backends.protocol import open_backend
from mdflow.config.workflow import load_workflow
from mdflow.model.partition import FrameSplit
from mdflow.pipeline.pipeline import Pipeline
from mdflow.planning.job import Job, plan_job

BATCHES = 3


def job_of(topology: Path, xtc: Path, frames: int, folder: Path, tables: dict[str, Any]) -> Job:
    write_repeated(batch := folder / "batch.xtc", list(itertools.islice(read_frames(xtc), frames)), frames)
    workflow = {"topology": topology, "trajectory": batch, "energy": {}, "virial": {}}
    return plan_job(load_workflow(workflow | tables), "mixed")


@contextmanager
def stopwatch() -> Iterator[Counter[str]]:
    """Yield a counter that, once the context ends, holds the microseconds that each kernel took.

    The entry "all" is the whole evaluation, including decoding.
    """
    events, times = [], Counter[str]()

    def timed(owner: object, name: str, label: Callable[..., str]) -> Any:
        function = getattr(owner, name)

        def call(*arguments: Any, **options: Any) -> Any:
            (start := cupy.cuda.Event()).record()
            result = function(*arguments, **options)
            (end := cupy.cuda.Event()).record()
            events.append((label(*arguments), start, end))
            return result

        return mock.patch.object(owner, name, call)

    with (
        timed(Kernels, "launch", lambda kernels, name, *rest: f"{name} ({kernels._file})"),
        timed(cupy, "cumsum", lambda *_: "running sum"),
        timed(Pipeline, "evaluate", lambda *_: "all"),
    ):
        yield times
    cupy.cuda.Device().synchronize()
    for name, start, end in events:
        times[name] += 1000 * cupy.cuda.get_elapsed_time(start, end)


def profile(job: Job, split: FrameSplit) -> dict[str, float]:
    """Return each kernel's microseconds per frame, longest first."""
    evaluate, frames = Pipeline(open_backend("gpu", "mixed"), job.plan, split).evaluate, job.schema.frames
    for _ in range(2 * BATCHES):  # Each stream allocates its own memory once.
        evaluate(frames)
    batches = []
    for _ in range(BATCHES):
        with stopwatch() as times:
            evaluate(frames)
        batches.append(times)
    # A pause of the host between an event and its kernel would spoil a mean.
    return {name: statistics.median(each[name] for each in batches) / len(frames) for name, _ in times.most_common()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("topology", type=Path)
    add("xtc", type=Path, help="its frames are repeated as often as needed")
    add("--frames", type=int, default=160, help="in a batch; default: 160")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="one more line of the workflow; repeatable")
    add("--tiles", type=int, nargs=3, default=(1, 1, 1), metavar=("X", "Y", "Z"), help="default: 1 1 1")
    add("--molecule-chunks", type=int, default=1, metavar="N", help="default: 1")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="mdflow-benchmark-") as folder:
        tables = tomllib.loads("\n".join(arguments.set))
        job = job_of(arguments.topology, arguments.xtc, arguments.frames, Path(folder), tables)
        times = profile(job, FrameSplit(tuple(arguments.tiles), arguments.molecule_chunks))
    print(
        f"{hardware('gpu')}; microseconds a frame", *(f"{time:9.1f}  {name}" for name, time in times.items()), sep="\n"
    )


if __name__ == "__main__":
    main()
