"""The CPU behind the `Backend` protocol."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import llvmlite.binding
import numba
import numpy as np
import scipy

from mdflow.backends.cpu import space
from mdflow.backends.cpu.bonded import bonded_operator, cmap_operator
from mdflow.backends.cpu.mesh import mesh_operator
from mdflow.backends.cpu.pairs import pair_operator
from mdflow.backends.protocol import DeviceFrames, Operator
from mdflow.model.arrays import Reals
from mdflow.model.frames import Frames
from mdflow.model.sums import REAL, Precision
from mdflow.model.work import Work


class Backend:
    xp = np

    def __init__(self, precision: Precision) -> None:
        self._real = REAL[precision]

    def describe(self) -> str:
        return f"CPU {llvmlite.binding.get_host_cpu_name()}, Numba {numba.__version__}, SciPy {scipy.__version__}"

    def queue(self) -> AbstractContextManager[Any]:
        return nullcontext()

    def staging(self, shape: tuple[int, ...], dtype: Any) -> Reals:
        return np.empty(shape, dtype)

    def upload(self, frames: Frames) -> DeviceFrames:
        positions = np.empty(frames.positions.shape, self._real)
        space.bring_near(frames.positions, frames.box, positions)
        return DeviceFrames(positions, frames.box, frames.box)

    def download(self, array: Reals) -> Reals:
        return array

    def nearest_image(self, vectors: Reals, box: Reals) -> Reals:
        out = np.empty(vectors.shape)
        space.nearest_images(np.ascontiguousarray(vectors), box, out)
        return out

    def load(self, work: Work) -> list[Operator]:
        operators = [bonded_operator(group) for group in work.bonded]
        operators += [pair_operator(pairs, self._real) for pairs in work.pairs]
        if work.patches:
            operators.append(cmap_operator(work.patches))
        if work.mesh:
            operators.append(mesh_operator(work.mesh, self._real))
        return operators
