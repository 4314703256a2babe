"""The validation of a run's options."""

from pathlib import Path
from typing import get_args

import pytest

from mdflow import InputError
from mdflow.backends.protocol import Device
from mdflow.config.options import DEVICES, PRECISIONS, RunOptions
from mdflow.model.sums import Precision
from mdflow.pipeline.sizes import MAX_CHUNK_FRAMES


def test_values_are_converted_to_plain_types():
    options = RunOptions(output=Path("out.zarr"), set="forces={}", tiles="2x2x1", dashboard_address=":8787")
    assert (options.output, options.set, options.tiles) == ("out.zarr", ["forces={}"], (2, 2, 1))
    assert options.dashboard_address == ("127.0.0.1", 8787)
    assert (options.device, options.precision, options.workers) == ("auto", "mixed", None)


def test_a_misspelt_keyword_is_refused():
    with pytest.raises(TypeError, match="worker"):
        RunOptions(worker=2)


def test_the_choices_and_limits_are_those_of_the_lower_layers():
    """The options repeat them, because the modules that define them import NumPy."""
    assert set(DEVICES) == {"auto", *get_args(Device)}
    assert set(PRECISIONS) == set(get_args(Precision))
    with pytest.raises(InputError, match=f"'chunk_frames' must be a whole number from 1 to {MAX_CHUNK_FRAMES},"):
        RunOptions(chunk_frames=MAX_CHUNK_FRAMES + 1)
