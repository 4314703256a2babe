"""Compile every CUDA file with NVRTC, which needs no GPU, in enough variants to cover every pair of option values."""

import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files
from itertools import combinations, product

from cuda.bindings import nvrtc

from mdflow.backends.cuda.source import C_TYPES, COMPILER_OPTIONS, TURNS, assemble, mesh_options
from mdflow.model.forms import FORMS
from mdflow.model.terms import CONTACT_BINS

Setting = tuple[tuple[str, object], ...]


def axis(name: str, *values: object) -> list[Setting]:
    return [((name, value),) for value in values]


def pairs(
    potential: str, *, counting: bool = False, layers: int = 0, rows: int = 0, stretched: bool = False
) -> Setting:
    return (
        ("POTENTIAL", potential),
        ("COUNTING", counting),
        ("LAYERS", layers),
        ("ROWS", rows),
        ("STRETCHED", stretched),
    )


ARCHITECTURE = axis("ARCHITECTURE", "sm_75", "sm_90")
REAL = axis("REAL", "float", "double")
ORDERS = 3, 4, 5, 8, 11, 12
"""The usual ones of PME, the extremes, and those whose cubes only just fit in shared memory."""
COMMON = [ARCHITECTURE, REAL, axis("VIRIAL", False, True), axis("FORCES", False, True), axis("PER_ATOM", False, True)]
AXES: dict[str, list[list[Setting]]] = {
    "bonded.cu": [
        *COMMON,
        [(("FORM", name), ("GEOMETRY", form.geometry)) for name, form in FORMS.items()],
        [(("OUTPUT", "double"), ("FRESH", False)), (("OUTPUT", "REAL"), ("FRESH", True))],
    ],
    "cmap.cu": COMMON,
    "frame_checks.cu": [
        ARCHITECTURE,
        axis("REAL", "float"),
        axis("INPUT", "float", "double"),
        axis("BINS", CONTACT_BINS),
    ],
    "mesh.cu": [
        *(each for each in COMMON if each is not REAL),
        [(("REAL", name), *mesh_options(order, real).items()) for order in ORDERS for real, name in C_TYPES.items()],
        axis("GROUPS", False, True),
    ],
    "pairs.cu": [
        *COMMON,
        [
            *(pairs(f"Coulomb<{count}>") for count in (2, 14, 22)),
            *(pairs(f"LennardJones<{switches}>") for switches in ("0, 0", "1, 0", "0, 1")),
            pairs("Joint<Coulomb<14>, LennardJones<1, 0>, 1>"),
            pairs("PiecewiseCoulomb<64>"),
            pairs("ShiftedCoulomb"),
            pairs("Joint<PiecewiseCoulomb<64>, LennardJones<0, 0>, 0>"),
            pairs("StepFunction", counting=True),
            pairs("StepFunction", counting=True, layers=1, rows=1, stretched=True),
            pairs("RationalFunction<6, 1, 1, 0, 0>", counting=True, stretched=True),
            pairs("RationalFunction<1, 5, 4, 0, 1>", counting=True, layers=2, rows=2),
            pairs("RationalFunction<2, 3, 497, 1, 0>", counting=True, layers=5, rows=1),
        ],
        axis("SINK", "Totals", "ByGroup"),
        axis("SPLIT", False, True),
        axis("TURNS", TURNS),
    ],
    "scatter.cu": [ARCHITECTURE, axis("REAL", "double")],
    "settle.cu": COMMON,
    "shake.cu": [ARCHITECTURE, axis("REAL", "double")],
    "sort.cu": COMMON,
    "space.cu": [ARCHITECTURE, REAL, axis("INPUT", "float", "double")],
    "totals.cu": COMMON,
    "windows.cu": [ARCHITECTURE, axis("REAL", "float")],
    "xtc.cu": [ARCHITECTURE, axis("REAL", "float")],
}


def covering(axes: list[list[Setting]]) -> Iterator[dict[str, object]]:
    """Greedily pick the variant with the most pairs not yet seen."""
    variants = {variant: set(combinations(variant, 2)) for variant in product(*axes)}
    unseen = set().union(*variants.values())
    while unseen:
        best = max(variants, key=lambda variant: len(variants[variant] & unseen))
        unseen -= variants[best]
        yield dict(pair for setting in best for pair in setting)


def complaints(file: str, options: dict[str, object]) -> str:
    """The compiler's errors and warnings."""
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
    with ThreadPoolExecutor(4) as pool:
        failures = [text for text in pool.map(lambda job: complaints(*job), jobs) if text]
    print(*failures, f"{len(jobs) - len(failures)} of {len(jobs)} variants compile cleanly", sep="\n")
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
