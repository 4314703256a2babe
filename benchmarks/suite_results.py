"""The figures of `suite.py`, and the Markdown and JSON files in which it saves them."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from timing import Run, Speed

HEADER = (
    "| Row | Frames | Runs | Frames/s | Speed-up | With start-up | Start-up, s | Long run, s | Host, MB | GPU, MB "
    f"| Bytes a frame | Differences |\n|{12 * ' --- |'}"
)


@dataclass
class Figures:
    """What has been measured of one row so far."""

    peer: str
    runs: list[Run] = field(default_factory=list)
    speed: Speed | None = None
    gpu_mb: float | None = None
    store_bytes_a_frame: int | None = None
    differences: dict[str, float] = field(default_factory=dict)
    """The largest relative difference from each program that the results were checked against."""
    disk: dict[str, float] = field(default_factory=dict)
    """The MB/s of the program and of the disk alone, for a row that the disk may limit."""


@dataclass(frozen=True)
class Results:
    """The figures of all rows, the output of the scripts that were run, and the messages of what has failed."""

    hardware: str
    rows: dict[str, Figures] = field(default_factory=dict)
    outputs: dict[str, str] = field(default_factory=dict)
    faults: list[str] = field(default_factory=list)

    def line(self, name: str) -> str:
        """Return a row's line of the table."""
        row = self.rows[name]
        lengths, speed = sorted({run.frames for run in row.runs}), row.speed
        shown = (speed.short, speed.long) if speed else row.runs[-1:]
        peer = self.rows[row.peer].speed if row.peer in self.rows else None
        cells = [
            name,
            " and ".join(f"{frames:,}" for frames in lengths),
            len(row.runs) // len(lengths),
            speed and f"{speed.frames_per_second:,.1f}",
            speed and peer and f"{speed.frames_per_second / peer.frames_per_second:.1f}",
            speed and peer and f"{peer.seconds(speed.long.frames) / speed.long.seconds:.1f}",
            speed and f"{speed.start_up_seconds:.2f}",
            f"{shown[-1].seconds:.2f}",
            " and ".join(f"{run.total_mb:,.0f}" for run in shown),
            row.gpu_mb and f"{row.gpu_mb:,.0f}",
            row.store_bytes_a_frame and f"{row.store_bytes_a_frame:,}",
            ", ".join(f"{difference:.1e} ({program})" for program, difference in row.differences.items()),
        ]
        return f"| {' | '.join(str(cell or '') for cell in cells)} |"

    def markdown(self) -> str:
        parts = [self.hardware, "\n".join([HEADER, *map(self.line, self.rows)])]
        for name, row in self.rows.items():
            if row.disk:
                parts.append(f"{name}, MB/s: {', '.join(f'{who} {rate:,.0f}' for who, rate in row.disk.items())}")
        parts += [*self.outputs.values(), *(f"error: {fault}" for fault in self.faults)]
        return "\n\n".join(parts) + "\n"

    def save(self, folder: Path) -> None:
        (folder / "suite.json").write_text(json.dumps(asdict(self), indent=1) + "\n")
        (folder / "suite.md").write_text(self.markdown())
