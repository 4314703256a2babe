"""The launch that finds the arms of the atoms of small bodies, and the virial of the forces about their centres."""

import cupy
import numpy as np

from mdflow.backends.cuda.batch import Batch
from mdflow.backends.cuda.launch import struct
from mdflow.backends.protocol import BodyOperator, DeviceFrames
from mdflow.model.arrays import Array
from mdflow.model.bodies import SmallBodies
from mdflow.model.sums import ComputeFlags, Sums

_BODIES_PER_THREAD = 2
"""The bodies that one thread takes, over which the cost of a warp's final sum is spread."""


def load_bodies(bodies: SmallBodies, *, with_arms: bool) -> BodyOperator:
    """Implement `Backend.load_bodies`."""
    count = len(bodies.starts) - 1
    tables = *(cupy.asarray(table, np.int32) for table in bodies[:3]), cupy.asarray(bodies.shares, order="C")
    threads = count // _BODIES_PER_THREAD + 1

    def evaluate(positions: Array, forces: Array, box: Array) -> tuple[Array, Array]:
        virial, arms = cupy.zeros(box.shape), cupy.empty(positions.shape) if with_arms else None
        batch = Batch(DeviceFrames(positions, box, None), Sums(None, virial, None), ComputeFlags(virial=True))
        with batch.partials(None, threads) as partials:
            arguments = batch.argument, partials, struct(*tables, count), forces, arms
            batch.kernels("bodies.cu").launch("body_arms", threads, batch.frames, *arguments)
        return virial, arms

    return evaluate
