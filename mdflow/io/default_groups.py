"""GROMACS's default index groups, with the atoms that `gmx make_ndx` gives them in GROMACS 2026."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from mdflow.model.arrays import Bools, Ints, Texts
from mdflow.model.system import Atoms

_WITH_TERMINAL_FORMS = (
    "ALA ARG ASN ASP ASPH CYS CYS2 DAB GLN GLU GLUH GLY HID HIE HIP HISD HISE HISH HYP ILE LEU LYS LYSN MET ORN PHE "
    "PRO SER THR TRP TYR VAL"
)
"""The amino acids whose names may also begin with N or C, as Amber names the ends of a chain."""
_OTHER_AMINO_ACIDS = (
    "ABU ACE AIB ARGN ASH ASN1 ASP1 ASPP CT3 CYM CYN CYS1 CYSH CYX DALA GLH GLUP HIS HIS1 HISA HISB HISP HSD HSE HSP "
    "LSN LYN LYP LYSH MELEU MEVAL NAC NH2 NHE NME PGLU PHEH PHEU PHL TRPH TRPU TYRH TYRU"
)
_RESIDUES = {
    "Protein": [end + name for name in _WITH_TERMINAL_FORMS.split() for end in ("", "N", "C")]
    + _OTHER_AMINO_ACIDS.split(),
    "DNA": [f"D{base}{end}" for base in "ACGT" for end in ("", "3", "5", "N")],
    "RNA": [*"ACGU", *(f"R{base}" for base in "ACGU"), *(f"R{base}{end}" for base in "ACGTU" for end in "35N")],
    "Water": ["HOH", "OHH", "SOL", "T3H", "T3P", "T4P", "T5P", "TIP", "WAT"],
    "Ion": "BR CA Cal CL CL- CS CU CU1 F I IB+ K LI MG NA NA+ OH RB ZN".split(),  # noqa: SIM905
}
"""The residue names of each kind of residue. Any other name is of the kind "Other"."""
_KIND_OF = {name: kind for kind, names in _RESIDUES.items() for name in names}

_BACKBONE = "N", "CA", "C"
_MAIN_CHAIN = *_BACKBONE, "O", "O1", "O2", "OC1", "OC2", "OT", "OXT"
_MAIN_CHAIN_WITH_H = *_MAIN_CHAIN, "H", "H1", "H2", "H3", "HN"
_DUMMY_MASSES = tuple(f"M{carrier}{number}" for carrier in ("N", "CB", "CG", "CD", "CE", "NZ") for number in "12")
_PROTEIN_PARTS: dict[str, Callable[[str], bool]] = {
    "Protein-H": lambda name: not name.startswith("H"),
    "C-alpha": lambda name: name == "CA",
    "Backbone": lambda name: name in _BACKBONE,
    "MainChain": lambda name: name in _MAIN_CHAIN,
    "MainChain+Cb": lambda name: name in (*_MAIN_CHAIN, "CB"),
    "MainChain+H": lambda name: name in _MAIN_CHAIN_WITH_H,
    "SideChain": lambda name: name not in _MAIN_CHAIN_WITH_H,
    "SideChain-H": lambda name: name not in _MAIN_CHAIN and not name.startswith("H"),
    "Prot-Masses": lambda name: name not in _DUMMY_MASSES,
}
"""The groups within a protein, each with a test of an atom's name, in upper case and without leading digits."""


class DefaultGroups:
    """The default groups of one topology. A group's atoms are found only when they are asked for."""

    def __init__(self, atoms: Atoms) -> None:
        self._atoms = atoms
        starts = np.flatnonzero(np.diff(atoms.residues, prepend=-1))
        self._kind_of = {name: _KIND_OF.get(name, "Other") for name in set(atoms.residue_names[starts].tolist()) - {""}}

    @cached_property
    def names(self) -> list[str]:
        """The names of the groups that this topology has."""
        kinds = set(self._kind_of.values())
        names = ["System", *sorted(kinds)]
        names += _PROTEIN_PARTS if "Protein" in kinds else []
        names += ["SOL"] if "Water" in kinds else []
        names += [f"non-{kind}" for kind in ("Protein", "Water") if kinds > {kind}]
        names += ["Water_and_ions"] if kinds >= {"Water", "Ion"} else []
        return names + sorted(name for name, kind in self._kind_of.items() if kind in ("Ion", "Other"))

    def atoms(self, name: str) -> Ints:
        """Return the 0-based atom indices of one of `names`, in the order in which GROMACS lists them."""
        if name == "Water_and_ions":
            return np.concatenate([self.atoms("Water"), self.atoms("Ion")])
        return np.flatnonzero(self._members(name)).astype(np.int32)

    def _members(self, name: str) -> Bools:
        kinds = set(self._kind_of.values())
        if name == "System":
            return np.ones(len(self._atoms), bool)
        if name in kinds or name == "SOL":
            kind = "Water" if name == "SOL" else name
            return np.isin(self._atoms.residue_names, [key for key, value in self._kind_of.items() if value == kind])
        if name in ("non-Protein", "non-Water"):
            return ~self._members(name.removeprefix("non-"))
        if name in _PROTEIN_PARTS and "Protein" in kinds:
            members = self._members("Protein")
            members[members] = _passing(self._atoms.names[members], _PROTEIN_PARTS[name])
            return members
        return np.asarray(self._atoms.residue_names == name)


def _passing(atom_names: Texts, test: Callable[[str], bool]) -> Bools:
    distinct, rows = np.unique(atom_names, return_inverse=True)
    return np.array([test(name.lstrip("0123456789").upper()) for name in distinct.tolist()], bool)[rows]
