"""The force field's own totals: `[energy]`, `[virial]` and `[forces]`."""

from mdflow.analyses.analysis import Analysis
from mdflow.model.sums import Wanted
from mdflow.model.variable import Variable

ENERGY = Analysis(
    Wanted(),
    {
        Variable("energy", ("frame", "term"), "kJ/mol", "potential energy by term"): lambda sums: sums.energy,
        Variable("potential", ("frame",), "kJ/mol", "potential energy"): lambda sums: sum(sums.energy.T),
    },
)

VIRIAL = Analysis(
    Wanted(virial=True),
    {Variable("virial", ("frame", "i", "j"), "kJ/mol", "force-field virial, sum of r_i f_j"): lambda sums: sums.virial},
)

FORCES = Analysis(
    Wanted(forces=True),
    {Variable("forces", ("frame", "atom", "xyz"), "kJ/mol/nm", "force-field force"): lambda sums: sums.forces},
)
