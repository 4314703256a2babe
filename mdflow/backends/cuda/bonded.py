"""The stages that launch the bonded terms and CMAP."""

import cupy
import numpy as np

from mdflow.backends.cuda.batch import Batch, Stage
from mdflow.backends.cuda.launch import blocks_for, struct
from mdflow.backends.cuda.source import C_TYPES, THREADS
from mdflow.model.arrays import Array
from mdflow.model.forms import FORMS
from mdflow.model.system import Bonded
from mdflow.model.terms import CmapPatches

_INTERACTIONS_PER_THREAD = 8
"""The interactions that one thread adds in working precision. A warp's final float64 sum costs about as much as one."""


def bonded_stage(group: Bonded, real: type[np.floating]) -> Stage:
    """Return the stage that sums a bonded group's energy, virial and forces."""
    tables = _tables(group, real)
    return _stage("bonded", group.term, tables, **_options(group))


def by_group_stage(group: Bonded, real: type[np.floating]) -> Stage:
    """Return the stage that adds the energies of two-atom interactions to the group matrix."""
    tables, count = _tables(group, real), len(group.atoms)

    def run(batch: Batch) -> None:
        kernels = batch.kernels("bonded.cu", **_options(group))
        kernels.launch("bonded_by_group", count, batch.frames, batch.argument, count, *tables)

    return run


def by_atom_stage(group: Bonded, real: type[np.floating], atoms: int, *, overwrite: bool) -> Stage:
    """Return the stage that writes a bonded group's forces and per-atom shares straight to the batch's `Sums`.

    With `overwrite`, those arrays are in working precision and are overwritten. Otherwise they are float64 and are
    added to.
    """
    chains, parameters = _tables(group, real)
    spans = _spans(chains, atoms)
    options = _options(group) | {"OUTPUT": C_TYPES[real if overwrite else np.float64], "OVERWRITE": overwrite}

    def run(batch: Batch) -> None:
        outputs = batch.sums.forces, batch.sums.atom_energy, batch.sums.atom_virial
        with batch.partials(group.term, atoms) as partials:
            arguments = batch.argument, partials, struct(*spans), chains, parameters, *outputs
            batch.kernels("bonded.cu", **options).launch("bonded_by_atom", atoms, batch.frames, *arguments)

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
    return {"FORM": group.form, "GEOMETRY": FORMS[group.form].geometry, "OUTPUT": "double", "OVERWRITE": False}


def _spans(chains: Array, atoms: int) -> list[Array]:
    """Return the arrays of `Spans` in bonded.cu."""
    count, size = chains.shape
    by_atom = cupy.argsort(chains.ravel())  # CuPy's sort is stable.
    owners = chains.ravel()[by_atom].astype(np.int64)
    touches = owners // THREADS * count + by_atom // size
    distinct = cupy.unique(touches)
    tables = (
        cupy.searchsorted(distinct, cupy.arange(blocks_for(atoms) + 1) * count),
        distinct % count,
        cupy.searchsorted(owners, cupy.arange(atoms + 1)),
        cupy.searchsorted(distinct, touches) * size + by_atom % size,
    )
    return [table.astype(np.int32) for table in tables]


def _stage(kernel: str, term: str, tables: tuple[Array, ...], **options: object) -> Stage:
    """Return a stage that launches the kernel of the file with the same name, with a thread for a few interactions."""
    count = len(tables[0])
    threads = -(-count // _INTERACTIONS_PER_THREAD)

    def run(batch: Batch) -> None:
        with batch.partials(term, threads) as partials:
            kernels = batch.kernels(f"{kernel}.cu", **options)
            kernels.launch(kernel, threads, batch.frames, batch.argument, partials, count, *tables)

    return run
