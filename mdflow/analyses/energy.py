"""`[energy]`: the potential energy, by term and in total."""

from mdflow.analyses.base import Analysis, ComputeFn, Need, SectionBuilder
from mdflow.analyses.base.section import Dataset
from mdflow.backends.protocol import Backend
from mdflow.model.variable import Variable
from mdflow.physics.algebra import ordered_sum


class Energy(Analysis):
    """The energy of each term of the force field, and their sum."""

    requires = frozenset({Need.ENERGY})
    title = "Energy"
    variables = (
        Variable("energy", ("frame", "term"), "kJ/mol", "potential energy by term"),
        Variable("potential", ("frame",), "kJ/mol", "potential energy"),
    )

    def bind(self, backend: Backend) -> ComputeFn:
        return lambda batch: {"energy": batch.totals.energy, "potential": ordered_sum(batch.totals.energy)}

    @classmethod
    def report(cls, ds: Dataset, section: SectionBuilder) -> None:
        terms = section.thinned(ds.energy).assign_attrs(long_name="energy")
        present = terms.fillna(0).any("frame").values
        section.add_series(ds.potential)
        section.add_series(*terms.isel(term=present).transpose("term", ...))
        section.add_means(ds.potential, ["potential"])
        section.add_means(ds.energy.isel(term=present))
        if not present.all():
            section.add_note("Terms that are zero are left out.")
