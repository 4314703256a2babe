"""The stages that launch the bonded terms and CMAP."""

import cupy
import numpy as np

from mdflow.backends.cuda.batch import Batch, Stage
from mdflow.backends.cuda.bonded_tables import span_tables
from mdflow.backends.cuda.launch import struct
from mdflow.backends.cuda.source import SPAN, THREADS
from mdflow.model.arrays import Array
from mdflow.model.forms import FORMS
from mdflow.model.system import Bonded
from mdflow.model.terms import CmapPatches

_INTERACTIONS_PER_THREAD = 16
"""The interactions that one thread adds in working precision. A warp's final float64 sum costs about as much as two."""
_MAX_SPANS_PER_BLOCK, _MIN_BLOCKS = 8, 100
"""A block takes several spans, to share its final sums, but only if that leaves each frame enough blocks."""


def bonded_stage(group: Bonded, real: type[np.floating]) -> Stage:
    """Return the stage that sums a bonded group's energy and virial."""
    tables = _tables(group, real)
    return _stage("bonded", group.term, tables, **_options(group))


def by_group_stage(group: Bonded, real: type[np.floating]) -> Stage:
    """Return the stage that adds the energies of two-atom interactions to the group matrix."""
    tables, count = _tables(group, real), len(group.atoms)

    def run(batch: Batch) -> None:
        kernels = batch.kernels("bonded.cu", **_options(group))
        kernels.launch("bonded_by_group", count, batch.frames, batch.argument, count, *tables)

    return run


def by_atom_stage(group: Bonded, real: type[np.floating], atoms: int, *, to_arrays: bool = False) -> Stage:
    """Return the stage that also sums a bonded group's forces or per-atom shares.

    With `to_arrays`, they overwrite the arrays of the batch's `Sums`, which must be in working precision.
    """
    tables = span_tables(group, real, atoms, keep_empty=to_arrays)
    count, options = tables.span_count, _options(group) | {"SPAN": SPAN, "TO_ARRAYS": to_arrays}
    threads = min(count, max(count // _MAX_SPANS_PER_BLOCK, _MIN_BLOCKS)) * THREADS

    def run(batch: Batch) -> None:
        arrays = batch.sums.forces, batch.sums.atom_energy, batch.sums.atom_virial
        with batch.partials(group.term, threads) as partials:
            arguments = batch.argument, partials, struct(*tables), struct(*arrays)
            batch.kernels("bonded_by_atom.cu", **options).launch("bonded_by_atom", threads, batch.frames, *arguments)

    return run


def cmap_stage(patches: CmapPatches, real: type[np.floating]) -> Stage:
    """Return the stage of the CMAP terms."""
    indices = (cupy.asarray(array, np.int32, "C") for array in (patches.atoms, patches.grid))
    return _stage(
        "cmap", "cmap", (*indices, cupy.asarray(patches.coefficients, real, "C"), patches.coefficients.shape[1])
    )


def _tables(group: Bonded, real: type[np.floating]) -> tuple[Array, Array]:
    return cupy.asarray(group.atoms, np.int32, "C"), cupy.asarray(group.parameters, real, "C")


def _options(group: Bonded) -> dict[str, object]:
    return {"FORM": group.form, "GEOMETRY": FORMS[group.form].geometry}


def _stage(kernel: str, term: str, tables: tuple[Array, ...], **options: object) -> Stage:
    """Return a stage that launches the kernel of the file with the same name, with a thread for a few interactions."""
    count = len(tables[0])
    threads = -(-count // _INTERACTIONS_PER_THREAD)

    def run(batch: Batch) -> None:
        with batch.partials(term, threads) as partials:
            kernels = batch.kernels(f"{kernel}.cu", **options)
            kernels.launch(kernel, threads, batch.frames, batch.argument, partials, count, *tables)

    return run
