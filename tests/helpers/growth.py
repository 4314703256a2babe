"""Helpers for the tests of stores that are extended, repaired or replaced."""

from functools import cache

import xarray as xr

import mdflow
from tests.helpers.support import DEMO, DEMO_ATOMS, demo, index

QUICK = {"nonbonded": {"cutoff": 0.4}, "forces": {}, "store": {"atoms": "index 0:9"}}
"""The tables that make the demo's frames cheap to evaluate."""


@cache
def _frame_offsets():
    return [*index(DEMO / "traj.xtc", atoms=DEMO_ATOMS).locations["offset"], None]


def demo_bytes(start, stop):
    """Return the bytes of some frames of the demo's XTC."""
    return (DEMO / "traj.xtc").read_bytes()[_frame_offsets()[start] : _frame_offsets()[stop]]


def quick_job(trajectory, **keys):
    """Return a workflow for the demo's topology, with cheap frames. `trajectory` may be a table of replicas."""
    workflow = demo(trajectory=trajectory) | QUICK | keys
    if isinstance(trajectory, dict):
        workflow["replicas"] = workflow.pop("trajectory")
    return workflow


def check_like_fresh(dataset, workflow, fresh_store, device="cpu"):
    """Check that a Dataset has the bits, labels and attributes of a run into an empty folder."""
    xr.testing.assert_identical(dataset, mdflow.run(workflow, output=fresh_store, device=device))
