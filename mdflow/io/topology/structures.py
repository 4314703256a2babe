"""The readers of GRO and PDB files, which name the atoms and hold no force field."""

import math
import re
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import compress, islice, takewhile
from pathlib import Path

import numpy as np

from mdflow.io.topology.assembly import Labels, assemble, residue_indices
from mdflow.io.topology.options import TopologyOptions
from mdflow.io.topology.text import open_text
from mdflow.io.units import ANGSTROM
from mdflow.model.arrays import Reals
from mdflow.model.errors import InputError
from mdflow.model.system import System

_NUMBER = re.compile(r"\s*-?\d+\s*", re.ASCII)
_END = re.compile(r"END(?:MDL)?\b")
_IONS = {"SOD": "NA", "POT": "K", "CLA": "CL", "CAL": "CA", "CES": "CS", "LIT": "LI", "RUB": "RB", "BAR": "BA"}
"""The element of each ion, by its name in CHARMM."""
_LAST_DECIMAL = 9999
"""The largest residue number that fits a PDB's four columns in decimal."""
_MAX_APPARENT_BONDS = 4096
_BOND_TO_HYDROGEN_RANGE = 0.08, 0.12
"""The range of the length of a bond to hydrogen, in nm."""


def read_gro(path: Path, options: TopologyOptions) -> System:
    """Read the atoms of a GRO file's first frame. Elements and masses are guessed from the names."""
    _refuse_force_field(path, options)
    with open_text(path, "a GRO file", r".*\n *(?P<atoms>\d{1,10})\s*\n") as file:
        _, count = islice(file, 2)
        rows = list(islice(file, int(count) + 1))[:-1]
        if len(rows) < int(count):
            raise InputError(f"is cut short: it should list {int(count)} atoms and a box")
        for number, row in enumerate(rows, 3):
            if not _NUMBER.fullmatch(row[:5]) or row[20:].count(".") < 3:
                raise InputError(f"line {number} is not an atom in GRO's fixed columns")
        names, residue_names = _column(rows, 10, 15), _column(rows, 5, 10)
        system = _build_system(names, [""] * len(rows), residue_names, [int(row[:5]) for row in rows], Labels())
        # The distance between two decimal points is the width of a number.
        width = rows[0].index(".", rows[0].index(".", 20) + 1) - rows[0].index(".", 20)
        return _with_apparent_bonds(system, rows, start=20, width=width, unit=1.0)


def read_pdb(path: Path, options: TopologyOptions) -> System:
    """Read the atoms of a PDB file's first model. The other models, which may be a whole trajectory, are not read."""
    _refuse_force_field(path, options)
    with open_text(path, "a PDB file") as file:
        model = takewhile(lambda line: not _END.match(line), file)
        records = [line for line in model if line.startswith(("ATOM", "HETATM", "TER"))]
        is_ter = np.array([line.startswith("TER") for line in records], bool)
        rows = list(compress(records, ~is_ter))
        if not rows:
            raise InputError("is not a PDB file: it has no ATOM or HETATM line")
        for row in rows:
            if row[30:54].count(".") != 3:
                raise InputError(f"is cut short, or has an atom that is not in PDB's fixed columns: {row.strip()!r}")
        chains, segments = _column(rows, 21, 22), _column(rows, 72, 76)
        # A fifth digit takes the place of the insertion code.
        fields = [row[22:27] if row[26].isdigit() else row[22:26] for row in rows]
        labels = Labels(
            insertion_codes=[row[26] if row[26].isalpha() else "" for row in rows],
            segments=[segment or chain or "SYSTEM" for segment, chain in zip(segments, chains, strict=True)],
            chains=chains,
            breaks=np.cumsum(is_ter)[~is_ter],
        )
        names, resnames = _column(rows, 12, 16), _column(rows, 17, 21)
        system = _build_system(
            names, _column(rows, 76, 78), resnames, _residue_numbers(fields, resnames, names), labels
        )
        return _with_apparent_bonds(system, rows, start=30, width=8, unit=ANGSTROM)


def _with_apparent_bonds(system: System, rows: list[str], start: int, width: int, unit: float) -> System:
    """Set `System.apparent_bonds` to a sample of the hydrogens that lie a bond's length from the preceding heavy atom.

    The coordinates in `rows` begin at column `start`, take `width` columns each, and are in multiples of `unit` nm.
    """

    def position(atom: int) -> list[float]:
        return [float(rows[atom][place : place + width]) for place in range(start, start + 3 * width, width)]

    elements = system.atoms.atomic_numbers
    bonds = []
    last_heavy = np.maximum.accumulate(np.where(elements > 1, np.arange(len(elements)), 0))
    hydrogens = np.flatnonzero(elements == 1)
    for hydrogen in hydrogens[:: len(hydrogens) // _MAX_APPARENT_BONDS + 1].tolist():
        with suppress(ValueError):  # The coordinates serve nothing else, so a number that has overflowed is no fault.
            length = unit * math.dist(position(hydrogen), position(last_heavy[hydrogen]))
            if _BOND_TO_HYDROGEN_RANGE[0] < length < _BOND_TO_HYDROGEN_RANGE[1]:
                bonds.append((last_heavy[hydrogen], hydrogen))
    return replace(system, apparent_bonds=np.array(bonds, np.int32).reshape(-1, 2))


def _refuse_force_field(path: Path, options: TopologyOptions) -> None:
    if options.force_field:
        raise InputError(
            f"{path}: holds no force field, which energies and 'input.rigid_water' need; "
            "use a .tpr, .xml, .prmtop, .psf or .gsd"
        )


def _column(rows: list[str], start: int, stop: int) -> list[str]:
    return [row[start:stop].strip() for row in rows]


def _residue_numbers(fields: list[str], resnames: list[str], names: list[str]) -> list[int]:
    """Return each atom's residue number, from the PDB's residue-number fields.

    Programs spell numbers past 9999 with letters, each in its own way, so such a residue is numbered on from the one
    before. Some write asterisks, and then a residue ends where its name changes or an atom name repeats.
    """
    numbers = []
    number = 0
    last_field = last_resname = ""
    seen_names: set[str] = set()
    for field, resname, name in zip(fields, resnames, names, strict=True):
        if field != last_field or ("*" in field and (resname != last_resname or name in seen_names)):
            # Hexadecimal starts at 2710, and often has no letter.
            hexadecimal = number >= _LAST_DECIMAL and field.strip().lower() == f"{number + 1:x}"
            last_field, last_resname = field, resname
            number = int(field) if _NUMBER.fullmatch(field) and not hexadecimal else number + 1
            seen_names.clear()
        seen_names.add(name)
        numbers.append(number)
    return numbers


def _build_system(
    names: list[str], elements: list[str], resnames: list[str], numbers: list[int], labels: Labels
) -> System:
    """Build the system, guessing from its name the element of any atom that has none, and masses from elements."""
    from MDAnalysis.guesser import DefaultGuesser, tables

    guess = cache(DefaultGuesser(None).guess_atom_element)
    weights = {symbol.upper(): mass for symbol, mass in tables.masses.items()}
    labels = labels._replace(names=names, residue_names=resnames, residue_numbers=numbers)
    residues = residue_indices(labels)
    alone = np.bincount(residues)[residues] == 1
    symbols = []
    for name, element, resname, single in zip(names, elements, resnames, alone, strict=True):
        # NE is a nitrogen, unless it is a residue of its own. Even then CA may be all that is kept of an amino acid.
        ion = name.upper().rstrip("+-0123456789") if single else ""
        if ion == "CA" and not resname.upper().startswith(("CA", "ION")):
            ion = "C"
        symbols.append(element.upper() or _IONS.get(ion) or (ion if ion in weights else guess(name).upper()))
    masses: Reals = np.array([weights.get(symbol, 0.0) for symbol in symbols])
    atomic_numbers = [tables.SYMB2Z.get(symbol.capitalize(), 0) for symbol in symbols]
    return assemble(labels._replace(types=symbols, atomic_numbers=atomic_numbers), masses, None, None)
