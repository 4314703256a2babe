"""The sections of a PSF, as CHARMM, psfgen and ParmEd write them: a line of counts with a !NAME, and then the data."""

import re
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mdflow.io.topology.assembly import NO_PAIRS, Labels, indices
from mdflow.model.arrays import Ints
from mdflow.model.errors import InputError

_HEADING = re.compile(r"\n(?=.*!)[ \t]*(\d{1,10})[ \t\d]*![ \t]*([A-Z]+).*", re.IGNORECASE | re.ASCII)
_REAL = r"([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)"
_ATOM = re.compile(
    rf"\s*\S+\s+(?:(\S+)\s+)?(-?\d{{1,9}})([A-Za-z]?)\s+(\S+)\s+(\S+)\s+(\S+)\s+{_REAL}\s+{_REAL}(?:\s|$)", re.ASCII
)
"""Serial, segment (which may be blank), residue number, insertion code, residue name, name, type, charge, mass."""


class LonePair(NamedTuple):
    atom: int
    hosts: list[int]
    distance: float
    angle: float
    dihedral: float


class Psf:
    def __init__(self, text: str) -> None:
        self.flags, parts = text.lstrip().partition("\n")[0].upper().split(), _HEADING.split(text)
        headed = zip(parts[1::3], parts[2::3], parts[3::3], strict=True)
        self._sections = {name.upper(): (int(count), body) for count, name, body in headed}
        count, body = self._section("NATOM")
        lines = [line for line in body.split("\n") if line.strip()]
        if len(lines) != count or not count:
            raise InputError(f"is damaged or cut short: it counts {count:,} atoms, and lists {len(lines):,}")
        segments, numbers, codes, residues, names, types, charges, masses = zip(*map(_atom, lines), strict=True)
        self.atoms, self.types = count, np.array(types)
        self.charges, self.masses = np.array(charges, float), np.array(masses, float)
        self.labels = Labels(names, self.types, 0, residues, np.array(numbers, int), codes, segments)

    def __contains__(self, name: str) -> bool:
        return name in self._sections

    def terms(self, name: str, width: int) -> Ints:
        count, _ = self._section(name)
        return indices(self._integers(name, count * width) - 1, self.atoms, f"an atom of !{name}").reshape(-1, width)

    @cached_property
    def bonds(self) -> Ints:
        return self.terms("NBOND", 2)

    def links(self) -> Ints | None:
        """The bonds, and each lone pair with its host. A file may hold atoms alone."""
        if "NBOND" not in self:
            return None
        hosted = np.array([(pair.atom, pair.hosts[0]) for pair in self.lone_pairs], np.int32).reshape(-1, 2)
        return np.concatenate([self.bonds, hosted])

    def excluded(self) -> Ints:
        """Pairs that are excluded by name: each atom's partners end to end, and then where each atom's list ends."""
        count = self._section("NNB")[0] if "NNB" in self else 0
        if not count:
            return NO_PAIRS
        partners, ends = np.split(self._integers("NNB", count + self.atoms), [count])
        pairs = np.column_stack([np.searchsorted(ends, np.arange(count), side="right"), partners - 1])
        return indices(pairs, self.atoms, "an atom of !NNB")

    @cached_property
    def lone_pairs(self) -> list[LonePair]:
        """A record for each: hosts, place in the list of atoms that follows the records, weighting and geometry."""
        count, body = self._section("NUMLP") if "NUMLP" in self else (0, "")
        words, pairs = body.split(), []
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
        indices(listed, self.atoms, "an atom of !NUMLP")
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


def _atom(line: str) -> tuple[str, ...]:
    if not (found := _ATOM.match(line)):
        raise InputError(f"is damaged or cut short: this is not an atom's line: {line.strip()[:100]!r}")
    return found.groups("")
