"""The reader of the energies in Amber's mdout, from a simulation, a minimisation or a rerun of a trajectory."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np

from mdflow.io.topology.text import open_text
from mdflow.io.trajectory.amber import MDCRD_ROUNDING
from mdflow.io.units import ANGSTROM, KCAL
from mdflow.model.errors import InputError
from mdflow.results.compare.energy_file import IN_PHASE_TIME, EnergyLog

_ENTRY = re.compile(r"(1-4 \w+|[A-Za-z][\w()/-]*) *= *(\*+|NaN|-?Infinity|-?\d+\.?\d*)")
_SYNONYMS = {"EEL": "EELEC", "1-4 VDW": "1-4 NB", "HBOND": "EHBOND", "EPtot": "Potential", "TEMP(K)": "Temperature"}
_NOT_ENERGIES = "NSTEP", "TIME(PS)", "Temperature"
_ALWAYS_PRINTED = {"BOND", "ANGLE", "DIHED", "1-4 NB", "1-4 EEL", "VDWAALS", "EELEC", "RESTRAINT"}
_SUMMARY = re.compile(r"A V E R A G E S|R M S  F L U C T|DV/DL, AVERAGES")
_NEXT_FRAME = "minimizing coord set", "TRAJMD: START FRAME"


class Mdout(EnergyLog):
    """The energies of an mdout."""

    engine, label = "Amber", "mdout"
    rerun_advice = "sander with imin = 5 and -y writes an mdout for the trajectory's frames"
    names: ClassVar = {
        ("bond",): ("BOND",),
        ("angle",): ("ANGLE", "UB"),
        ("dihedral", "improper"): ("DIHED", "IMP"),
        ("cmap",): ("CMAP",),
        ("lj14",): ("1-4 NB",),
        ("coulomb14",): ("1-4 EEL",),
        ("lj_sr", "dispersion_correction"): ("VDWAALS",),
        ("coulomb_sr", "coulomb_recip"): ("EELEC",),
    }
    other_terms = "RESTRAINT", "EHBOND", "EGB", "ESURF", "EPB", "EPOLZ", "ERISM"
    coulomb_constant = 18.2223**2 * KCAL * ANGSTROM


class _Row(NamedTuple):
    """The energies that one configuration is compared with."""

    values: dict[str, float]
    step: int = -1
    time: float = np.nan
    trajectory_frame: int = 0
    one_step_early: bool = False


def read_mdout(path: Path) -> Mdout:
    """Read a whole mdout, leaving out its averages and an incomplete last step."""
    with open_text(path, "an mdout") as file:
        header = "".join(_lines_before(file, "   4.  RESULTS"))
        blocks = list(_blocks(_lines_before(file, "   5.  TIMINGS")))
        terms = _ALWAYS_PRINTED.union(*(values.keys() & {"UB", "IMP", "CMAP"} for _, values in blocks[:1]))
        truncated = bool(blocks) and not blocks[-1][1].keys() >= terms
        blocks = blocks[: len(blocks) - truncated]
        if not blocks:
            raise InputError("holds no whole step's energies")
        if damaged := [values for _, values in blocks if not values.keys() >= _ALWAYS_PRINTED]:
            raise InputError(f"is damaged: a step has no {min(_ALWAYS_PRINTED - damaged[0].keys())}")
        return _assemble(path, header, blocks, truncated)


def _assemble(path: Path, header: str, blocks: list[tuple[int, dict[str, float]]], truncated: bool) -> Mdout:
    """Choose the rows that have a configuration, according to the kind of run, and convert them to columns."""
    control = dict(_ENTRY.findall(header.partition("2.  CONTROL  DATA")[2]))
    imin, ntwx, dt, ioutfm = (_number(control.get(name, "0")) for name in ("imin", "ntwx", "dt", "ioutfm"))
    if imin > 1:  # A rerun. Only the first energies after each frame is read are those of that frame.
        rows = [_Row(values, trajectory_frame=frame) for frame, values in sorted(dict(reversed(blocks)).items())]
    elif imin:  # A minimisation. Its first and last energies are those of its input and of its restart file.
        rows = [_Row(blocks[0][1]), _Row(blocks[-1][1])]
    else:
        rows = _simulation_rows([values for _, values in blocks], int(np.nan_to_num(ntwx)), dt)
    names = dict.fromkeys(name for row in rows for name in row.values)
    columns = {
        name: (1 if name in _NOT_ENERGIES else KCAL) * np.array([row.values.get(name, 0.0) for row in rows])
        for name in names
    }
    if "Potential" not in columns:  # A minimiser prints its total with five digits only.
        terms = (*(name for names in Mdout.names.values() for name in names), *Mdout.other_terms)
        columns["Potential"] = np.sum([columns[name] for name in terms if name in columns], axis=0)
    if imin:
        columns.pop("Temperature", None)
    early = [values for _, values in blocks if values.get("NSTEP", np.inf) * dt <= IN_PHASE_TIME]
    _, steps, times, trajectory_frames, one_step_early = zip(*rows, strict=True)
    return Mdout(
        path=path,
        steps=np.array(steps),
        times=np.array(times),
        columns=columns,
        truncated=truncated,
        dt=dt,
        trajectory_frames=np.array(trajectory_frames),
        one_step_early=np.array(one_step_early),
        early_ranges={name: KCAL * np.ptp([values.get(name, 0.0) for values in early] or 0.0) for name in names},
        rounding=MDCRD_ROUNDING if ntwx and not (imin or ioutfm) else 0.0,
        rerun=imin > 1,
        tabulated="GPU (CUDA)" in header or "GPU (HIP)" in header,
    )


def _simulation_rows(blocks: list[dict[str, float]], ntwx: int, dt: float) -> list[_Row]:
    """Return a row for the first coordinates, for each frame of the trajectory, and for the last coordinates.

    Amber computes a step's energies before it moves the atoms, and writes the frame after. So the energies of the frame
    of step n are those of step n + 1. If no frame has these, those of step n must serve.
    """
    by_step = {int(values["NSTEP"]): values for values in reversed(blocks) if 0 <= values.get("NSTEP", -1) < 1e18}
    if not by_step:
        raise InputError("is damaged: its energies have no NSTEP")
    last = max(by_step)
    rows = []
    for step in sorted({*by_step, *(step - 1 for step in by_step if step)}):
        is_frame = step and ntwx > 0 and step % ntwx == 0
        if is_frame or step in (0, last):
            source = step if step in by_step and not (step and step + 1 in by_step) else step + 1
            time = by_step[source].get("TIME(PS)", np.nan) - (source - step) * dt
            frame = step // ntwx - 1 if is_frame else -1 if 0 < ntwx <= last else 0
            rows.append(_Row(by_step[source], step, time, frame, one_step_early=source == step > 0))
    has_exact_frames = any(row.step and not row.one_step_early for row in rows)
    return [row for row in rows if not (has_exact_frames and row.one_step_early)]


def _lines_before(lines: Iterable[str], heading: str) -> Iterator[str]:
    for line in lines:
        if line.startswith(heading):
            return
        yield line


def _blocks(lines: Iterable[str]) -> Iterator[tuple[int, dict[str, float]]]:
    """Yield each step's values by name, with the index of the frame that a rerun is at."""
    values: dict[str, float] | None = None
    frame, is_summary = -1, False
    for line in lines:
        starts_step = line.lstrip().startswith("NSTEP")
        if values is not None and (starts_step or line.startswith((" ---", *_NEXT_FRAME))):
            yield frame, values
            values = None
        if starts_step:
            values, is_summary = None if is_summary else {}, False
        frame += line.startswith(_NEXT_FRAME)
        is_summary |= bool(_SUMMARY.search(line))
        if values is not None and line.endswith("\n") and not line.startswith("|"):
            for name, text in _ENTRY.findall(line):
                values.setdefault(_SYNONYMS.get(name, name), _number(text))
    if values is not None:
        yield frame, values


def _number(text: str) -> float:
    """Return a number that Fortran printed. Stars mean that it did not fit."""
    return np.nan if text.startswith("*") else float(text)
