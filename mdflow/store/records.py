"""The record of each chunk, which says from which frames its results come and what was wrong with those frames."""

import json
from collections.abc import Iterable
from typing import NamedTuple

from mdflow.io.trajectory.digest import SourceDigest
from mdflow.model.warnings import JobWarning
from mdflow.store.files import RECORDS


class Segment(NamedTuple):
    """The consecutive frames of a chunk that one task set out to evaluate. A stopped task has done only the first."""

    frames: range
    source: SourceDigest
    warnings: list[JobWarning]


def record_key(frame: int, chunk_frames: int) -> str:
    """Return the key of the record of the chunk that holds a frame."""
    return f"{RECORDS}/{frame // chunk_frames}"


def encode_record(segments: Iterable[Segment]) -> bytes:
    """Return the content of a chunk's record."""
    entries = [
        {"start": frames.start, "stop": frames.stop, **source._asdict(), "warnings": warnings}
        for frames, source, warnings in segments
    ]
    return json.dumps(entries).encode()


def decode_record(content: bytes | None) -> list[Segment]:
    """Return the segments of a chunk's record in order. A record that is missing or damaged has none."""
    try:
        return [
            Segment(
                range(entry["start"], entry["stop"]),
                SourceDigest(entry["stamp"], entry["content"]),
                [JobWarning(*warning) for warning in entry["warnings"]],
            )
            for entry in json.loads(content or b"")
        ]
    except (ValueError, TypeError, KeyError):
        return []
