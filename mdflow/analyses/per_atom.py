"""`[per_atom]`: each atom's share of the energy and of the virial."""

from mdflow.analyses.base import Analysis, ComputeFn, Need, SectionBuilder
from mdflow.analyses.base.section import Dataset
from mdflow.backends.protocol import Backend
from mdflow.model.variable import Variable


class PerAtom(Analysis):
    """Each atom's share of the potential energy and of the virial. The shares add up to the frame's totals."""

    requires = frozenset({Need.ATOM_SHARES})
    title = "Energy by atom"
    variables = (
        Variable("atom_energy", ("frame", "atom"), "kJ/mol", "atom's share of the potential energy"),
        Variable("atom_virial", ("frame", "atom", "i", "j"), "kJ/mol", "atom's share of the force-field virial"),
    )

    def bind(self, backend: Backend) -> ComputeFn:
        return lambda batch: {"atom_energy": batch.totals.atom_energy, "atom_virial": batch.totals.atom_virial}

    @classmethod
    def report(cls, ds: Dataset, section: SectionBuilder) -> None:
        section.add_plot("by_atom", ds.atom_energy.assign_attrs(long_name="mean share of the energy"))
