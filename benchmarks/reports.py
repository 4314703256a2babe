"""Time `mdflow report` and `mdflow export` on large stores, which are filled with copies of a few evaluated frames."""

import argparse
import itertools
import sys
import tempfile
import tomllib
from pathlib import Path

import numpy as np
import stores
import zarr
from harness import hardware
from timing import BenchmarkError, measure
from trajectories import read_frames, write_repeated

from mdflow.backends.protocol import open_backend
from mdflow.config.workflow import load_workflow
from mdflow.pipeline.pipeline import Pipeline
from mdflow.planning.job import Job, plan_job
from mdflow.store.continuation import Scrutiny
from mdflow.store.lease import leased
from mdflow.store.locate import locate
from mdflow.store.update import apply_update, examine

PERIOD, PART_FRAMES = 50, 10_000


def fill_store(store: Path, job: Job) -> None:
    """Write a finished store for the job, in which the results of its first frames repeat."""
    values = Pipeline(open_backend("cpu", "mixed"), job.plan).evaluate(job.schema.frames[:PERIOD]).values
    update = examine(locate(store), job.schema, Scrutiny(), overwrite=False)
    with leased(locate(store)) as lease:
        apply_update(lease, update, PART_FRAMES, more_to_come=False)
    group = zarr.open_group(store, mode="r+")
    with zarr.config.set({"array.write_empty_chunks": True}):
        for name, array in (values | {"done": np.ones(PERIOD, bool)}).items():
            chunk = np.concatenate(PART_FRAMES // PERIOD * [array])
            for first in range(0, len(job.schema.frames), PART_FRAMES):
                group[name][first : first + PART_FRAMES] = chunk


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("topology", type=Path, help="of a small system")
    add("xtc", type=Path)
    add("--copies", type=int, required=True, help=f"of a file of {PART_FRAMES:,} frames, in the store")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="one more line of the workflow; repeatable")
    add("--export", metavar="VARIABLE", help="time the export of this variable too")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="mdflow-benchmark-") as scratch:
        part, store, page, table = (Path(scratch, name) for name in ("part.xtc", "out.zarr", "out.html", "out.csv"))
        write_repeated(part, list(itertools.islice(read_frames(arguments.xtc), PERIOD)), PART_FRAMES)
        workflow = {"topology": arguments.topology, "trajectory": arguments.copies * [part], "energy": {}, "virial": {}}
        job = plan_job(load_workflow(workflow | tomllib.loads("\n".join(arguments.set))), "mixed")
        fill_store(store, job)
        print(f"{hardware('cpu')}; {len(job.schema.frames):,} frames in {stores.size(store) / 1e6:,.0f} MB")
        commands = {page: ["report", store]} | (
            {table: ["export", store, arguments.export]} if arguments.export else {}
        )
        for output, words in commands.items():
            command = [sys.executable, "-m", "mdflow", *map(str, words), "-o", str(output)]
            run = measure(command, len(job.schema.frames), Path(scratch, "output.txt"))
            size = output.stat().st_size / 1e6
            print(f"{words[0]}: {run.seconds:.1f} s, a peak of {run.total_mb:.0f} MB, and a file of {size:.1f} MB")


if __name__ == "__main__":
    try:
        main()
    except (BenchmarkError, OSError, ValueError) as error:
        sys.exit(f"error: {error}")
