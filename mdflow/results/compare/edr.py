"""GROMACS's energy files."""

import io
import struct
from array import array
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from pyedr.pyedr import ENX_VERSION, EDRFile

from mdflow.io.signatures import expecting
from mdflow.model.arrays import Ints, Reals
from mdflow.model.errors import InputError, reading_file
from mdflow.model.units import MOLECULAR
from mdflow.results.compare.names import GROMACS_NAMES

_NOT_ENERGIES = "D.R.Viol. (nm)", "Ori. R. RMSD", "Dih. Rest. Viol."
_AXES = [i + j for i in "XYZ" for j in "XYZ"]
_USUAL_TEMPERATURE, _MIN_TEMPERATURE, _USUAL_DT = 300.0, 10.0, 0.002
_KIND, _MAGIC = "a GROMACS energy file", struct.pack(">2i", -55555, ENX_VERSION)
_FRAME_MAGIC, _MAX_BLOCKS = struct.pack(">2i", -7777777, ENX_VERSION), 1 << 16
# A frame's magic number with its version, and its counts of energies and of blocks, in single and in double precision.
_HEADERS = struct.Struct(">4x8s36xi4xI"), struct.Struct(">8x8s36xi4xI")
_BLOCK = struct.Struct(">4xI")  # Its count of parts, each of which has a header of the same size.


@dataclass(frozen=True)
class Edr:
    path: Path
    steps: Ints
    times: Reals
    columns: dict[str, Reals]
    """In the file's order, in which the parts of the potential come before it."""
    double: bool
    cut_short: bool
    dt: float

    def only(self, rows: Ints) -> "Edr":
        columns = {name: values[rows] for name, values in self.columns.items()}
        return replace(self, steps=self.steps[rows], times=self.times[rows], columns=columns)

    @property
    def temperature(self) -> float:
        """In K. A rerun logs none."""
        return float(np.fmax(np.median(self.columns.get("Temperature", _USUAL_TEMPERATURE)), _MIN_TEMPERATURE))

    @property
    def degrees_of_freedom(self) -> float:
        """Zero unless the atoms had velocities."""
        kinetic = np.nan_to_num(self.columns.get("Kinetic En.", 0.0))
        return float(2 * np.median(kinetic) / (MOLECULAR.boltzmann * self.temperature))

    @property
    def rerun(self) -> bool:
        """A simulation logs its pressure, and so does a minimisation."""
        return "Pressure" not in self.columns

    @property
    def other_terms(self) -> list[str]:
        """The parts of the potential for which mdflow has no label."""
        names, known = list(self.columns), set(_NOT_ENERGIES).union(*GROMACS_NAMES.values())
        return [name for name in names[: names.index("Potential")] if name not in known]

    def term(self, label: str) -> Reals:
        return np.sum([self.columns.get(name, np.zeros(len(self.steps))) for name in GROMACS_NAMES[label]], axis=0)

    def tensor(self, name: str) -> Reals:
        """(frame, 9)"""
        return np.column_stack([self.columns[f"{name}-{axes}"] for axes in _AXES])


class _Checked(EDRFile):
    """pyedr allocates whatever a header claims, which in a damaged one can be all the memory."""

    def do_eheader(self) -> None:
        self.frame_start, content = self.data.get_position(), self.data.get_buffer()
        try:
            header = _HEADERS[_HEADERS[0].unpack_from(content, self.frame_start)[0] != _FRAME_MAGIC]
            magic, energies, blocks = header.unpack_from(content, self.frame_start)
            if magic != _FRAME_MAGIC or energies not in (0, self.nre) or blocks > _MAX_BLOCKS:
                raise ValueError
            place = self.frame_start + header.size
            for _ in range(blocks):
                if (parts := _BLOCK.unpack_from(content, place)[0]) > _MAX_BLOCKS:
                    raise ValueError
                place += _BLOCK.size * (1 + parts)
        except struct.error:
            raise EOFError from None
        super().do_eheader()


def read_edr(path: Path) -> Edr:
    with expecting(path, _KIND), reading_file(path), path.open("rb") as file:
        if file.read(len(_MAGIC)) != _MAGIC:
            raise InputError(f"{path}: is not {_KIND}, or is of a version that pyedr does not know")
        steps, times, values, double = array("q"), array("d"), array("d"), False
        try:
            with redirect_stdout(io.StringIO()):  # pyedr prints before it raises.
                log: Any = _Checked(path)
                for frame in log:
                    if frame.ener:  # Others hold only blocks, such as restraints' distances.
                        steps.append(frame.step)
                        times.append(frame.t)
                        values.extend([energy.e for energy in frame.ener])
                        double = log.data.gmx_double
        except EOFError:
            pass
        except (ValueError, RuntimeError):
            raise InputError(f"{path}: is damaged after {len(steps):,} frames") from None
    if not steps:
        raise InputError(f"{path}: holds no whole frame")

    columns: dict[str, Reals] = {}
    for (name, _), column in zip(log.nms, np.frombuffer(values).reshape(len(steps), -1).T, strict=True):
        # Older versions call both kinds of improper by one name.
        columns[name] = columns[name] + column if name in columns else column
    needed = ["Potential", *(f"{name}-{axes}" for name in ("Vir", "Pres") for axes in _AXES if "Pres-XX" in columns)]
    if missing := [name for name in needed if name not in columns]:
        raise InputError(f"{path}: is damaged: it has no '{missing[0]}'")
    cut_short = log.frame_start < len(log.data.get_buffer())
    dt = (times[1] - times[0]) / (steps[1] - steps[0]) if len(set(steps[:2])) == len(set(times[:2])) == 2 else _USUAL_DT
    return Edr(path, np.array(steps), np.array(times), columns, double, cut_short, dt)
