"""The CPU's implementation of the `Backend` protocol."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import llvmlite.binding
import numba
import numpy as np
import scipy

from mdflow.backends import floats
from mdflow.backends.cpu import (
    bodies,
    bond_lines,
    central_forces,
    frame_checks,
    lines,
    perturbed,
    scatter,
    settle,
    shake,
    space,
    weighted_sums,
    xtc,
)
from mdflow.backends.cpu.binding import BindingKernels
from mdflow.backends.cpu.bonded import bonded_operator, cmap_operator
from mdflow.backends.cpu.mesh import mesh_operator, sources_operator
from mdflow.backends.cpu.pairs import PairPass
from mdflow.backends.joint import joined
from mdflow.backends.protocol import BindingOperator, BondedEvaluator, DeviceFrames, Operator, TileOperator
from mdflow.model.arrays import Reals
from mdflow.model.binding import BindingTerms
from mdflow.model.sums import REAL, ComputeFlags, Precision, Sums
from mdflow.model.system import Bonded
from mdflow.model.terms import TermSet


class Backend:
    """The CPU as a device. `protocol.Backend` documents the methods."""

    xp = np
    batch_bytes = 100_000_000
    streams = 1
    sum_by = staticmethod(scatter.sum_by)
    slab_coordinates = staticmethod(lines.slab_coordinates)
    sum_points = staticmethod(lines.sum_points)
    sum_lines = staticmethod(lines.sum_lines)
    sum_interactions = staticmethod(central_forces.sum_interactions)
    load_bond_lines = staticmethod(bond_lines.load_bond_lines)
    load_soft_lines = staticmethod(perturbed.load_soft_lines)
    bond_scan = staticmethod(frame_checks.bond_scan)
    contact_scan = staticmethod(frame_checks.contact_scan)
    load_settle = staticmethod(settle.load_settle)
    load_shake = staticmethod(shake.load_shake)
    load_bodies = staticmethod(bodies.load_bodies)
    load_weighted_sums = staticmethod(weighted_sums.load_weighted_sums)
    load_state_energies = staticmethod(perturbed.load_state_energies)
    unpack_xtc = staticmethod(xtc.unpack)
    unpack_floats = staticmethod(floats.unpack)

    def __init__(self, precision: Precision) -> None:
        self._real = REAL[precision]

    def describe(self) -> str:
        return f"CPU {llvmlite.binding.get_host_cpu_name()}, Numba {numba.__version__}, SciPy {scipy.__version__}"

    def in_double_precision(self) -> "Backend":
        return Backend("double")

    def attach_thread(self) -> None:
        """Do nothing, since every thread can use the CPU."""

    def stream(self, urgent: bool = False) -> AbstractContextManager[Any]:
        return nullcontext()

    def is_out_of_memory(self, error: Exception) -> bool:
        return isinstance(error, MemoryError)

    def release(self) -> None:
        """Do nothing, since no memory is cached."""

    def staging(self, shape: tuple[int, ...], dtype: Any) -> Reals:
        return np.empty(shape, dtype)

    def upload(self, array: Reals) -> Reals:
        return array

    upload_ahead = upload

    def fetch(self, array: Reals) -> Reals:
        return array

    def download(self, arrays: Sequence[Reals]) -> list[Reals]:
        return list(arrays)

    def wrap_and_cast(self, positions: Reals, box: Reals) -> Reals:
        out = np.empty(positions.shape, self._real)
        space.wrap_and_cast(positions, box, out)
        return out

    def nearest_image(self, vectors: Reals, box: Reals) -> Reals:
        out = np.empty(vectors.shape)
        space.nearest_images(np.ascontiguousarray(vectors), box, out)
        return out

    def load_bonded(self, group: Bonded, atoms: int) -> BondedEvaluator:
        add = bonded_operator(group)

        def evaluate(positions: Reals, box: Reals) -> Sums:
            sums = Sums.zeros(np, len(positions), atoms, ComputeFlags(virial=True, forces=True, per_atom=True))
            add(DeviceFrames(positions, box, box), sums)
            return replace(sums.map(lambda array: array.astype(self._real, copy=False)), energy=sums.energy)

        return evaluate

    def load(self, terms: TermSet, atoms: int, compute_flags: ComputeFlags) -> list[Operator]:
        operators = [bonded_operator(group, terms.groups) for group in terms.bonded]
        operators += [PairPass(parts, self._real, terms.groups) for parts in joined(terms.pairs)]
        operators += [perturbed.soft_pairs_operator(pairs, terms.groups) for pairs in terms.soft_pairs]
        if terms.patches:
            operators.append(cmap_operator(terms.patches))
        real = self._real
        for mesh in terms.meshes:
            operators.append(sources_operator(mesh, real, terms.groups) if terms.groups else mesh_operator(mesh, real))
        return operators

    def load_binding(self, terms: BindingTerms) -> BindingOperator:
        return BindingKernels(terms, self._real)

    def load_tiles(self, terms: TermSet, compute_flags: ComputeFlags) -> list[TileOperator]:
        passes = (PairPass(parts, self._real, terms.groups) for parts in joined(terms.pairs))
        return [partial(pair_pass.of_tile, compute_flags=compute_flags) for pair_pass in passes]
