"""Launch the bonded terms and CMAP."""

import cupy
import numpy as np

from mdflow.backends.cuda.batch import Batch, Stage
from mdflow.model.arrays import Array
from mdflow.model.forms import FORMS
from mdflow.model.system import Bonded
from mdflow.model.work import Patches

_FOR_A_THREAD = 4
"""Interactions. A warp's final sum costs about as much as one."""


def bonded_stage(group: Bonded, real: type[np.floating]) -> Stage:
    tables = cupy.asarray(group.atoms, np.int32, "C"), cupy.asarray(group.parameters, real, "C")
    return _stage("bonded", group.term, tables, FORM=group.form, GEOMETRY=FORMS[group.form].geometry)


def cmap_stage(patches: Patches, real: type[np.floating]) -> Stage:
    indices = (cupy.asarray(array, np.int32, "C") for array in (patches.atoms, patches.grid))
    return _stage(
        "cmap", "cmap", (*indices, cupy.asarray(patches.coefficients, real, "C"), patches.coefficients.shape[1])
    )


def _stage(kernel: str, term: str, tables: tuple[Array, ...], **options: str) -> Stage:
    count = len(tables[0])
    threads = -(-count // _FOR_A_THREAD)

    def run(batch: Batch) -> None:
        with batch.partials(term, threads) as partials:
            kernels = batch.kernels(f"{kernel}.cu", **options)
            kernels.launch(kernel, threads, batch.frames, batch.argument, partials, count, *tables)

    return run
