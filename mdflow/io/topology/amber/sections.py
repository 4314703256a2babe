"""The sections of a prmtop: fixed-width fields under a %FLAG, in the Fortran format that follows it."""

import re

import numpy as np

from mdflow.model.arrays import Reals, Texts
from mdflow.model.errors import InputError

_POINTERS = {
    "NATOM": 0,
    "NTYPES": 1,
    "NBONH": 2,
    "NTHETH": 4,
    "NPHIH": 6,
    "NPARM": 9,
    "NRES": 11,
    "NBONA": 12,
    "NTHETA": 13,
    "NPHIA": 14,
    "NUMBND": 15,
    "NUMANG": 16,
    "NPTRA": 17,
    "IFPERT": 20,
    "IFCAP": 29,
}
_FORMAT = re.compile(r"^%FORMAT\s*\(\s*([1-9]\d?)?\(?[AIEF]([1-9]\d?)", re.MULTILINE | re.IGNORECASE)
# mdflow has no use for these, but CMAP follows them, and a file that is cut among them would seem to have none.
_NEVER_LAST = ("TREE_CHAIN_CLASSIFICATION", "JOIN_ARRAY", "SOLVENT_POINTERS", "ATOMS_PER_MOLECULE", "RADIUS_SET")
_FOR_EACH_ATOM = ("IROTAT", "RADII", "SCREEN")


class Prmtop:
    def __init__(self, text: str) -> None:
        parts = re.split(r"^%FLAG +(\S+).*", text, flags=re.MULTILINE)
        self._sections: dict[str, str] = dict(zip(parts[1::2], parts[2::2], strict=True))
        self._pointers = self.numbers("POINTERS")
        if len(self._pointers) <= max(_POINTERS.values()) or not (np.abs(self._pointers) < len(text)).all():
            raise InputError("is damaged or cut short: its POINTERS do not fit the file")
        self.atoms, self.chamber = self.pointer("NATOM"), "LENNARD_JONES_14_ACOEF" in self or "CTITLE" in self
        if parts[-2] in _NEVER_LAST:
            raise InputError(f"is cut short, at its section {parts[-2]}")
        if parts[-2] in (*_FOR_EACH_ATOM, "BOX_DIMENSIONS"):
            self.numbers(parts[-2], self.atoms if parts[-2] in _FOR_EACH_ATOM else 4)

    def __contains__(self, flag: str) -> bool:
        return flag in self._sections

    def pointer(self, name: str) -> int:
        return max(int(self._pointers[_POINTERS[name]]), 0)

    def numbers(self, flag: str, count: int | None = None) -> Reals:
        lines, _, width = self._lines(flag)
        try:
            values = np.frombuffer("".join(lines).encode(), f"S{width}").astype(float)
        except ValueError:
            raise InputError(f"is damaged or cut short: {flag} is not numbers of {width} columns each") from None
        if count is not None and len(values) != count:
            raise InputError(f"is damaged or cut short: {flag} has {len(values):,} numbers, and needs {count:,}")
        return values

    def texts(self, flag: str, count: int) -> Texts:
        lines, fields, width = self._lines(flag)
        if len(lines) * fields < count:
            raise InputError(f"is damaged or cut short: {flag} has fewer than {count:,} names")
        rows = np.array([line.ljust(fields * width) for line in lines], f"U{fields * width}")
        return np.strings.strip(rows.view(f"U{width}")[:count])

    def _lines(self, flag: str) -> tuple[list[str], int, int]:
        """The lines of data, the fields in a full one, and their width."""
        if flag not in self or not (layout := _FORMAT.search(self._sections[flag])):
            raise InputError(f"is damaged or cut short: it has no section {flag} with a %FORMAT")
        lines = self._sections[flag][layout.end() :].split("\n")[1:]
        return [line.rstrip() for line in lines if not line.startswith("%")], int(layout[1] or 1), int(layout[2])
