"""Parse the sections of a prmtop. Each has a %FLAG line, a Fortran %FORMAT, and fields of fixed width."""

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
    "IFBOX": 27,
    "IFCAP": 29,
}
"""The position of each count that mdflow uses in the POINTERS section."""
_FORMAT = re.compile(r"^%FORMAT\s*\(\s*([1-9]\d?)?\(?[AIEF]([1-9]\d?)", re.MULTILINE | re.IGNORECASE)
# mdflow has no use for these sections, but CMAP follows them, so a file that is cut there would seem to lack CMAP.
_NEVER_LAST = ("TREE_CHAIN_CLASSIFICATION", "JOIN_ARRAY", "SOLVENT_POINTERS", "ATOMS_PER_MOLECULE", "RADIUS_SET")
_FOR_EACH_ATOM = ("IROTAT", "RADII", "SCREEN")


class Prmtop:
    """The sections of a prmtop by their flags, each parsed when it is asked for."""

    def __init__(self, text: str) -> None:
        parts = re.split(r"^%FLAG +(\S+).*", text, flags=re.MULTILINE)
        self._sections: dict[str, str] = dict(zip(parts[1::2], parts[2::2], strict=True))
        self._pointers = self.numbers("POINTERS")
        if len(self._pointers) <= max(_POINTERS.values()) or not (np.abs(self._pointers) < len(text)).all():
            raise InputError("is damaged or cut short: its POINTERS do not fit the file")
        self.atom_count = self.pointer("NATOM")
        self.is_chamber = "LENNARD_JONES_14_ACOEF" in self
        """Whether the file holds a CHARMM force field, as chamber writes it."""
        last_flag = parts[-2]
        if last_flag in _NEVER_LAST:
            raise InputError(f"is cut short, at its section {last_flag}")
        if last_flag in (*_FOR_EACH_ATOM, "BOX_DIMENSIONS"):
            self.numbers(last_flag, self.atom_count if last_flag in _FOR_EACH_ATOM else 4)  # Checks its length.

    def __contains__(self, flag: str) -> bool:
        return flag in self._sections

    def pointer(self, name: str) -> int:
        """Return a count from the POINTERS section, by its name in Amber's specification."""
        return max(int(self._pointers[_POINTERS[name]]), 0)

    def numbers(self, flag: str, count: int | None = None) -> Reals:
        """Return a section's values as float64. If `count` is given, there must be exactly that many."""
        lines, _, width = self._lines(flag)
        try:
            values = np.frombuffer("".join(lines).encode(), f"S{width}").astype(float)
        except ValueError:
            raise InputError(f"is damaged or cut short: {flag} is not numbers of {width} columns each") from None
        if count is not None and len(values) != count:
            raise InputError(f"is damaged or cut short: {flag} has {len(values):,} numbers, and needs {count:,}")
        return values

    def texts(self, flag: str, count: int) -> Texts:
        """Return a section's first `count` strings, without padding."""
        lines, fields, width = self._lines(flag)
        if len(lines) * fields < count:
            raise InputError(f"is damaged or cut short: {flag} has fewer than {count:,} names")
        rows = np.array([line.ljust(fields * width) for line in lines], f"U{fields * width}")
        return np.strings.strip(rows.view(f"U{width}")[:count])

    def _lines(self, flag: str) -> tuple[list[str], int, int]:
        """Return a section's lines of data, the number of fields in a full line, and the width of a field."""
        if flag not in self or not (layout := _FORMAT.search(self._sections[flag])):
            raise InputError(f"is damaged or cut short: it has no section {flag} with a %FORMAT")
        lines = self._sections[flag][layout.end() :].split("\n")[1:]
        return [line.rstrip() for line in lines if not line.startswith("%")], int(layout[1] or 1), int(layout[2])
