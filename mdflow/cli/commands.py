"""Commands, flags and exit statuses. Each command imports what it needs, which keeps `--help` quick."""

import json
import logging
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from mdflow.cli.stopping import stop_on_signals
from mdflow.model.errors import InputError, RunError
from mdflow.model.options import Options
from mdflow.model.paths import located

app = typer.Typer(
    help="Energies, pressures and forces from molecular dynamics trajectories.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.command()
def run(
    files: Annotated[list[str], typer.Argument(metavar="TOPOLOGY TRAJECTORY... | WORKFLOW.toml", show_default=False)],
    output: Annotated[
        str | None, typer.Option("--output", "-o", metavar="OUT.zarr", help="The store to write.")
    ] = None,
    assignments: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="One line of the workflow file, in TOML.")
    ] = None,
    device: Annotated[
        str, typer.Option(metavar="auto|cpu|gpu", help="auto takes every visible GPU, else the CPU.")
    ] = "auto",
    precision: Annotated[
        str, typer.Option(metavar="mixed|double", help="mixed is float32 arithmetic with 64-bit sums.")
    ] = "mixed",
    workers: Annotated[int | None, typer.Option(metavar="N", help="Local Dask workers.")] = None,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Use a running Dask cluster.")] = None,
    scheduler_file: Annotated[
        str | None, typer.Option(metavar="FILE", help="Use the Dask cluster that wrote this file.")
    ] = None,
    dashboard_address: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Of the local cluster. By default a free port of loopback.")
    ] = None,
    chunk_frames: Annotated[int | None, typer.Option(metavar="N", help="Frames in a task.")] = None,
    tiles: Annotated[
        str | None, typer.Option(metavar="X,Y,Z", help="Split each frame's pairs in space, a task for each tile.")
    ] = None,
    molecule_chunks: Annotated[
        int | None, typer.Option(metavar="N", help="Split bonded terms and constraints into tasks of whole molecules.")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the store, instead of resuming it.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check and describe the job, and write nothing.")] = False,
) -> None:
    """Evaluate a trajectory's energies and virial, or whatever a workflow file asks for."""
    split, cluster = (tiles, molecule_chunks), (scheduler, scheduler_file, dashboard_address)
    options = Options(output, device, precision, workers, chunk_frames, overwrite, assignments, *split, *cluster)
    reporter = None

    def advice(cause: str) -> str:
        replaced = overwrite and reporter and reporter.begun
        return f"mdflow: {cause}; to resume, run the same command{' without --overwrite' if replaced else ''}"

    stop_on_signals(lambda: advice("stopped"))
    logging.getLogger("asyncio").setLevel(logging.CRITICAL)  # It reports the requests that a closing Dask abandons.
    try:
        from mdflow.cli.progress import ConsoleReporter
        from mdflow.cli.tables import print_means
        from mdflow.execution.run import rehearse_workflow, run_workflow

        if dry_run:
            rehearse_workflow(_workflow(files), options, ConsoleReporter())
            return
        with ConsoleReporter() as reporter:
            store = run_workflow(_workflow(files), options, reporter)
    except (KeyboardInterrupt, RunError) as error:
        sys.exit(advice(str(error) or "stopped"))
    print_means(store)


def _workflow(files: list[str]) -> str | dict[str, Any]:
    first, *rest = files
    if rest and Path(first).suffix.lower() == ".toml":
        raise InputError(f"{first}: a workflow names its own files, so {rest[0]} is one argument too many")
    return {"topology": first, "trajectory": rest, "energy": {}, "virial": {}} if rest else first


@app.command()
def info(
    store: Annotated[str, typer.Argument(metavar="OUT.zarr", show_default=False)],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")] = False,
) -> None:
    """Say what a store holds, and how much of it is done."""
    from mdflow.cli.tables import print_description
    from mdflow.store.read import describe

    if as_json:
        print(json.dumps(describe(located(store)), indent=2))
    else:
        print_description(store, describe(located(store)))


def main() -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(prog_name="mdflow")
    except (InputError, OSError) as error:
        print(f"mdflow: error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
