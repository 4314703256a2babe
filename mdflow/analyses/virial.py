"""`[virial]`: the virial tensor of the force field."""

from mdflow.analyses.base import Analysis, ComputeFn, Need, SectionBuilder
from mdflow.analyses.base.section import Dataset
from mdflow.backends.protocol import Backend
from mdflow.model.variable import Variable


class Virial(Analysis):
    """The virial tensor: the sum of `r_i f_j` over all interactions, without the constraints."""

    requires = frozenset({Need.VIRIAL})
    provides = frozenset({"virial"})
    title = "Virial"
    variables = (Variable("virial", ("frame", "i", "j"), "kJ/mol", "force-field virial, sum of r_i f_j"),)

    def bind(self, backend: Backend) -> ComputeFn:
        return lambda batch: {"virial": batch.totals.virial}

    @classmethod
    def report(cls, ds: Dataset, section: SectionBuilder) -> None:
        components = section.components(ds.virial, "virial")
        section.add_series(components.sel(part=["xx", "yy", "zz"]))
        section.add_means(components)
        section.add_note(
            "The sum of r f, without constraints. GROMACS prints -1/2 of this plus the constraints' virial."
        )
