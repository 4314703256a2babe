"""The reader of the ENERGY lines in NAMD's log."""

from array import array
from pathlib import Path
from typing import ClassVar

import numpy as np

from mdflow.io.topology.text import open_text
from mdflow.io.units import ANGSTROM, KCAL
from mdflow.model.arrays import Reals
from mdflow.model.errors import InputError
from mdflow.results.compare.energy_file import EnergyLog

_TITLES = "TS BOND ANGLE DIHED IMPRP ELECT VDW BOUNDARY MISC KINETIC TOTAL TEMP".split()  # noqa: SIM905
"""The first columns of an ENERGY line. A short run that starts from a later step may print no titles."""
_SETTINGS = "TIMESTEP", "DCD FREQUENCY", "DCD FIRST STEP"
_FEMTOSECOND = 1e-3


class NamdLog(EnergyLog):
    """The energies of NAMD's log."""

    engine, label = "NAMD", "log"
    rerun_advice = "NAMD logs the energies of every frame if dcdFreq is a multiple of outputEnergies"
    names: ClassVar = {
        ("bond",): ("BOND",),
        ("angle",): ("ANGLE",),
        ("dihedral", "improper", "cmap"): ("DIHED", "IMPRP", "CROSS"),
        ("lj_sr", "lj14", "dispersion_correction"): ("VDW",),
        ("coulomb_sr", "coulomb_recip", "coulomb14"): ("ELECT",),
    }
    other_terms = "BOUNDARY", "MISC"
    coulomb_constant = 332.0636 * KCAL * ANGSTROM


def read_namd_log(path: Path) -> NamdLog:
    """Read a whole log, leaving out an incomplete last line."""
    titles, settings = _TITLES, dict.fromkeys(_SETTINGS, 0.0)
    values, width, truncated = array("d"), 0, False
    with open_text(path, "NAMD's log") as file:
        for number, line in enumerate(file, 1):
            try:
                if not line.endswith("\n"):
                    truncated = line.startswith("ENERGY:")
                elif line.startswith("ETITLE:"):
                    titles = line.split()[1:]
                elif line.startswith("ENERGY:"):
                    words = line.split()[1:]
                    if len(words) != (width := width or len(words)) or not 0 <= int(words[0]) < 1e15:
                        raise ValueError
                    values.extend(map(float, words))
                elif line.startswith("Info: ") and (name := " ".join(line.split()[1:-1])) in settings:
                    settings[name] = float(line.split()[-1])
            except (ValueError, IndexError):
                raise InputError(f"is damaged: line {number} is not in NAMD's format: {line.strip()[:80]!r}") from None
        if not values:
            raise InputError("holds no whole ENERGY line")
        printed = dict(zip(titles, np.frombuffer(values).reshape(-1, width).T, strict=False))
        if missing := [title for title in _TITLES if title not in printed]:
            raise InputError(f"is damaged: its energies have no {missing[0]}")

    terms = [name for names in (*NamdLog.names.values(), NamdLog.other_terms) for name in names if name in printed]
    columns: dict[str, Reals] = {name: KCAL * printed[name] for name in terms}
    columns["Potential"] = KCAL * (printed["TOTAL"] - printed["KINETIC"])
    columns["Temperature"] = printed["TEMP"]
    steps, dt = printed["TS"].astype(np.int64), settings["TIMESTEP"] * _FEMTOSECOND
    interval = settings["DCD FREQUENCY"]
    frames = (steps - settings["DCD FIRST STEP"]) / interval if interval > 0 else np.zeros(len(steps))
    return NamdLog(
        path=path,
        steps=steps,
        times=steps * (dt or np.nan),
        columns=columns,
        truncated=truncated,
        dt=dt,
        trajectory_frames=np.where((frames >= 0) & (frames % 1 == 0), frames, -1).astype(np.int64),
        one_step_early=np.zeros(len(steps), bool),
        early_ranges={},
        rounding=0.0,
        rerun=False,
        tabulated=True,
    )
