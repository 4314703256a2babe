"""Factors that convert other engines' units to mdflow's."""

ANGSTROM = 0.1
"""One angstrom, in nm."""
KCAL = 4.184
"""One kilocalorie, in kJ."""
