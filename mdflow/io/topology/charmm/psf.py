"""Parse a PSF, as CHARMM, psfgen and ParmEd write it. Each section is a line of counts with a !NAME, and then data."""

import re
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mdflow.io.topology.assembly import NO_PAIRS, Labels, checked_indices
from mdflow.model.arrays import Ints
from mdflow.model.errors import InputError

_HEADING = re.compile(r"\n(?=.*!)[ \t]*(\d{1,10})[ \t\d]*![ \t]*([A-Z]+).*", re.IGNORECASE | re.ASCII)
_REAL = r"([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)"
_ATOM = re.compile(
    rf"\s*\S+\s+(?:(\S+)\s+)?(-?\d{{1,9}})([A-Za-z]?)\s+(\S+)\s+(\S+)\s+(\S+)\s+{_REAL}\s+{_REAL}(?:\s|$)", re.ASCII
)
"""An atom's line: serial, segment (may be blank), residue number, insertion code, resname, name, type, charge, mass."""


class LonePair(NamedTuple):
    """A massless atom that is placed relative to its host atoms, by a distance in angstroms and angles in degrees."""

    atom: int
    hosts: list[int]
    distance: float
    angle: float
    dihedral: float


class Psf:
    """The contents of a PSF. The atoms are parsed at once, and other sections when they are asked for."""

    def __init__(self, text: str) -> None:
        self.flags = text.lstrip().partition("\n")[0].upper().split()
        parts = _HEADING.split(text)
        sections = zip(parts[1::3], parts[2::3], parts[3::3], strict=True)
        self._sections = {name.upper(): (int(count), body) for count, name, body in sections}
        count, body = self._section("NATOM")
        lines = [line for line in body.split("\n") if line.strip()]
        if len(lines) != count or not count:
            raise InputError(f"is damaged or cut short: it counts {count:,} atoms, and lists {len(lines):,}")
        segments, numbers, codes, residues, names, types, charges, masses = zip(*map(_atom_fields, lines), strict=True)
        self.atom_count = count
        self.types = np.array(types)
        self.charges, self.masses = np.array(charges, float), np.array(masses, float)
        self.labels = Labels(names, self.types, 0, residues, np.array(numbers, int), codes, segments)

    def __contains__(self, name: str) -> bool:
        return name in self._sections

    def terms(self, name: str, width: int) -> Ints:
        """Return the 0-based atoms of the terms in a section, with shape (term, width)."""
        count, _ = self._section(name)
        return checked_indices(self._integers(name, count * width) - 1, self.atom_count, f"an atom of !{name}").reshape(
            -1, width
        )

    @cached_property
    def bonds(self) -> Ints:
        return self.terms("NBOND", 2)

    def links(self) -> Ints | None:
        """Return the bonds and each lone pair with its first host, or None if the file has no section of bonds."""
        if "NBOND" not in self:
            return None
        hosted = np.array([(pair.atom, pair.hosts[0]) for pair in self.lone_pairs], np.int32).reshape(-1, 2)
        return np.concatenate([self.bonds, hosted])

    def excluded(self) -> Ints:
        """Return the pairs that the !NNB section excludes, with shape (pair, 2).

        The section lists all atoms' partners end to end, and then where each atom's list ends.
        """
        count = self._section("NNB")[0] if "NNB" in self else 0
        if not count:
            return NO_PAIRS
        partners, ends = np.split(self._integers("NNB", count + self.atom_count), [count])
        pairs = np.column_stack([np.searchsorted(ends, np.arange(count), side="right"), partners - 1])
        return checked_indices(pairs, self.atom_count, "an atom of !NNB")

    @cached_property
    def lone_pairs(self) -> list[LonePair]:
        """The lone pairs of the !NUMLP section.

        Each has a record of six words: the number of hosts, a position in the list of atoms that follows the records, a
        weighting flag, the distance, the angle and the dihedral.
        """
        count, body = self._section("NUMLP") if "NUMLP" in self else (0, "")
        words = body.split()
        pairs = []
        try:
            listed = np.array(words[6 * count :], int) - 1
            for record in range(count):
                hosts, first, _, *geometry = words[6 * record : 6 * record + 6]
                atom, host, *others = listed[int(first) - 1 : int(first) + int(hosts)].tolist()
                distance, angle, dihedral = map(float, geometry)
                pairs.append(LonePair(atom, [host, *others], distance, angle, dihedral))
        except (ValueError, OverflowError):
            raise InputError("is damaged or cut short: its lone pairs (!NUMLP) cannot be read") from None
        if sum(1 + len(pair.hosts) for pair in pairs) != len(listed):
            raise InputError("is damaged: its lone pairs (!NUMLP) list too few or too many atoms")
        checked_indices(listed, self.atom_count, "an atom of !NUMLP")
        return pairs

    def _section(self, name: str) -> tuple[int, str]:
        if name not in self:
            raise InputError(f"is damaged or cut short: it has no section !{name}")
        return self._sections[name]

    def _integers(self, name: str, count: int) -> Ints:
        try:
            return np.array(self._section(name)[1].split(), int).reshape(count)
        except (ValueError, OverflowError):
            raise InputError(f"is damaged or cut short: !{name} is not a list of {count:,} whole numbers") from None


def _atom_fields(line: str) -> tuple[str, ...]:
    if not (match := _ATOM.match(line)):
        raise InputError(f"is damaged or cut short: this is not an atom's line: {line.strip()[:100]!r}")
    return match.groups("")
