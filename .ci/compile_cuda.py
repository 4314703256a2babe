"""Compile every CUDA file with NVRTC, which needs no GPU, in enough variants to cover every pair of option values."""

import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files
from itertools import combinations, product

import numpy as np
from cuda.bindings import nvrtc

from mdflow.backends.cuda.source import (
    BINDING_OPTIONS,
    C_TYPES,
    CLUSTERS_PER_WARP,
    COMPILER_OPTIONS,
    SPAN,
    assemble,
    bundle_options,
    mesh_options,
)
from mdflow.model.forms import FORMS
from mdflow.model.terms import CONTACT_BINS

Setting = tuple[tuple[str, object], ...]
"""Some options with their values, which vary together."""


def axis(name: str, *values: object) -> list[Setting]:
    """Return a setting for each value of one option."""
    return [((name, value),) for value in values]


def pair_setting(
    potential: str, *, counting: bool = False, layers: int = 0, rows: int = 0, stretched: bool = False
) -> Setting:
    """Return the setting of pairs.cu for one potential."""
    return (
        ("POTENTIAL", potential),
        ("COUNTING", counting),
        ("LAYERS", layers),
        ("ROWS", rows),
        ("STRETCHED", stretched),
    )


def bundle_settings(per_atom: bool) -> list[Setting]:
    """Return settings of a pair kernel for bundles, among them those that take the most shared memory."""
    potentials = (
        (np.float32, "ShiftedCoulomb"),
        (np.float32, "Joint<PiecewiseCoulomb<64>, EwaldLennardJones<PiecewiseCoulomb<64, 1>>, 0>"),
        (np.float64, "Joint<Coulomb<14>, ForceSwitchedLennardJones, 1>"),
    )
    return [
        (("REAL", C_TYPES[real]), ("POTENTIAL", name), ("PER_ATOM", per_atom), *bundle_options(per_atom, real).items())
        for real, name in potentials
    ]


ARCHITECTURE = axis("ARCHITECTURE", "sm_75", "sm_90")
REAL = axis("REAL", "float", "double")
MESHES = ((3, 16, 7), 3), ((96, 104, 72), 4), ((192, 384, 189), 4), ((17, 38, 270), 5), ((12, 6400, 3200), 12)
"""The shapes and spline orders to compile. The third only just fits in shared memory, and the last does not."""
COMMON = [ARCHITECTURE, REAL, axis("VIRIAL", False, True), axis("FORCES", False, True), axis("PER_ATOM", False, True)]
BONDED_FORMS: list[Setting] = [(("FORM", name), ("GEOMETRY", form.geometry)) for name, form in FORMS.items()]
AXES: dict[str, list[list[Setting]]] = {
    "binding.cu": [
        ARCHITECTURE,
        REAL,
        *(axis(name, False, True) for name in ("SALT", "CUTOFF", "NECKS")),
        [tuple(BINDING_OPTIONS.items())],
    ],
    "bodies.cu": [*COMMON[:2], [(("VIRIAL", True), ("FORCES", False), ("PER_ATOM", False))]],
    "bonded.cu": [*COMMON[:3], [(("FORCES", False), ("PER_ATOM", False))], BONDED_FORMS],
    "bonded_by_atom.cu": [*COMMON, BONDED_FORMS, axis("TO_ARRAYS", False, True), axis("SPAN", SPAN)],
    "bonded_sets.cu": [
        axis("ARCHITECTURE", "sm_90"),
        [(("REAL", "double"), ("VIRIAL", False), ("FORCES", False), ("PER_ATOM", False))],
        BONDED_FORMS,
    ],
    "bond_lines.cu": [*COMMON, axis("FORM", "harmonic_bond", "ewald_exclusion", "charmm_force_switch")],
    "bundle_pairs.cu": [
        ARCHITECTURE,
        COMMON[2],
        bundle_settings(False),
        [(("FORCES", False), ("GROUPS", groups)) for groups in (False, True)],
    ],
    "bundle_shares.cu": [ARCHITECTURE, *COMMON[2:4], bundle_settings(True)],
    "bundle_sort.cu": COMMON,
    "central_forces.cu": [ARCHITECTURE, axis("REAL", "double"), axis("ATOMS", 3, 4, 5)],
    "cmap.cu": COMMON,
    "densities.cu": COMMON,
    "exclusions.cu": [ARCHITECTURE, axis("REAL", "float")],
    "frame_checks.cu": [
        ARCHITECTURE,
        axis("REAL", "float"),
        axis("INPUT", "float", "double"),
        axis("BINS", CONTACT_BINS),
    ],
    "lines.cu": [ARCHITECTURE, axis("REAL", "double"), axis("ROWS_PER_BLOCK", 1024)],
    "mesh.cu": [
        *(settings for settings in COMMON if settings is not REAL),
        [(("REAL", name), *mesh_options(*mesh, real).items()) for mesh in MESHES for real, name in C_TYPES.items()],
        axis("GROUPS", False, True),
        axis("POWER", 1, 6),
    ],
    "pairs.cu": [
        *COMMON,
        [
            *(pair_setting(f"Coulomb<{count}>") for count in (2, 14, 22)),
            *(pair_setting(f"LennardJones<PolynomialModifier<{fades}>>") for fades in (0, 1)),
            pair_setting("ForceSwitchedLennardJones"),
            pair_setting("LennardJones<CharmmSwitch>"),
            pair_setting("Joint<PiecewiseCoulomb<64>, LennardJones<CharmmForceSwitch>, 0>"),
            pair_setting("Joint<Coulomb<14>, ForceSwitchedLennardJones, 1>"),
            pair_setting("PiecewiseCoulomb<64>"),
            pair_setting("ShiftedCoulomb"),
            pair_setting("EwaldLennardJones<Coulomb<22>>"),
            pair_setting("Joint<PiecewiseCoulomb<64>, EwaldLennardJones<PiecewiseCoulomb<64, 1>>, 0>"),
            pair_setting("Joint<PiecewiseCoulomb<64>, LennardJones<PolynomialModifier<0>>, 0>"),
            pair_setting("StepFunction", counting=True),
            pair_setting("StepFunction", counting=True, layers=1, rows=1, stretched=True),
            pair_setting("RationalFunction<6, 1, 1, 0, 0>", counting=True, stretched=True),
            pair_setting("RationalFunction<1, 5, 4, 0, 1>", counting=True, layers=2, rows=2),
            pair_setting("RationalFunction<2, 3, 497, 1, 0>", counting=True, layers=5, rows=1),
        ],
        axis("ACCUMULATOR", "TotalsAccumulator", "GroupAccumulator"),
        axis("SPLIT", False, True),
        axis("TILE", False, True),
        axis("CLUSTERS_PER_WARP", CLUSTERS_PER_WARP),
    ],
    "perturbed.cu": [
        *COMMON,
        axis("LISTED", False, True),
        [(("STATES", states), ("GROUPS", groups)) for states, groups in ((False, False), (True, False), (False, True))],
        axis("ATOMS_PER_THREAD", 16),
    ],
    "scatter.cu": [ARCHITECTURE, axis("REAL", "double")],
    "settle.cu": COMMON,
    "shake.cu": [ARCHITECTURE, axis("REAL", "double")],
    "slab_places.cu": [ARCHITECTURE, REAL],
    "sort.cu": COMMON,
    "space.cu": [ARCHITECTURE, REAL, axis("INPUT", "float", "double")],
    "totals.cu": COMMON,
    "weighted_sums.cu": [ARCHITECTURE, REAL, axis("PERIODIC", False, True)],
    "floats.cu": [ARCHITECTURE, axis("REAL", "float", "double"), axis("STORED", "float", "double")],
    "xtc.cu": [ARCHITECTURE, axis("REAL", "float")],
}
"""The axes along which each file's variants differ. A variant takes one setting from each axis."""
HISTOGRAM_AXES = [
    *COMMON[:2],
    [(*pair_setting("DistanceBins"), ("ACCUMULATOR", "HistogramAccumulator"), *(flag[0][0] for flag in COMMON[2:]))],
    *AXES["pairs.cu"][-3:],
]
"""The axes of pairs.cu for a histogram, whose potential and accumulator go only with each other."""
LINE_AXES = [
    *COMMON[:2],
    [
        pair_setting("Joint<PiecewiseCoulomb<64>, LennardJones<PolynomialModifier<0>>, 0>"),
        pair_setting("LennardJones<CharmmSwitch>"),
    ],
    [(("ACCUMULATOR", "LineAccumulator"), ("VIRIAL", True), ("FORCES", True), ("PER_ATOM", False), ("SPLIT", False))],
    *AXES["pairs.cu"][-2:],
]
"""The axes of pairs.cu for the lines of a pressure profile."""


def covering(axes: list[list[Setting]]) -> Iterator[dict[str, object]]:
    """Yield variants until every two settings have met in one, greedily picking the one with the most new pairs."""
    variants = {variant: set(combinations(variant, 2)) for variant in product(*axes)}
    unseen = set().union(*variants.values())
    while unseen:
        best = max(variants, key=lambda variant: len(variants[variant] & unseen))
        unseen -= variants[best]
        yield dict(pair for setting in best for pair in setting)


def compiler_messages(file: str, options: dict[str, object]) -> str:
    """Compile one variant, and return the compiler's errors and warnings, or "" if there are none."""
    flags = [flag.encode() for flag in (*COMPILER_OPTIONS, f"--gpu-architecture={options['ARCHITECTURE']}")]
    _, program = nvrtc.nvrtcCreateProgram(assemble(file, options).encode(), file.encode(), 0, [], [])
    (status,) = nvrtc.nvrtcCompileProgram(program, len(flags), flags)
    log = b" " * nvrtc.nvrtcGetProgramLogSize(program)[1]
    nvrtc.nvrtcGetProgramLog(program, log)
    nvrtc.nvrtcDestroyProgram(program)
    text = log.rstrip(b"\0 \n").decode()
    return f"{file} {options}: {status.name}\n{text}" if text or status != nvrtc.nvrtcResult.NVRTC_SUCCESS else ""


def main() -> None:
    sources = [
        path.name for path in files("mdflow.backends.cuda").joinpath("src").iterdir() if path.name.endswith(".cu")
    ]
    jobs = [(file, options) for file in sorted(sources) for options in covering(AXES[file])]
    jobs += [("pairs.cu", options) for axes in (HISTOGRAM_AXES, LINE_AXES) for options in covering(axes)]
    with ThreadPoolExecutor(4) as pool:
        failures = [text for text in pool.map(lambda job: compiler_messages(*job), jobs) if text]
    print(*failures, f"{len(jobs) - len(failures)} of {len(jobs)} variants compile cleanly", sep="\n")
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
