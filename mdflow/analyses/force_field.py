"""The force field's own sums: `[energy]`, `[virial]`, `[forces]` and `[per_atom]`."""

from mdflow.analyses.base import Analysis, ComputeFn
from mdflow.backends.protocol import Backend
from mdflow.model.sums import ComputeFlags
from mdflow.model.variable import Variable
from mdflow.physics.algebra import ordered_sum


class Energy(Analysis):
    variables = (
        Variable("energy", ("frame", "term"), "kJ/mol", "potential energy by term"),
        Variable("potential", ("frame",), "kJ/mol", "potential energy"),
    )

    def load(self, backend: Backend) -> ComputeFn:
        return lambda batch: {"energy": batch.sums.energy, "potential": ordered_sum(batch.sums.energy)}


class Virial(Analysis):
    variables = (Variable("virial", ("frame", "i", "j"), "kJ/mol", "force-field virial, sum of r_i f_j"),)
    wanted = ComputeFlags(virial=True)

    def load(self, backend: Backend) -> ComputeFn:
        return lambda batch: {"virial": batch.sums.virial}


class Forces(Analysis):
    variables = (Variable("forces", ("frame", "atom", "xyz"), "kJ/mol/nm", "force-field force"),)
    wanted = ComputeFlags(forces=True)

    def load(self, backend: Backend) -> ComputeFn:
        return lambda batch: {"forces": batch.sums.forces}


class PerAtom(Analysis):
    variables = (
        Variable("atom_energy", ("frame", "atom"), "kJ/mol", "atom's share of the potential energy"),
        Variable("atom_virial", ("frame", "atom", "i", "j"), "kJ/mol", "atom's share of the force-field virial"),
    )
    wanted = ComputeFlags(virial=True, per_atom=True)

    def load(self, backend: Backend) -> ComputeFn:
        return lambda batch: {"atom_energy": batch.sums.atom_energy, "atom_virial": batch.sums.atom_virial}
