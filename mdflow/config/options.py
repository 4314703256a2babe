"""How a workflow is to be run."""

import os
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Options:
    """The flags of `mdflow run`, which are the keywords of `mdflow.run`, as the user gave them."""

    output: str | os.PathLike[str] | None
    device: str
    precision: str
    workers: int | None
    chunk_frames: int | None
    overwrite: bool
    set: str | Sequence[str] | None
    tiles: str | Sequence[int] | None = None
    molecule_chunks: int | None = None
    scheduler: str | None = None
    scheduler_file: str | os.PathLike[str] | None = None
    dashboard_address: str | None = None
