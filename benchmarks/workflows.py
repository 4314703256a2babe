"""Time several workflows, such as one system in the formats of several MD engines, relative to the first."""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from timing import BenchmarkError, Run, measure, speed

import mdflow
from mdflow.config.workflow import load_workflow


def timed(workflow: Path, copies: int, device: str, folder: Path) -> Run:
    """Time a run of the workflow with its trajectory listed `copies` times."""
    parts, store = json.dumps(load_workflow(workflow).tables["trajectory"] * copies), folder / "out.zarr"
    options = ["-o", str(store), "--overwrite", "--device", device, "--set", f"trajectory={parts}"]
    run = measure([sys.executable, "-m", "mdflow", "run", str(workflow), *options], 0, folder / "output.txt")
    return Run(mdflow.open(store).sizes["frame"], run.seconds, run.total_mb, run.largest_process_mb)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workflows", type=Path, nargs="+")
    parser.add_argument("--device", choices=("cpu", "gpu"), default="gpu", help="default: gpu")
    parser.add_argument("--copies", type=int, nargs=2, default=(1, 10), metavar=("SHORT", "LONG"), help="default: 1 10")
    parser.add_argument("--repeats", type=int, default=3, help="runs to take the median of; default: 3")
    arguments = parser.parse_args()
    baseline = None

    print(f"{'':28}ratio  frames/s  start-up s  peak MB")
    with tempfile.TemporaryDirectory(prefix="mdflow-benchmark-") as folder:
        for workflow in arguments.workflows:
            try:
                lengths = [arguments.copies[0], *list(arguments.copies) * arguments.repeats]
                _warm_up, *runs = (timed(workflow, copies, arguments.device, Path(folder)) for copies in lengths)
                run_speed = speed(runs)
            except (BenchmarkError, mdflow.InputError) as error:
                sys.exit(f"error: {error}")
            rate = run_speed.frames_per_second
            baseline = baseline or rate
            figures = (
                f"{rate / baseline:5.2f}{rate:10.1f}{run_speed.start_up_seconds:12.1f}{run_speed.long.total_mb:9.0f}"
            )
            print(f"{workflow.name:28}{figures}", flush=True)


if __name__ == "__main__":
    main()
