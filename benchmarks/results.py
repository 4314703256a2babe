"""What a race has found, and its report."""

from dataclasses import dataclass, field

from stores import Writing
from timing import Run, Speed


@dataclass(frozen=True)
class Result:
    """It is filled in as the race goes on. All is by the name of the row."""

    topology: str
    device: str
    hardware: str
    versions: dict[str, str]
    tolerances: dict[str, float]
    options: dict[str, list[str]]
    speeds: dict[str, Speed] = field(default_factory=dict)
    ratios: dict[str, float] = field(default_factory=dict)
    whole_command_ratios: dict[str, float] = field(default_factory=dict)
    relative_differences: dict[str, dict[str, float]] = field(default_factory=dict)
    store_bytes_a_frame: dict[str, int] = field(default_factory=dict)
    writing: dict[str, Writing] = field(default_factory=dict)
    runs: dict[str, list[Run]] = field(default_factory=dict)
    faults: list[str] = field(default_factory=list)
    """With any, the figures are no result."""


def report(result: Result) -> None:
    versions = "; ".join(f"{name} {version}" for name, version in result.versions.items())
    print(f"{result.topology} on {result.hardware}; {versions}\n")
    print(f"{'':24}    ratio    whole  frames/s  start-up s   frames  seconds  peak MB  largest process")
    for name, found in result.speeds.items():
        ratios = f"{result.ratios[name]:9.2f}{result.whole_command_ratios[name]:9.2f}"
        lead = f"{name:24}{ratios}{found.frames_per_second:10.2f}{found.start_up_seconds:12.1f}"
        for start, timed in ((lead, found.short), (" " * len(lead), found.long)):
            print(f"{start}{timed.frames:9}{timed.seconds:9.2f}{timed.total_mb:9.0f}{timed.largest_process_mb:17.0f}")
    print("\nThe stores' bytes a frame:", ", ".join(f"{n} {b:,}" for n, b in result.store_bytes_a_frame.items()))
    for name, rate in result.writing.items():
        print(
            f"{name} writes {rate.store:.1f} MB/s; a plain write {rate.plain:.0f}, or {rate.plain_synced:.0f} synced."
        )
    for name, differences in result.relative_differences.items():
        term, difference = max(differences.items(), key=lambda item: item[1])
        print(f"{name} agrees to {difference:.1e} (worst: {term}; allowed: {result.tolerances[name]:g}).")
    if not result.faults:
        print("Repeated runs of mdflow give the same bits.")
