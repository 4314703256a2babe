"""`Exclusions`."""

from dataclasses import dataclass

from mdflow.kernels import arguments
from mdflow.model import exclusions, system
from mdflow.model.arrays import Array
from mdflow.model.errors import InputError


@dataclass(frozen=True, eq=False)
class Exclusions(system.Exclusions):
    """Excluded pairs as symmetric CSR: atom i's partners are `indices[offsets[i] : offsets[i + 1]]`, ascending."""

    @property
    def max_per_atom(self) -> int:
        return int((self.offsets[1:] - self.offsets[:-1]).max()) if len(self.indices) else 0

    @classmethod
    def from_charmm(cls, iblo14: Array, inb14: Array) -> "Exclusions":
        """From CHARMM's lists.

        Args:
            iblo14: For each atom, the number of entries of `inb14` that belong to it and to the atoms before it.
            inb14: The atoms' partners, counted from 1. A 1-4 pair is negative, and is excluded like any other.
        """
        with arguments.namespace(iblo14, inb14) as xp:
            ends, listed = arguments.integers(xp, "iblo14", iblo14), arguments.integers(xp, "inb14", inb14)
            offsets, partners, atoms = xp.concat([xp.zeros(1, ends.dtype), ends]), xp.abs(listed) - 1, len(ends)
            arguments.refuse_any("iblo14", ends, ends < offsets[:-1], "is negative, or less than the count before it")
            if int(offsets[-1]) != len(listed):
                raise InputError(f"iblo14 counts {int(offsets[-1])} entries, but inb14 has {len(listed)}")
            rows, beyond = exclusions.rows_of(xp, offsets), (partners < 0) | (partners >= atoms)
            arguments.refuse_any("inb14", listed, beyond, f"is out of range for atoms 1 to {atoms}")
            arguments.refuse_any("inb14", listed, partners == rows, "pairs an atom with itself")
            table = exclusions.tabulate(xp, xp.concat([rows, partners]), xp.concat([partners, rows]), atoms)
        return cls(table.offsets, table.indices)

    def localize(self, atoms: Array) -> "Exclusions":
        """The table among these atoms, in which `atoms[k]` becomes k. Partners outside them are dropped."""
        with arguments.namespace(self.offsets, atoms) as xp:
            whole = system.Exclusions(xp.asarray(self.offsets), xp.asarray(self.indices))
            atoms = arguments.indices(xp, "atoms", atoms, len(self.offsets) - 1, distinct=True)
            table = exclusions.localize(xp, whole, atoms)
        return Exclusions(table.offsets, table.indices)
