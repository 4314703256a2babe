"""Time the kernels of several jobs on the GPU as `stages.py` does, and add them up by the stage that they belong to."""

import argparse
import re
import tempfile
import tomllib
from collections import Counter
from pathlib import Path

import cupy
from stages import job_of, profile
from suite_rows import HARASIMA, IRVING_KIRKWOOD, PRESSURE

from mdflow.model.partition import FrameSplit

JOBS = {
    "Energies and virial": ("protein", 160, ""),
    "Pressure": ("protein", 80, PRESSURE),
    "Harasima profile": ("protein", 40, HARASIMA),
    "Irving-Kirkwood profile": ("protein", 40, IRVING_KIRKWOOD),
    "Melt": ("melt", 160, ""),
    "Bilayer": ("bilayer", 160, ""),
    "Four-site water": ("four-site-water", 160, ""),
    "LJ-PME, geometric": ("protein", 160, "nonbonded.lj_pme='geometric'"),
    "LJ-PME, Lorentz-Berthelot": ("protein", 160, "nonbonded.lj_pme='lorentz-berthelot'"),
    "Solute without free energy": ("solute-plain", 160, ""),
    "Lambda states": ("solute", 160, "states={}"),
}
"""Each job's TPR, the frames in its batch, and what its workflow has besides the energies and the virial."""
STAGES = {"Pairs": "pairs|bundle_shares", "Meshes": "mesh|FFT", "Bonded": "bonded|cmap", "Other": ""}
"""A kernel belongs to the first stage whose pattern is in its name or in that of its file."""
LEFT_OUT = "all", "find_groups (xtc.cu)"
"""The whole evaluation, and the serial scan of an XTC frame, which runs beside other batches on a few of the cores."""


def by_stage(times: dict[str, float]) -> list[float]:
    """Return the time of each stage, given that of each kernel."""
    sums = Counter[str]()
    for kernel, time in times.items():
        if kernel not in LEFT_OUT:
            sums[next(stage for stage, pattern in STAGES.items() if re.search(pattern, kernel))] += time
    return [sums[stage] for stage in STAGES]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="with the systems of suite.py")
    folder, details = parser.parse_args().folder, []
    print(f"| Microseconds a frame | {' | '.join(STAGES)} | Total |\n|{(len(STAGES) + 2) * ' --- |'}")
    for name, (system, frames, line) in JOBS.items():
        files = folder / f"{system}.tpr", folder / f"{system.removesuffix('-plain')}.xtc"
        with tempfile.TemporaryDirectory(prefix="mdflow-benchmark-") as scratch:
            times = profile(job_of(*files, frames, Path(scratch), tomllib.loads(line)), FrameSplit((1, 1, 1), 1))
        cupy.get_default_memory_pool().free_all_blocks()
        stages = by_stage(times)
        print(f"| {name} | {' | '.join(f'{time:.0f}' for time in [*stages, sum(stages)])} |", flush=True)
        details.append(f"- {name}: {', '.join(f'{kernel} {time:.1f}' for kernel, time in times.items())}")
    print("", *details, sep="\n")


if __name__ == "__main__":
    main()
