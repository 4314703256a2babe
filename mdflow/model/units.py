"""The two systems of units that a job can be in."""

from collections.abc import Mapping
from typing import NamedTuple

from mdflow.model.variable import Variable


class Units(NamedTuple):
    boltzmann: float
    """Boltzmann's constant, which turns a temperature into an energy."""
    pressure: float
    """The pressure that one unit of energy in one unit of volume makes."""
    names: Mapping[str, str]
    """What these units are called, by the name of the molecular units that they replace."""

    def name(self, molecular: str) -> str:
        return self.names.get(molecular, molecular)

    def labelled(self, variable: Variable) -> Variable:
        return variable._replace(units=self.name(variable.units))


MOLECULAR = Units(boltzmann=0.00831446261815324, pressure=16.605390666, names={})
"""nm, ps, kJ/mol, K and bar."""
REDUCED = Units(
    boltzmann=1.0,
    pressure=1.0,
    names={
        "nm": "length",
        "1/nm": "1/length",
        "kJ/mol": "energy",
        "kJ/mol/nm": "energy/length",
        "bar": "energy/length^3",
        "bar nm": "energy/length^2",
    },
)
"""The simulation's own units, as HOOMD-blue has them. A temperature is kT."""
