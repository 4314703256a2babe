"""Fixtures for the tests of the store."""

import pytest

from mdflow.pipeline.runner import JobRunner


@pytest.fixture
def evaluated(monkeypatch):
    """Return a list that gains the number in its file of each frame that a worker in this process evaluates."""
    frames, evaluate = [], JobRunner.evaluate_chunk

    def counting(runner, index, *arguments):
        frames.extend(index.locations["frame"].tolist())
        return evaluate(runner, index, *arguments)

    monkeypatch.setattr(JobRunner, "evaluate_chunk", counting)
    return frames
